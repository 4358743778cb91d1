//! The second half of a lookup: the cache, loads in flight, and the database.

use std::sync::Arc;

use naysayer_cache::{Lookup, Ticket, Waiter};

use super::answers::Answer;
use crate::clock::Time;
use crate::generation::{CacheEntry, EntryCache, Generation, LoadResult};
use crate::key::{Key, Keys};
use crate::shared::{Core, Count, Origin};
use crate::status::Stage;
use crate::{Error, Source};

/// An answer, and where it came from.
pub(super) type Outcome<T> = (Result<T, Error>, Stage);

/// The right to store a load's result. A load without one is its caller's alone.
type Reservation = Option<Ticket<Box<[u8]>, CacheEntry>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Client,
    /// Its keys have passed a copy of the filter, so to count them as positives would say that the
    /// filter denies nothing.
    Relay,
}

/// Answers the keys of one call that the filter could not.
pub(super) struct Resolver<'a> {
    core: &'a Arc<Core>,
    leased: bool,
    now: Time,
    asker: Asker,
    /// Entries and loads that started before this are too old to use.
    oldest: Time,
}

enum CacheOutcome {
    Cached(LoadResult),
    Join(Waiter<CacheEntry>),
    Load(Reservation),
}

impl<'a> Resolver<'a> {
    pub(super) fn new(
        core: &'a Arc<Core>,
        generation: &Generation,
        leased: bool,
        now: Time,
        asker: Asker,
    ) -> Self {
        let oldest = if leased && generation.names_every_change {
            // Whatever a change had outdated, it has evicted or cancelled.
            Time::NEVER
        } else {
            now.minus(core.settings.max_lag).max(core.synced_at.get())
        };
        Self {
            core,
            leased,
            now,
            asker,
            oldest,
        }
    }

    /// Answers a hot key without allocating. It finds nothing for a key that memory cannot answer, or on
    /// a relay, since neither is ever stored.
    pub(super) fn cached<T: Answer>(
        &self,
        cache: &EntryCache,
        key: Key<'_>,
    ) -> Option<Result<T, Error>> {
        let entry = (cache.get(key.folded())).filter(|entry| self.accepts::<T>(entry, key))?;
        self.count(&entry.result, Stage::Cache);
        Some(T::from_result(entry.result))
    }

    /// Answers a batch of one key.
    pub(super) async fn resolve_one<T: Answer>(self, cache: EntryCache, keys: Keys) -> Outcome<T> {
        let mut outcome = None;
        let deliver = |_, answer, stage| outcome = Some((answer, stage));
        self.resolve(&cache, &keys, 0..1, deliver).await;
        outcome.expect("every key is answered")
    }

    /// Calls `deliver` once for each of `indices`, in any order.
    pub(super) async fn resolve<T: Answer>(
        self,
        cache: &EntryCache,
        keys: &Keys,
        indices: impl Iterator<Item = usize>,
        mut deliver: impl FnMut(usize, Result<T, Error>, Stage),
    ) {
        let mut answer = |index, result, stage| {
            self.count(&result, stage);
            deliver(index, T::from_result(result), stage);
        };
        let source = match &self.core.origin {
            Origin::Database { source, .. } => source,
            Origin::Upstream(upstream) => {
                let indices = Vec::from_iter(indices);
                let forwarded = Vec::from_iter(indices.iter().map(|&index| keys.at(index)));
                let results = Box::pin(upstream.look_up(forwarded, T::NEEDS_ROW)).await;
                if let Some(error) = results.iter().find_map(LoadResult::outage) {
                    self.core.limiter.note_failure(error.clone());
                }
                return (indices.into_iter().zip(results))
                    .for_each(|(index, result)| answer(index, result, Stage::Database));
            }
        };
        let (mut loads, mut joins) = (Vec::new(), Vec::new());
        for index in indices {
            match self.consult_cache::<T>(cache, keys.at(index)) {
                CacheOutcome::Cached(result) => answer(index, result, Stage::Cache),
                CacheOutcome::Join(waiter) => joins.push((index, waiter)),
                CacheOutcome::Load(reservation) => loads.push((index, reservation)),
            }
        }
        if loads.is_empty() && joins.is_empty() {
            return;
        }

        // Loading comes first, since a key that is twice in the batch waits for this very load.
        for (index, result) in self.load::<T>(source, keys, loads).await {
            answer(index, result, Stage::Database);
        }
        let mut unanswered = Vec::new();
        for (index, waiter) in joins {
            match waiter
                .await
                .filter(|entry| self.accepts::<T>(entry, keys.at(index)))
            {
                Some(entry) => answer(index, entry.result, Stage::Joined),
                None => unanswered.push((index, None)),
            }
        }
        for (index, result) in self.load::<T>(source, keys, unanswered).await {
            answer(index, result, Stage::Database);
        }
    }

