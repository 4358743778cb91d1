//! Numbers distinct keys from 0, in order of first appearance.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;

use foldhash::fast::RandomState;

use super::KeyId;
use crate::Error;
use crate::key_list::KeyList;

/// A key of up to this many bytes is held whole in its slot, so finding it reads nothing else.
const INLINE_BYTES: usize = 8;
const VACANT: KeyId = KeyId::MAX;
const FIRST_SLOTS: usize = 1024;

#[derive(Clone, Copy)]
struct Slot {
    /// A short key's bytes, or a long key's hash.
    digest: u64,
    /// The key's length, or one more than `INLINE_BYTES` for any long key.
    class: u32,
    id: KeyId,
}

impl Slot {
    const VACANT: Self = Self {
        digest: 0,
        class: 0,
        id: VACANT,
    };
}

/// An open-addressed table. A general hash map would wait for memory once a request; this one
/// takes keys in batches, so that the waits overlap.
pub(super) struct Interner {
    keys: KeyList,
    slots: Vec<Slot>,
    hasher: RandomState,
    /// Each key of the current batch, with its home slot.
    batch: Vec<(Slot, usize)>,
    /// The stored keys that the long ones among them probably are.
    likely: Vec<KeyId>,
}

impl Interner {
    pub(super) fn new() -> Self {
        Self {
            keys: KeyList::default(),
            slots: vec![Slot::VACANT; FIRST_SLOTS],
            hasher: RandomState::default(),
            batch: Vec::new(),
            likely: Vec::new(),
        }
    }

    /// The distinct keys, in the order of their numbers.
    pub(super) fn keys(&self) -> &KeyList {
        &self.keys
    }

    pub(super) fn find(&self, key: &[u8]) -> Option<KeyId> {
        let wanted = self.slot_for(key);
        let at = self.probe(wanted, self.home(wanted), |id| self.holds(id, key));
        let id = self.slots[at].id;
        (id != VACANT).then_some(id)
    }

    /// Appends each key's number to `ids`.
    pub(super) fn intern(&mut self, keys: &KeyList, ids: &mut Vec<KeyId>) -> Result<(), Error> {
        let most_keys = self.keys.len() + keys.len();
        if most_keys >= VACANT as usize {
            return Err(Error::TooManyKeys);
        }
        while most_keys > self.slots.len() / 3 * 2 {
            self.grow();
        }

        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        batch.extend(keys.iter().map(|key| {
            let wanted = self.slot_for(key);
            (wanted, self.home(wanted))
        }));
        self.fetch(&batch);
        for (key, &(wanted, home)) in keys.iter().zip(&batch) {
            let at = self.probe(wanted, home, |id| self.holds(id, key));
            if self.slots[at].id == VACANT {
                let id = self.keys.len() as KeyId;
                self.slots[at] = Slot { id, ..wanted };
                self.keys.push(key);
            }
            ids.push(self.slots[at].id);
        }
        self.batch = batch;
        Ok(())
    }

    /// Brings what a batch will compare into the cache. In the loops that miss, no load waits for
    /// another key's and no branch waits for a load, so the CPU fetches many lines at once.
    fn fetch(&mut self, batch: &[(Slot, usize)]) {
        black_box(
            batch
                .iter()
                .fold(0, |sum, &(_, home)| sum ^ self.slots[home].id),
        );

        let mut likely = std::mem::take(&mut self.likely);
        likely.clear();
        let long = batch
            .iter()
            .filter(|(wanted, _)| wanted.class as usize > INLINE_BYTES);
        let ids = long.map(|&(wanted, home)| self.slots[self.probe(wanted, home, |_| true)].id);
        likely.extend(ids.filter(|&id| id != VACANT));
        let stored = likely.iter().map(|&id| self.keys.get(id as usize));
        black_box(stored.fold(0, |sum, key| sum ^ key[0] ^ key[key.len() - 1]));
        self.likely = likely;
    }

    /// Whether a slot that looks like `key`'s, and has this id, really is.
    #[inline]
    fn holds(&self, id: KeyId, key: &[u8]) -> bool {
        key.len() <= INLINE_BYTES || self.keys.get(id as usize) == key
    }

    /// The first slot like `wanted` that `confirm` accepts, or the vacant one where it belongs.
    #[inline]
    fn probe(&self, wanted: Slot, home: usize, confirm: impl Fn(KeyId) -> bool) -> usize {
        let mut at = home;
        loop {
            let slot = self.slots[at];
            let is_alike = slot.digest == wanted.digest && slot.class == wanted.class;
            if slot.id == VACANT || (is_alike && confirm(slot.id)) {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    fn slot_for(&self, key: &[u8]) -> Slot {
        let digest = if key.len() > INLINE_BYTES {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(key);
            hasher.finish()
        } else if let (Some(&first), Some(&last)) = (key.first_chunk(), key.last_chunk()) {
            // The halves may overlap; with the length they still spell the key.
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        } else {
            key.iter()
                .fold(0, |word, &byte| word << 8 | u64::from(byte))
        };
        Slot {
            digest,
            class: key.len().min(INLINE_BYTES + 1) as u32,
            id: VACANT,
        }
    }

    #[inline]
    fn home(&self, slot: Slot) -> usize {
        self.hasher.hash_one((slot.digest, slot.class)) as usize & (self.slots.len() - 1)
    }

    fn grow(&mut self) {
        let larger = vec![Slot::VACANT; self.slots.len() * 2];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot.id != VACANT {
                let mut at = self.home(slot);
                while self.slots[at].id != VACANT {
                    at = (at + 1) & (self.slots.len() - 1);
                }
                self.slots[at] = slot;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn numbers_keys_as_a_map_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut interner = Interner::new();
        let mut model = HashMap::new();
        for _ in 0..200 {
            // Few symbols, zero among them, make keys that differ only in length or in one byte.
            let mut keys = KeyList::default();
            for _ in 0..rng.usize(..300) {
                let key: Vec<u8> = (0..rng.usize(..13)).map(|_| rng.u8(..3)).collect();
                keys.push(&key);
            }
            let mut ids = Vec::new();
            interner.intern(&keys, &mut ids).unwrap();
            assert_eq!(ids.len(), keys.len());
            for (key, id) in keys.iter().zip(ids) {
                let next = model.len() as KeyId;
                assert_eq!(id, *model.entry(key.to_vec()).or_insert(next));
            }
        }
        assert!(model.len() > 4 * FIRST_SLOTS, "the table never grew");
        for (id, key) in interner.keys().iter().enumerate() {
            assert_eq!(interner.find(key), Some(id as KeyId));
        }
        assert_eq!(interner.find(b"never seen"), None);
    }
}
