//! A state directory in memory. It holds the real formats' bytes.

use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use super::world::World;
use crate::BoxError;
use crate::snapshot::journal::{BootId, Journal, JournalFile};
use crate::snapshot::{Snapshot, Store, format};

#[derive(Clone, Default)]
pub(super) struct Disk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    snapshot: Option<Vec<u8>>,
    /// What the journal was at its last sync, and each state since. The last is what reads see.
    journal: Vec<Vec<u8>>,
    boots: u64,
    /// Rises with each start. What an earlier process still tries to write is lost, as in a crash.
    owner: u64,
}

impl Contents {
    fn sync_journal(&mut self) {
        self.journal.drain(..self.journal.len() - 1);
    }
}

impl Disk {
    pub(super) fn mount(&self, world: &World) -> Arc<dyn Store> {
        let mut contents = self.0.lock();
        contents.owner += 1;
        let access = Access {
            world: world.clone(),
            disk: self.clone(),
            owner: contents.owner,
        };
        let length = contents.journal.last().map(Vec::len);
        if length.is_none() {
            contents.journal.push(Vec::new());
        }
        let boot = BootId::MIN.saturating_add(contents.boots);
        drop(contents);
        let journal = Arc::new(Journal::open(Box::new(access.clone()), length, boot));
        Arc::new(Mounted { access, journal })
    }

    /// Loses any part of what was not synced.
    pub(super) fn cut_power(&self, world: &World) {
        let mut contents = self.0.lock();
        contents.owner += 1;
        contents.boots += 1;
        let survivor = world.below(contents.journal.len() as u64) as usize;
        contents.journal = vec![contents.journal.swap_remove(survivor)];
    }

    /// Starts the machine again, after everything has reached the disk.
    pub(super) fn reboot(&self) {
        let mut contents = self.0.lock();
        contents.boots += 1;
        contents.sync_journal();
    }

    pub(super) fn has_snapshot(&self) -> bool {
        self.0.lock().snapshot.is_some()
    }

    pub(super) fn damage(&self, world: &World) {
        let contents = &mut *self.0.lock();
        let file = match world.chance(0.5) {
            true => contents.snapshot.as_mut(),
            false => contents.journal.last_mut(),
        };
        if let Some(bytes) = file.filter(|bytes| !bytes.is_empty()) {
            let at = world.below(bytes.len() as u64) as usize;
            bytes[at] = !bytes[at];
        }
    }
}

/// One process's way to the disk.
#[derive(Clone)]
struct Access {
    world: World,
    disk: Disk,
    owner: u64,
}

impl Access {
    fn contents(&self, failures: f64) -> io::Result<MutexGuard<'_, Contents>> {
        let contents = self.disk.0.lock();
        if contents.owner != self.owner || self.world.chance(failures) {
            return Err(io::Error::other("the disk failed"));
        }
        Ok(contents)
    }

    async fn replace_snapshot(&self, snapshot: Option<Vec<u8>>) -> Result<(), BoxError> {
        self.world.delay().await;
        self.contents(self.world.faults().failing_saves)?.snapshot = snapshot;
        self.world.delay().await;
        Ok(())
    }
}

/// Writes can fail, as on a full disk. Emptying the file cannot.
impl JournalFile for Access {
    fn read_all(&mut self) -> io::Result<Vec<u8>> {
        Ok(self.contents(0.0)?.journal.last().unwrap().clone())
    }

    fn write_at(&mut self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.read_all()?;
        file.resize(file.len().max(offset + bytes.len()), 0);
        file[offset..][..bytes.len()].copy_from_slice(bytes);
        let failures = self.world.faults().failing_journal_writes;
        self.contents(failures)?.journal.push(file);
        Ok(())
    }

    fn truncate(&mut self) -> io::Result<()> {
        self.contents(0.0)?.journal.push(Vec::new());
        self.world.note("journal emptied", "");
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.contents(0.0)?.sync_journal();
        Ok(())
    }
}

struct Mounted {
    access: Access,
    journal: Arc<Journal>,
}

#[async_trait]
impl Store for Mounted {
    fn id(&self) -> u64 {
        1
    }

    fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    async fn load(&self) -> Result<Option<Snapshot>, BoxError> {
        self.access.world.delay().await;
        let Some(bytes) = self.access.disk.0.lock().snapshot.clone() else {
            return Ok(None);
        };
        let snapshot = format::read(bytes.as_slice(), bytes.len() as u64)?;
        self.access.world.note("snapshot loaded", "");
        Ok(Some(snapshot))
    }

    async fn save(&self, snapshot: Snapshot) -> Result<(), BoxError> {
        self.access.world.delay().await;
        let mut bytes = Vec::new();
        format::write(&snapshot, &mut bytes)?;
        self.access.world.note("snapshot copied", "");
        let pause = self.access.world.faults().save_pause;
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        self.access.replace_snapshot(Some(bytes)).await?;
        self.access.world.note("snapshot saved", "");
        Ok(())
    }

    async fn discard(&self) -> Result<(), BoxError> {
        self.access.replace_snapshot(None).await
    }
}
