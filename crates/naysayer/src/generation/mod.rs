//! A filter, a cache, a feed position and a lease that stand or fall together.
//!
//! Keys come here in their folded form.

mod entry;
mod hash_log;
mod key_set;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

pub(crate) use self::entry::{CacheEntry, EntryCache, LoadResult, new_cache};
pub(crate) use self::hash_log::HashLog;
pub(crate) use self::key_set::{Fill, KeyCounts, KeySet, Relayed};
use crate::clock::{Deadline, Time};
use crate::health::Failure;

pub(crate) struct Generation {
    /// Counts up from 1. Zero is a placeholder, which serves until a filter has caught up.
    pub(crate) number: u64,
    pub(crate) keys: Arc<KeySet>,
    pub(crate) cache: EntryCache,
    /// Whether a lease vouches for cached entries of any age.
    pub(crate) names_every_change: bool,
    max_lag: Duration,
    /// Written under `state`'s lock, after the bits and evictions that it vouches for.
    lease_until: Deadline,
    state: Mutex<GenerationState>,
    state_changed: Notify,
}

/// A place in the line of callers who wait for a strict fence. Unlike times, these never tie.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FenceTicket(u64);

#[derive(Default)]
pub(crate) struct GenerationState {
    /// Whether the filter has every key from before the subscription began.
    pub(crate) complete: bool,
    /// Whether its subscription is still joining a running stream, and may miss changes.
    pub(crate) is_joining: bool,
    pub(crate) end: Option<EndReason>,
    /// Whether the feed ended with an error that will not pass by itself.
    pub(crate) failure_lasts: bool,
    /// When the last fence that passed began.
    pub(crate) fenced_at: Option<Time>,
    pub(crate) fence_wanted: FenceTicket,
    pub(crate) fence_passed: FenceTicket,
    pub(crate) position: Option<Vec<u8>>,
    /// A position that reached the disk, until the feed has been told.
    pub(crate) durable: Option<Vec<u8>>,
    pub(crate) retained_log_bytes: Option<u64>,
    pub(crate) keep_alives: u64,
    /// What the feed has said holds it up, since its last fence.
    pub(crate) delay: Option<Failure>,
    /// How many times a lease has been cut short.
    pub(crate) revocations: u64,
    /// Whether the lease in the filter's file is this generation's. A filter can outlive its generation.
    pub(crate) shares_lease: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum EndReason {
    /// The subscription broke. The filter is still good up to the last checkpoint.
    Interrupted(String),
    /// The filter may lack keys.
    Gap(String),
    /// Another generation serves, or this one failed before it could.
    Replaced,
    ShutDown,
}

impl Generation {
    pub(crate) fn new(
        number: u64,
        keys: Arc<KeySet>,
        cache: EntryCache,
        names_every_change: bool,
        max_lag: Duration,
    ) -> Self {
        Self {
            number,
            keys,
            cache,
            names_every_change,
            max_lag,
            lease_until: Deadline::default(),
            state: Mutex::default(),
            state_changed: Notify::new(),
        }
    }

    /// A generation that never has a lease, so that only its cache is used.
    pub(crate) fn placeholder(cache: EntryCache) -> Self {
        Self::placeholder_for(Arc::new(KeySet::unused()), cache)
    }

    /// A placeholder through which announcements reach a filter that has no subscription yet.
    pub(crate) fn placeholder_for(keys: Arc<KeySet>, cache: EntryCache) -> Self {
        let generation = Self::new(0, keys, cache, false, Duration::ZERO);
        generation.end(EndReason::Replaced);
        generation
    }

    /// A placeholder that keeps a snapshot's filter, so that announcements reach it until it resumes.
    pub(crate) fn restored(keys: Arc<KeySet>, position: Vec<u8>, cache: EntryCache) -> Self {
        let generation = Self::new(0, keys, cache, false, Duration::ZERO);
        generation.update(|state| (state.complete, state.position) = (true, Some(position)));
        generation.end(EndReason::Interrupted("the guard was restarted".into()));
        generation
    }

    pub(crate) fn is_placeholder(&self) -> bool {
        self.number == 0
    }

    /// Ask before probing the filter or the cache.
    #[inline]
    pub(crate) fn is_leased(&self, now: Time) -> bool {
        now < self.lease_until.get()
    }

    /// Far cheaper than [`is_leased`](Self::is_leased), but may be false towards a lease's end, and
    /// true beyond it until the first tick after a virtual machine's pause.
    #[inline(always)]
    pub(crate) fn is_plainly_leased(&self) -> bool {
        self.lease_until.is_far_ahead()
    }

    pub(crate) fn lease_end(&self) -> Time {
        self.lease_until.get()
    }

    pub(crate) fn upsert(&self, key: &[u8]) {
        self.keys.insert(key);
        self.cache.remove(key);
    }