    fn accepts<T: Answer>(&self, entry: &CacheEntry, key: Key<'_>) -> bool {
        entry.as_of >= self.oldest
            && entry.is_for(key)
            && !(T::NEEDS_ROW && matches!(entry.result, LoadResult::Present))
    }

    fn consult_cache<T: Answer>(&self, cache: &EntryCache, key: Key<'_>) -> CacheOutcome {
        if !self.core.format.memory_can_answer(key) {
            return CacheOutcome::Load(None);
        }
        let folded = key.folded();
        let accepts = |entry: &CacheEntry| self.accepts::<T>(entry, key);
        // The second turn follows the removal of an entry that would not do.
        for _ in 0..2 {
            match cache.get_or_reserve_since(folded, self.now.0, self.oldest.0) {
                Lookup::Hit(entry) if accepts(&entry) => return CacheOutcome::Cached(entry.result),
                Lookup::Hit(_) => drop(cache.remove_if(folded, |entry| !accepts(entry))),
                Lookup::Wait(waiter) => return CacheOutcome::Join(waiter),
                Lookup::Load(_) if self.core.holds.contains(folded) => break,
                Lookup::Load(ticket) => return CacheOutcome::Load(Some(ticket)),
            }
        }
        CacheOutcome::Load(None)
    }

    /// Sends one query, on a task of its own: those who joined it outlive a caller who gives up.
    async fn load<T: Answer>(
        &self,
        source: &Arc<dyn Source>,
        keys: &Keys,
        loads: Vec<(usize, Reservation)>,
    ) -> Vec<(usize, LoadResult)> {
        if loads.is_empty() {
            return Vec::new();
        }
        let (indices, reservations): (Vec<_>, Vec<_>) = loads.into_iter().unzip();
        let mut batch = Keys::new(keys.format());
        for &index in &indices {
            batch.push_canonical(keys.at(index).as_bytes());
        }
        let task = fetch(
            Arc::clone(self.core),
            Arc::clone(source),
            batch,
            T::NEEDS_ROW,
            reservations,
            self.now,
        );
        let results = self.core.runtime.spawn(task).await.unwrap_or_else(|panic| {
            vec![LoadResult::Failed(Error::database(panic).into()); indices.len()]
        });
        indices.into_iter().zip(results).collect()
    }

    fn count(&self, result: &LoadResult, stage: Stage) {
        let count = match (result, stage) {
            (LoadResult::Failed(_), _) => Count::Errors,
            (_, Stage::Filter) => Count::Filter,
            (_, Stage::Cache) => Count::Cache,
            (_, Stage::Joined) => Count::Joined,
            (_, Stage::Database) => Count::Database,
        };
        let false_positive =
            self.leased && self.asker == Asker::Client && matches!(result, LoadResult::Absent);
        self.core.counters.add(count, 1);
        (self.core.counters).add(Count::FalsePositives, false_positive.into());
    }
}

/// Queries the database, and hands each result to the cache and to those who wait for it.
async fn fetch(
    core: Arc<Core>,
    source: Arc<dyn Source>,
    keys: Keys,
    rows: bool,
    reservations: Vec<Reservation>,
    as_of: Time,
) -> Vec<LoadResult> {
    let to_result = |found| LoadResult::of(found, rows);
    let results = match core.query(&*source, keys.clone(), rows).await {
        Ok(found) => found.into_iter().map(to_result).collect(),
        Err(error) => vec![LoadResult::Failed(error.into()); reservations.len()],
    };
    for ((reservation, result), key) in reservations.into_iter().zip(&results).zip(keys.iter()) {
        let Some(ticket) = reservation else { continue };
        let entry = CacheEntry::new(key, result.clone(), as_of);
        match result {
            LoadResult::Failed(_) => ticket.share(entry),
            _ => ticket.fill(entry),
        }
    }
    results
}
