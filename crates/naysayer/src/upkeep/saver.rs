//! Decides when the snapshot is written and deleted. One task does both, so they cannot cross.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::generation::KeySet;
use crate::guard::core::Core;
use crate::snapshot::{Snapshot, Store};

const RETRY_AFTER: Duration = Duration::from_secs(30);

pub(super) struct Saver<'a> {
    core: &'a Core,
    store: Option<Arc<dyn Store>>,
    /// The filter and position that are on disk, so that an idle guard does not write them again.
    stored: Mutex<Option<(Weak<KeySet>, Vec<u8>)>>,
    discard_wanted: AtomicBool,
    wake: Notify,
}

impl<'a> Saver<'a> {
    pub(super) fn new(core: &'a Core, store: Option<Arc<dyn Store>>) -> Self {
        Self {
            core,
            store,
            stored: Mutex::new(None),
            discard_wanted: AtomicBool::new(false),
            wake: Notify::new(),
        }
    }

    pub(super) fn state_id(&self) -> Option<u64> {
        self.store.as_ref().map(|store| store.id())
    }

    pub(super) async fn load(&self) -> Option<Snapshot> {
        match self.store.as_ref()?.load().await {
            Ok(snapshot) => snapshot.inspect(|snapshot| self.note_stored(snapshot)),
            Err(error) => {
                tracing::warn!("the snapshot cannot be used, so the table is scanned: {error}");
                None
            }
        }
    }

    pub(super) fn save_soon(&self) {
        self.wake.notify_one();
    }

    pub(super) fn discard(&self) {
        self.discard_wanted.store(true, Relaxed);
        self.wake.notify_one();
    }

    /// Returns after the save that follows the guard's being told to stop.
    pub(super) async fn run(&self) {
        let Some(store) = &self.store else { return };
        let interval = self.core.settings.snapshot_interval;
        let mut wait = interval;
        loop {
            let stopping = tokio::select! {
                biased;
                () = self.core.stopping.cancelled() => true,
                () = self.wake.notified() => false,
                () = self.core.snapshot_wanted.notified() => false,
                () = sleep(wait) => false,
            };
            if self.discard_wanted.swap(false, Relaxed) {
                *self.stored.lock() = None;
                if let Err(error) = store.discard().await {
                    tracing::warn!("cannot delete the outdated snapshot: {error}");
                }
            }
            let saved = self.save(store.as_ref()).await;
            wait = if saved {
                interval
            } else {
                interval.min(RETRY_AFTER)
            };
            if stopping {
                return;
            }
        }
    }

    /// Returns whether the disk now has all that there is to save.
    async fn save(&self, store: &dyn Store) -> bool {
        let live = self.core.live();
        let Some(snapshot) = Snapshot::of(&live).filter(|new| !self.is_stored(new)) else {
            return true;
        };
        if let Err(error) = store.save(snapshot.clone()).await {
            tracing::warn!("cannot write the snapshot: {error}");
            self.core.counts.rare().snapshot_failures += 1;
            return false;
        }
        tracing::debug!("wrote the snapshot");
        self.core.counts.rare().snapshots += 1;
        self.note_stored(&snapshot);
        live.update(|state| state.durable = Some(snapshot.position));
        true
    }

    fn note_stored(&self, snapshot: &Snapshot) {
        *self.stored.lock() = Some((Arc::downgrade(&snapshot.keys), snapshot.position.clone()));
    }

    fn is_stored(&self, snapshot: &Snapshot) -> bool {
        self.stored.lock().as_ref().is_some_and(|(keys, position)| {
            keys.as_ptr() == Arc::as_ptr(&snapshot.keys) && *position == snapshot.position
        })
    }
}
