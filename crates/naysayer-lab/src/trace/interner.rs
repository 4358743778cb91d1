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
}

impl Interner {
    pub(super) fn new() -> Self {
        Self {
            keys: KeyList::default(),
            slots: vec![Slot::VACANT; FIRST_SLOTS],
            hasher: RandomState::default(),
            batch: Vec::new(),
        }
    }

    /// The distinct keys, in the order of their numbers.
    pub(super) fn keys(&self) -> &KeyList {
        &self.keys
    }

    pub(super) fn find(&self, key: &[u8]) -> Option<KeyId> {
        let wanted = self.slot_for(key);
        let id = self.slots[self.probe(key, wanted, self.home(wanted))].id;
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
        // No load here depends on another and nothing branches, so the CPU fetches many at once.
        black_box(
            batch
                .iter()
                .fold(0, |sum, &(_, home)| sum ^ self.slots[home].id),
        );

        for (key, &(wanted, home)) in keys.iter().zip(&batch) {
            let at = self.probe(key, wanted, home);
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

    /// The slot that holds `key`, or the vacant one where it belongs.
    #[inline]
    fn probe(&self, key: &[u8], wanted: Slot, home: usize) -> usize {
        let mut at = home;
        loop {
            let slot = self.slots[at];
            if slot.id == VACANT
                || (slot.digest == wanted.digest
                    && slot.class == wanted.class
                    && (key.len() <= INLINE_BYTES || self.keys.get(slot.id as usize) == key))
            {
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
