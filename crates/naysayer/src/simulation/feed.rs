//! The model database's log as a [`Feed`], with the habits of real ones.

use std::time::Duration;

use async_trait::async_trait;

use super::world::{Change, World};
use crate::clock::Time;
use crate::feed::{Changes, Context, Control, Fence, Freshness, Gap, Hold, Request, Subscription};
use crate::{BoxError, Feed};

#[derive(Clone)]
pub(super) struct ModelFeed {
    pub(super) world: World,
    /// If not, it reports only inserts, and holds nothing.
    pub(super) names_every_change: bool,
    /// How far a fence that is not strict may fall short.
    pub(super) allowance: Duration,
    pub(super) freshness: Freshness,
}

impl ModelFeed {
    pub(super) fn exact(world: &World) -> Self {
        Self {
            world: world.clone(),
            names_every_change: true,
            allowance: Duration::ZERO,
            freshness: Freshness::Proved,
        }
    }

    async fn subscribe(&self, epoch: u64, next: usize) -> Result<Subscription, BoxError> {
        self.world.delay().await;
        self.maybe_disconnect()?;
        let feed = self.clone();
        let subscription = Subscription::new(move |changes, control| {
            let holds = Vec::new();
            Follower {
                feed,
                changes,
                epoch,
                next,
                holds,
            }
            .run(control)
        });
        Ok(subscription.names_every_change(self.names_every_change))
    }

    fn maybe_disconnect(&self) -> Result<(), BoxError> {
        if self.world.chance(self.world.faults().disconnects) {
            self.world.note("disconnect", "");
            return Err("disconnected".into());
        }
        Ok(())
    }
}

fn decode(position: &[u8]) -> (u64, usize) {
    let position = u128::from_le_bytes(position.try_into().expect("the model's position"));
    ((position >> 64) as u64, position as u64 as usize)
}

#[async_trait]
impl Feed for ModelFeed {
    async fn open(&self, _: &Context) -> Result<Subscription, BoxError> {
        self.world.delay().await;
        let (epoch, next) = {
            let model = self.world.model();
            (model.epoch, model.visible_end())
        };
        self.subscribe(epoch, next).await
    }

    async fn resume(&self, _: &Context, position: &[u8]) -> Result<Subscription, BoxError> {
        let (epoch, next) = decode(position);
        if next < self.world.model().trimmed {
            return Err(Gap::new("the log was trimmed").into());
        }
        self.world.note("resume", next);
        self.subscribe(epoch, next).await
    }

    fn freshness(&self) -> Freshness {
        self.freshness
    }
}

struct Follower {
    feed: ModelFeed,
    changes: Changes,
    epoch: u64,
    next: usize,
    /// By the change's place in the log.
    holds: Vec<(usize, Hold)>,
}

impl Follower {
    async fn run(mut self, mut control: Control) -> Result<(), BoxError> {
        loop {
            match control.next().await {
                Request::Fence(_) if self.feed.world.faults().feed_frozen => {}
                Request::Fence(fence) => self.serve(fence).await?,
                Request::Durable(position) => {
                    let mut model = self.feed.world.model();
                    model.trimmed = model.trimmed.max(decode(&position).1);
                }
                Request::Retire | Request::Stop => return Ok(()),
            }
        }
    }

    async fn serve(&mut self, fence: Fence) -> Result<(), BoxError> {
        let (world, strict) = (self.feed.world.clone(), fence.is_strict());
        let allowance = if strict {
            Duration::ZERO
        } else {
            self.feed.allowance
        };
        let due = Time::now().minus(allowance);
        let end = world
            .model()
            .log
            .partition_point(|change| change.logged_at <= due);
        if world.model().epoch != self.epoch {
            return Err(Gap::new("the database was restored").into());
        }
        self.feed.maybe_disconnect()?;

        let mut batch: Vec<_> = (self.next..end).collect();
        if world.chance(world.faults().repeats) {
            batch.extend(self.next.saturating_sub(3)..end);
            world.model().rng.shuffle(&mut batch);
        }
        for index in batch {
            if world.chance(0.3) {
                world.delay().await;
            }
            self.apply(index)?;
        }
        self.next = self.next.max(end);
        let position = {
            let model = world.model();
            self.holds.retain(|(index, _)| !model.log[*index].visible);
            u128::from(self.epoch) << 64 | self.next.min(model.visible_end()) as u128
        };
        self.changes.checkpoint(&position.to_le_bytes());

        world.delay().await;
        if allowance.is_zero() {
            fence.pass();
        } else {
            fence.pass_allowing(allowance);
        }
        Ok(())
    }

    fn apply(&mut self, index: usize) -> Result<(), BoxError> {
        let Change {
            key,
            row,
            is_insert,
            visible,
            ..
        } = self.feed.world.model().log[index];
        let mut keys = self.changes.batch();
        keys.push(key)?;
        let key = keys.get(0).expect("it was just pushed");
        if !self.feed.names_every_change {
            if is_insert {
                self.changes.upsert(key);
            }
        } else if visible {
            (if row.is_some() {
                Changes::upsert
            } else {
                Changes::remove
            })(&self.changes, key);
        } else {
            self.feed.world.note("held change", key);
            let mut hold = self.changes.hold();
            (if row.is_some() {
                Hold::upsert
            } else {
                Hold::remove
            })(&mut hold, key);
            self.holds.push((index, hold));
        }
        Ok(())
    }
}
