//! The first half of a lookup: the lease, the filter and, for a single key, the cache. It never waits.

use std::future::{Ready, poll_fn, ready};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use futures_util::future::{Either, FutureExt};
use naysayer_filter::Hashed;

use super::answers::{Answer, Answers};
use super::resolve::{Asker, Outcome, Resolver};
use crate::Error;
use crate::clock::Time;
use crate::generation::{EntryCache, Generation};
use crate::key::{Key, KeyError, Keys, ToKey};
use crate::shared::{Core, Count, LaneGuard, OnStale};
use crate::status::Stage;

/// What the filter made of a batch.
struct Probed {
    /// For each key, whether it may exist.
    maybe: Vec<bool>,
    positives: usize,
}

impl Core {
    pub(super) async fn look_up<T: Answer>(
        self: &Arc<Self>,
        keys: &Keys,
        asker: Asker,
    ) -> Answers<T> {
        let mut answers = Answers::new(vec![T::default(); keys.len()]);
        match self.begin::<T>(keys, asker) {
            Ok(None) => {}
            Ok(Some((resolver, cache, maybe))) => {
                let indices = memchr::memchr_iter(1, bytemuck::must_cast_slice(&maybe));
                let answer = |index, answer, _| answers.set(index, answer);
                resolver.resolve(&cache, keys, indices, answer).await;
            }
            Err(error) => {
                self.counters.add(Count::Errors, keys.len());
                (0..keys.len()).for_each(|index| answers.set(index, Err(error.clone())));
            }
        }
        answers
    }

    /// Runs a batch through the filter, and returns what is needed to answer the keys that pass.
    fn begin<T: Answer>(
        self: &Arc<Self>,
        keys: &Keys,
        asker: Asker,
    ) -> Result<Option<(Resolver<'_>, EntryCache, Vec<bool>)>, Error> {
        keys.check_format(&self.format)?;
        let (now, generations) = (Time::now(), self.generations.load());
        let live = &generations.live;
        let leased = self.admit::<T>(live, now)?;
        let probed = self.ask_filter(live, leased, keys, now);
        if leased {
            self.counters
                .add(Count::Filter, keys.len() - probed.positives);
            if asker == Asker::Client {
                self.counters.add(Count::Positives, probed.positives);
            }
        }
        let resolver = || Resolver::new(self, live, leased, now, asker);
        Ok((probed.positives > 0).then(|| (resolver(), live.cache.clone(), probed.maybe)))
    }

    /// Like [`look_up`](Self::look_up), with no allocation when the filter or the cache answers.
    #[inline(always)]
    pub(super) fn look_up_one<T: Answer>(
        self: &Arc<Self>,
        key: impl ToKey,
    ) -> impl Future<Output = Result<T, Error>> {
        let (mut key, mut rest) = (Some(key), None);
        // An `async` block copies its result at the size of an error, which stalls store forwarding.
        poll_fn(
            #[inline(always)]
            move |context| {
                if let Some(key) = key.take() {
                    let encoded = self.format.with_key(
                        key,
                        #[inline(always)]
                        |key| {
                            if !self.denies_in_lane::<T>(key) {
                                rest = Some(self.look_up_exactly::<T>(key));
                            }
                        },
                    );
                    if let Err(error) = encoded {
                        return Poll::Ready(Err(self.refuse(Error::Key(error))));
                    }
                    if rest.is_none() {
                        return Poll::Ready(Ok(T::default()));
                    }
                }
                let rest = rest.as_mut().expect("a lookup is not polled after its end");
                rest.poll_unpin(context).map(|(answer, _)| answer)
            },
        )
    }

    #[inline(always)]
    fn denies_in_lane<T: Answer>(&self, key: Key<'_>) -> bool {
        if (!T::NEEDS_ROW || self.unique.load(Relaxed))
            && let Some((false, lane)) = self.ask_in_lane(key)
        {
            lane.count_denial();
            return true;
        }
        false
    }

