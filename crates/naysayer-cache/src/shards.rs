//! The shards of a concurrent cache, each behind its lock, and the operations that span them.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::budget::Budget;
use crate::hash::KeyHash;
use crate::load::Flights;
use crate::policy::Policy;
use crate::removal::Removals;
use crate::settings::Settings;
use crate::shard::{Context, Neighbours, Shard};
use crate::sync::{Mutex, MutexGuard};

/// What one lock protects. A key never has both an entry and a load that can be joined.
pub(crate) struct Guarded<K, V> {
    pub(crate) entries: Shard<K, V>,
    pub(crate) flights: Flights<K, V>,
}

/// Aligned to a pair of cache lines, which some CPUs fetch together.
#[repr(align(128))]
struct Padded<T>(T);

type Locked<K, V> = Padded<Mutex<Guarded<K, V>>>;

/// Where a key belongs.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    shard: u32,
    pub(crate) hash: KeyHash,
}

pub(crate) struct Shards<K, V> {
    /// A power of two of them.
    shards: Box<[Locked<K, V>]>,
    pub(crate) settings: Settings<K, V>,
    pub(crate) budget: Budget,
    /// Where the next search for a neighbour to evict from begins.
    next_neighbour: Padded<AtomicUsize>,
}

impl<K, V> Shards<K, V> {
    pub(crate) fn new(
        settings: Settings<K, V>,
        policy: Policy,
        max_weight: u64,
        count: usize,
        seed: u64,
    ) -> Self {
        let share = max_weight / count as u64;
        let shard = |number| Guarded {
            entries: Shard::new(&settings, policy, share, seed.wrapping_add(number)),
            flights: Flights::new(),
        };
        Self {
            shards: (0..count as u64)
                .map(|number| Padded(Mutex::new(shard(number))))
                .collect(),
            settings,
            budget: Budget::new(max_weight),
            next_neighbour: Padded(AtomicUsize::new(0)),
        }
    }

    #[inline]
    pub(crate) fn address(&self, hash: u64) -> Address {
        Address {
            shard: (hash >> 32) as u32 & (self.shards.len() - 1) as u32,
            hash: KeyHash::new(hash),
        }
    }

    #[inline]
    pub(crate) fn lock(&self, address: Address) -> MutexGuard<'_, Guarded<K, V>> {
        self.shards[address.shard as usize].0.lock()
    }

    /// Locks one shard after another.
    pub(crate) fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Guarded<K, V>>> {
        self.shards.iter().map(|shard| shard.0.lock())
    }

    /// Runs `change` under a shard's lock, then reports what it removed.
    #[inline]
    pub(crate) fn update<T>(
        &self,
        address: Address,
        change: impl FnOnce(&mut Guarded<K, V>, &mut Context<K, V>) -> T,
    ) -> (T, Removals<K, V>) {
        let mut cx = Context::new(&self.settings, &self.budget);
        let result = change(&mut self.lock(address), &mut cx);
        (result, cx.finish())
    }

    /// [Updates](Self::update) one shard after another.
    pub(crate) fn update_each(
        &self,
        mut change: impl FnMut(&mut Guarded<K, V>, &mut Context<K, V>),
    ) {
        for shard in &self.shards {
            let mut cx = Context::new(&self.settings, &self.budget);
            change(&mut shard.0.lock(), &mut cx);
            cx.finish();
        }
    }

    pub(crate) fn resize(&self, max_weight: u64) {
        self.budget.set_max(max_weight);
        // Read afresh under each lock, so that of two racing resizes the later one decides.
        let share = || self.budget.max() / self.shards.len() as u64;
        // Taking every lock also waits out the writes that saw the old bound.
        self.each()
            .for_each(|mut shard| shard.entries.set_share(share()));
        while self.budget.is_overdrawn() {
            self.update_each(|Guarded { entries, .. }, cx| {
                let now = entries.now(cx.settings);
                while self.budget.is_overdrawn() && entries.weight() > share() {
                    self.budget.release(entries.evict(now, cx).unwrap_or(0));
                }
            });
        }
    }
}

impl<K, V> Neighbours<K, V> for Shards<K, V> {
    /// The caller holds a lock, so this never waits for another: it skips shards that are busy,
    /// the caller's among them.
    #[cold]
    fn evict_above(&self, floor: u64, cx: &mut Context<K, V>) -> Option<u64> {
        (0..self.shards.len()).find_map(|_| {
            let number = self.next_neighbour.0.fetch_add(1, Relaxed) % self.shards.len();
            let entries = &mut self.shards[number].0.try_lock()?.entries;
            (entries.weight() > floor).then(|| entries.evict(entries.now(cx.settings), cx))?
        })
    }
}
