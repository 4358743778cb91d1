//! What the file system says of a file, which changes whenever the file does.

use std::fs::Metadata;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) bytes: u64,
    pub(crate) inode: u64,
    /// Seconds and nanoseconds since 1970.
    modified: (i64, i64),
    /// The inode's change time which, unlike `modified`, no program can set back.
    changed: (i64, i64),
}

impl Stamp {
    #[cfg(unix)]
    pub(crate) fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self {
            bytes: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    #[cfg(not(unix))]
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let time = since_1970(metadata.modified().unwrap_or_else(|_| SystemTime::now()));
        let modified = (time.as_secs() as i64, time.subsec_nanos().into());
        Self {
            bytes: metadata.len(),
            inode: 0,
            modified,
            changed: modified,
        }
    }

    /// Waits until any further write must get another stamp.
    ///
    /// File times advance in ticks, so a write just after the last one can leave them as they are.
    /// Whoever reads after this call has seen every such write.
    pub(crate) fn settle(&self) {
        let (seconds, nanoseconds) = self.changed;
        let tick = match nanoseconds {
            // This file system counts whole seconds or, like FAT, pairs of them.
            0 => Duration::from_millis(2020),
            _ => Duration::from_millis(20),
        };
        let changed = Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        let age = since_1970(SystemTime::now()).saturating_sub(changed);
        thread::sleep(tick.saturating_sub(age));
    }
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}