    #[inline(never)]
    pub(super) fn look_up_exactly<'a, T: Answer>(
        self: &'a Arc<Self>,
        key: Key<'_>,
    ) -> Either<Ready<Outcome<T>>, impl Future<Output = Outcome<T>> + Unpin + use<'a, T>> {
        let at_once = |answer, stage| Either::Left(ready((answer, stage)));
        let (now, generations) = (Time::now(), self.generations.load());
        let live = &generations.live;
        let leased = match self.admit::<T>(live, now) {
            Ok(leased) => leased,
            Err(error) => return at_once(Err(self.refuse(error)), Stage::Database),
        };
        if !self.ask_filter_one(live, leased, key) {
            self.counters.add(Count::Filter, 1);
            return at_once(Ok(T::default()), Stage::Filter);
        }
        self.counters.add(Count::Positives, leased.into());
        let resolver = Resolver::new(self, live, leased, now, Asker::Client);
        if let Some(answer) = resolver.cached(&live.cache, key) {
            return at_once(answer, Stage::Cache);
        }
        let (cache, mut keys) = (live.cache.clone(), Keys::new(&self.format));
        keys.push_canonical(key.as_bytes());
        // Boxed, so that a lookup which does not wait has a small future with next to nothing to move.
        Either::Right(Box::pin(resolver.resolve_one(cache, keys)))
    }

    #[cold]
    pub(super) fn refuse(&self, error: Error) -> Error {
        self.counters.add(Count::Errors, 1);
        error
    }

    pub(super) fn probe(&self, keys: &Keys) -> Result<Vec<bool>, KeyError> {
        keys.check_format(&self.format)?;
        self.counters.add(Count::Probes, keys.len());
        let (now, live) = (Time::now(), &self.generations.load().live);
        Ok(self.ask_filter(live, live.is_leased(now), keys, now).maybe)
    }

    #[inline(always)]
    pub(super) fn probe_one(&self, key: impl ToKey) -> Result<bool, KeyError> {
        self.format.with_key(
            key,
            #[inline(always)]
            |key| match self.ask_in_lane(key) {
                Some((maybe, lane)) => {
                    lane.count_probe();
                    maybe
                }
                None => self.probe_exactly(key),
            },
        )
    }

    #[inline(never)]
    fn probe_exactly(&self, key: Key<'_>) -> bool {
        self.counters.add(Count::Probes, 1);
        let (now, live) = (Time::now(), &self.generations.load().live);
        self.ask_filter_one(live, live.is_leased(now), key)
    }

    /// Whether the key may exist, in the usual case: there is a lease, and the audit has its keys.
    /// On the coarse clocks, the processor can start on the next lookup meanwhile.
    #[inline(always)]
    fn ask_in_lane(&self, key: Key<'_>) -> Option<(bool, LaneGuard<'_>)> {
        let lane = self.lanes.enter()?;
        let filter = &lane.live().keys.filter;
        let hash = Hashed::new(key.folded(), filter.seed());
        // The line travels while the clocks are read. Its bits are still read after the lease.
        filter.prefetch(&hash);
        let leased = if self.settings.coarse_clock {
            lane.live().is_plainly_leased()
        } else {
            lane.live().is_leased(Time::now())
        };
        if !leased || !self.format.memory_can_answer(key) {
            return None;
        }
        let maybe = filter.contains(&hash);
        (maybe || !self.audit_sample.is_wanted()).then_some((maybe, lane))
    }

    /// Decides whether the lookup goes ahead, and whether it does so under a lease.
    #[inline]
    fn admit<T: Answer>(&self, live: &Generation, now: Time) -> Result<bool, Error> {
        if T::NEEDS_ROW && !self.unique.load(Relaxed) {
            return Err(Error::NotUnique);
        }
        match (live.is_leased(now), self.settings.on_stale) {
            (false, OnStale::Error) => Err(Error::Stale),
            (leased, _) => Ok(leased),
        }
    }

    fn ask_filter(&self, live: &Generation, leased: bool, keys: &Keys, now: Time) -> Probed {
        let mut maybe = vec![true; keys.len()];
        if leased {
            live.keys.probe(keys, &mut maybe);
            if !self.format.memory_can_answer_up_to(keys.size_in_bytes()) {
                for (maybe, key) in maybe.iter_mut().zip(keys.iter()) {
                    *maybe |= !self.format.memory_can_answer(key);
                }
            }
            if self.audit_sample.is_wanted() && !keys.is_empty() {
                // The clock picks, so that no place in a batch is favoured.
                let index = now.0 as usize % keys.len();
                if !maybe[index] {
                    self.audit_sample.offer(keys.at(index).as_bytes());
                }
            }
        }
        let positives = memchr::memchr_iter(1, bytemuck::must_cast_slice(&maybe)).count();
        Probed { maybe, positives }
    }

    #[inline]
    fn ask_filter_one(&self, live: &Generation, leased: bool, key: Key<'_>) -> bool {
        let maybe = !leased
            || live.keys.filter.contains(key.folded())
            || !self.format.memory_can_answer(key);
        if !maybe && self.audit_sample.is_wanted() {
            self.audit_sample.offer(key.as_bytes());
        }
        maybe
    }
}
