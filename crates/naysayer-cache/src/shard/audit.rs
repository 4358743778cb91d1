//! Recounts a shard from scratch.

use super::Shard;

impl<K: Eq, V> Shard<K, V> {
    pub(crate) fn audit(&self) {
        self.slab.audit();
        self.index.audit(self.len(), |slot| self.slab.hash(slot));
        if let Some(timers) = &self.timers {
            timers.audit(self.len());
        }
        for slot in self.slab.slots() {
            let (key, _) = self.slab.item(slot);
            assert_eq!(self.find(self.slab.hash(slot), key), Some(slot));
        }
    }
}