    /// Like [`upsert`](Self::upsert), for a key that did not come from the feed.
    pub(crate) fn announce(&self, key: &[u8]) {
        self.keys.insert_announced(key);
        self.cache.remove(key);
    }

    pub(crate) fn remove(&self, key: &[u8]) {
        self.keys.count_removal();
        self.cache.remove(key);
    }

    pub(crate) fn evict_all(&self) {
        self.cache.clear();
    }

    pub(crate) fn remove_all(&self) {
        self.keys.count_all_removed();
        self.cache.clear();
    }

    pub(crate) fn checkpoint(&self, position: &[u8]) {
        let mut state = self.state();
        if state.end.is_none() {
            position.clone_into(state.position.get_or_insert_default());
        }
    }

    pub(crate) fn pass_fence(&self, began: Time, ticket: Option<FenceTicket>) {
        self.extend_lease(began.plus(self.max_lag), ticket);
    }

    /// A relay knows only when its lease ends. The fence may have begun before its clock did.
    pub(crate) fn take_lease(&self, end: Time) {
        self.extend_lease(end.min(Time::now().plus(self.max_lag)), None);
    }

    fn extend_lease(&self, end: Time, ticket: Option<FenceTicket>) {
        self.update(|state| {
            if state.end.is_none() {
                state.delay = None;
                state.fenced_at = state.fenced_at.max(Some(end.minus(self.max_lag)));
                state.fence_passed = state.fence_passed.max(ticket.unwrap_or_default());
                self.lease_until.set(end.max(self.lease_end()));
                self.update_shared_lease(state);
            }
        });
    }

    /// Lets attached processes answer from the filter, if it is in shared memory.
    pub(crate) fn start_sharing(&self) {
        let Some(file) = &self.keys.file else { return };
        let mut state = self.state();
        state.shares_lease = state.end.is_none();
        self.update_shared_lease(&state);
        drop(state);
        if let Err(error) = file.publish() {
            tracing::warn!("cannot share the filter, so attached processes say \"maybe\": {error}");
        }
    }

    pub(crate) fn stop_sharing(&self) {
        self.void_shared_lease(&mut self.state());
    }

    fn update_shared_lease(&self, state: &GenerationState) {
        if let Some(file) = self.keys.file.as_ref().filter(|_| state.shares_lease) {
            file.set_lease(self.lease_until.get());
        }
    }

    fn void_shared_lease(&self, state: &mut GenerationState) {
        if let Some(file) = self
            .keys
            .file
            .as_ref()
            .filter(|_| std::mem::take(&mut state.shares_lease))
        {
            file.void_lease();
        }
    }

    /// Asks now for a strict fence. The future says whether one passed before the generation ended.
    pub(crate) fn strict_fence(&self) -> impl Future<Output = bool> {
        let ticket = self.update(|state| {
            state.fence_wanted.0 += 1;
            state.fence_wanted
        });
        async move {
            self.wait_until(|state| state.end.is_some() || state.fence_passed >= ticket)
                .await;
            self.state().end.is_none()
        }
    }

    /// Drops the lease until the next fence, as when a relay loses its upstream.
    pub(crate) fn revoke_lease(&self) {
        if self.lease_end() != Time::NEVER {
            self.update(|state| {
                state.revocations += 1;
                self.lease_until.set(Time::NEVER);
                self.update_shared_lease(state);
            });
        }
    }

    /// Drops the lease for good. The first reason stands, except that a gap overrides it.
    pub(crate) fn end(&self, end: EndReason) {
        self.update(|state| {
            self.lease_until.set(Time::NEVER);
            state.revocations += 1;
            self.void_shared_lease(state);
            if matches!(
                (&state.end, &end),
                (None, _) | (Some(EndReason::Interrupted(_)), EndReason::Gap(_))
            ) {
                state.end = Some(end);
            }
        });
    }

    pub(crate) async fn ended(&self) -> EndReason {
        self.wait_until(|state| state.end.is_some()).await;
        self.state().end.clone().unwrap_or(EndReason::Replaced)
    }

    /// The position from which a feed could bring this filter up to date.
    pub(crate) fn resumable_position(&self) -> Option<Vec<u8>> {
        let state = self.state();
        let sound = state.complete && matches!(state.end, None | Some(EndReason::Interrupted(_)));
        state.position.clone().filter(|_| sound)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, GenerationState> {
        self.state.lock()
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut GenerationState) -> T) -> T {
        let result = change(&mut self.state());
        self.state_changed.notify_waiters();
        result
    }

    pub(crate) async fn wait_until(&self, condition: impl Fn(&GenerationState) -> bool) {
        loop {
            let changed = self.state_changed.notified();
            if condition(&self.state()) {
                return;
            }
            changed.await;
        }
    }
}
