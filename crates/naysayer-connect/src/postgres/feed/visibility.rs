//! Holds changed keys out of the cache until queries can see their transactions.
//!
//! A commit reaches the stream once it is flushed, and becomes visible a little later: much later if
//! it waits for a synchronous standby.

use std::str::FromStr;

use naysayer::feed::{Changes, Hold};

use super::position::Lsn;
use crate::postgres::client::Connection;
use crate::postgres::error::Error;

/// Which transactions had ended at some moment. Ids are cut to the 32 bits that the stream gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Snapshot {
    /// No transaction from this one on had ended.
    horizon: u32,
    /// Those before the horizon that had not either, sorted.
    running: Vec<u32>,
}

impl Snapshot {
    pub(super) async fn take(sql: &mut Connection) -> Result<Self, Error> {
        sql.query("SELECT pg_current_snapshot()", &[])
            .await?
            .parse(0)
    }

    fn shows(&self, xid: u32) -> bool {
        precedes(xid, self.horizon) && self.running.binary_search(&xid).is_err()
    }

    /// Whether it shows all that `other` does.
    pub(super) fn includes(&self, other: &Self) -> bool {
        !precedes(self.horizon, other.horizon) && !self.running.iter().any(|&xid| other.shows(xid))
    }
}

fn precedes(xid: u32, other: u32) -> bool {
    xid.wrapping_sub(other).cast_signed() < 0
}

impl FromStr for Snapshot {
    type Err = Error;

    /// Reads `xmin:xmax:xip,xip`.
    fn from_str(text: &str) -> Result<Self, Error> {
        let ids = text
            .split([':', ','])
            .filter(|id| !id.is_empty())
            .map(str::parse::<u64>);
        let ids = ids
            .collect::<Result<Vec<_>, _>>()
            .map_err(|_| Error::Protocol)?;
        let [oldest, horizon, running @ ..] = &ids[..] else {
            return Err(Error::Protocol);
        };
        let mut running: Vec<_> = running.iter().map(|&id| id as u32).collect();
        running.sort_unstable();
        // In a slot's exported snapshot, `xmin` can be the greater.
        Ok(Self {
            horizon: *horizon.max(oldest) as u32,
            running,
        })
    }
}

/// Transactions that are released together.
struct Group {
    hold: Hold,
    /// Those of them that no snapshot has shown yet.
    unseen: Vec<u32>,
    /// Where the last of them ends.
    end: Lsn,
}

/// Two groups are enough for bounded memory: one takes new transactions, so that the other can
/// drain however fast they come.
pub(super) struct Unseen {
    changes: Changes,
    draining: Option<Group>,
    filling: Option<Group>,
    in_transaction: bool,
    received: Lsn,
    visible: Lsn,
}

impl Unseen {
    pub(super) fn new(changes: Changes, start: Lsn) -> Self {
        Self {
            changes,
            draining: None,
            filling: None,
            in_transaction: false,
            received: start,
            visible: start,
        }
    }

    /// Every commit up to here has been reported.
    pub(super) fn received(&self) -> Lsn {
        self.received
    }

    /// Every commit up to here is visible too.
    pub(super) fn visible(&self) -> Lsn {
        self.visible
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.draining.is_some()
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.in_transaction
    }

    pub(super) fn begin(&mut self, xid: u32) {
        self.in_transaction = true;
        self.filling().unseen.push(xid);
    }

    /// Where the current transaction's changes go.
    pub(super) fn hold(&mut self) -> &mut Hold {
        &mut self.filling().hold
    }

    pub(super) fn commit(&mut self, end: Lsn) {
        self.in_transaction = false;
        self.filling().end = end;
        self.reach(end);
    }

    /// The server has sent all that it has up to `lsn`.
    pub(super) fn reach(&mut self, lsn: Lsn) {
        if !self.in_transaction {
            self.received = self.received.max(lsn);
            self.settle();
        }
    }

    pub(super) fn observe(&mut self, snapshot: &Snapshot) {
        for group in self.draining.iter_mut().chain(&mut self.filling) {
            group.unseen.retain(|&xid| !snapshot.shows(xid));
        }
        self.settle();
    }

    fn settle(&mut self) {
        loop {
            if self.draining.is_none() && !self.in_transaction {
                self.draining = self.filling.take();
            }
            match self.draining.take_if(|group| group.unseen.is_empty()) {
                Some(group) => self.visible = self.visible.max(group.end),
                None => break,
            }
        }
        if self.draining.is_none() {
            // A transaction that is still arriving commits after `received`.
            let only_the_current = self
                .filling
                .as_ref()
                .is_none_or(|group| group.end == Lsn::NONE);
            if only_the_current {
                self.visible = self.received;
            }
        }
    }

    fn filling(&mut self) -> &mut Group {
        self.filling.get_or_insert_with(|| Group {
            hold: self.changes.hold(),
            unseen: Vec::new(),
            end: Lsn::NONE,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn snapshot(text: &str) -> Snapshot {
        text.parse().unwrap()
    }

    #[test]
    fn ids_wrap_around() {
        let snapshot = snapshot("4294967294:4294967301:4294967294,4294967299");
        let shown = [u32::MAX - 2, u32::MAX - 1, u32::MAX, 3, 4, 5].map(|xid| snapshot.shows(xid));
        assert_eq!(shown, [true, false, true, false, true, false]);
    }

    #[test]
    fn a_snapshot_includes_only_what_it_shows() {
        let exported = snapshot("10:14:10,12");
        assert!(snapshot("10:15:10,12").includes(&exported));
        assert!(!snapshot("11:15:11").includes(&exported));
        assert!(!snapshot("13:13:").includes(&exported));
    }
}
