//! A state directory in memory. It holds the real format's bytes.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::world::World;
use crate::BoxError;
use crate::snapshot::{Snapshot, Store, format};

#[derive(Clone, Default)]
pub(super) struct Disk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    snapshot: Option<Vec<u8>>,
    /// Rises with each start. What an earlier process still tries to write is lost, as in a crash.
    owner: u64,
}

impl Disk {
    pub(super) fn mount(&self, world: &World) -> Arc<dyn Store> {
        let mut contents = self.0.lock();
        contents.owner += 1;
        Arc::new(Mounted {
            world: world.clone(),
            disk: self.clone(),
            owner: contents.owner,
        })
    }

    pub(super) fn has_snapshot(&self) -> bool {
        self.0.lock().snapshot.is_some()
    }

    pub(super) fn damage(&self, world: &World) {
        if let Some(bytes) = &mut self.0.lock().snapshot {
            let at = world.below(bytes.len() as u64) as usize;
            bytes[at] = !bytes[at];
        }
    }
}

struct Mounted {
    world: World,
    disk: Disk,
    owner: u64,
}

impl Mounted {
    async fn replace(&self, snapshot: Option<Vec<u8>>) -> Result<(), BoxError> {
        self.world.delay().await;
        let mut contents = self.disk.0.lock();
        if contents.owner != self.owner || self.world.chance(self.world.faults().failing_saves) {
            return Err("the disk failed".into());
        }
        contents.snapshot = snapshot;
        Ok(())
    }
}

#[async_trait]
impl Store for Mounted {
    fn id(&self) -> u64 {
        1
    }

    async fn load(&self) -> Result<Option<Snapshot>, BoxError> {
        self.world.delay().await;
        let Some(bytes) = self.disk.0.lock().snapshot.clone() else {
            return Ok(None);
        };
        let snapshot = format::read(bytes.as_slice(), bytes.len() as u64)?;
        self.world.note("snapshot loaded", "");
        Ok(Some(snapshot))
    }

    async fn save(&self, snapshot: Snapshot) -> Result<(), BoxError> {
        self.world.delay().await;
        let mut bytes = Vec::new();
        format::write(&snapshot, &mut bytes)?;
        self.replace(Some(bytes)).await
    }

    async fn discard(&self) -> Result<(), BoxError> {
        self.replace(None).await
    }
}
