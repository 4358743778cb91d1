//! Reads events, and lets their times pass the guard's fences.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use naysayer::BoxError;
use naysayer::feed::{Changes, Gap};
use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};

use super::address::{Address, Socket};
use super::event::Frame;
use super::position::Position;
use super::records::Records;
use crate::events::follow::{Fences, Stream};
use crate::events::{WallTime, check_clock};

/// How far the times of events can step backwards. A recording of the live stream has 32 ms.
const DISORDER: Duration = Duration::from_millis(50);
/// How far before the newest event a new connection starts, as Jetstream's docs advise.
const REWIND: Duration = Duration::from_secs(5);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Reader {
    pub(super) address: Address,
    pub(super) collections: Vec<String>,
    pub(super) records: Records,
    pub(super) fingerprint: u64,
    /// How long a connection may go without an event.
    pub(super) patience: Duration,
    pub(super) cursor: Cursor,
}

#[derive(Clone, Copy)]
pub(super) enum Cursor {
    /// Nothing has been read, and everything from this time on is wanted.
    From(WallTime),
    /// Everything up to the event of this time has been read.
    After(WallTime),
}

impl Stream for Reader {
    type Connection = Socket;

    async fn connect(&mut self) -> Result<Socket, BoxError> {
        let from = match self.cursor {
            Cursor::From(start) => start,
            Cursor::After(newest) => newest.saturating_sub(REWIND),
        };
        let subscribed = timeout(
            CONNECT_TIMEOUT,
            self.address.subscribe(&self.collections, from),
        );
        (subscribed.await).map_err(|_| format!("{} does not answer", self.address.url))?
    }

    async fn read(
        &mut self,
        mut socket: Socket,
        changes: &Changes,
        fences: &mut Fences,
    ) -> Result<Infallible, BoxError> {
        let mut is_first = true;
        loop {
            let text = next_text(&mut socket, self.patience).await?;
            let (time, commit) = match self.address.wire.decode(&text) {
                Some(Frame::Event(time, commit)) => (time, commit),
                Some(Frame::Other) => continue,
                Some(Frame::OutdatedCursor) => return Err(Gap::new(super::TOO_OLD).into()),
                Some(Frame::Error(name)) => {
                    return Err(format!("Jetstream ended the connection: {name:.80}").into());
                }
                None => {
                    changes.count_unreadable();
                    return Err(Gap::new(FOREIGN).into());
                }
            };
            if std::mem::take(&mut is_first) {
                self.check_overlap(time)?;
            }
            if let Some(commit) = commit {
                self.records.apply(&commit, changes);
            }
            self.advance(time, changes, fences)?;
        }
    }
}

const FOREIGN: &str = "the server sent a message that is not a Jetstream event";

impl Reader {
    /// A server that cannot replay from a cursor may start later without a word. One that can
    /// begins with something that was read before, or at first with something near the cursor.
    fn check_overlap(&self, first: WallTime) -> Result<(), Gap> {
        match self.cursor {
            Cursor::After(newest) if first > newest => Err(Gap::new(
                "Jetstream did not replay from the cursor, which is too old or in its future",
            )),
            Cursor::From(start) if first > start + self.patience => Err(Gap::new(format!(
                "Jetstream's replay began {} s late: it keeps less than the allowance, or the \
                 collection is so quiet that it needs a heartbeat",
                (first - start).as_secs()
            ))),
            _ => Ok(()),
        }
    }

    fn advance(
        &mut self,
        time: WallTime,
        changes: &Changes,
        fences: &mut Fences,
    ) -> Result<(), BoxError> {
        if matches!(self.cursor, Cursor::After(newest) if time <= newest) {
            return Ok(());
        }
        check_clock(time)?;
        self.cursor = Cursor::After(time);
        if self.records.are_in_doubt() {
            return Ok(());
        }
        let position = Position {
            fingerprint: self.fingerprint,
            newest: time,
        };
        changes.checkpoint(&position.encode());
        while let Some(fence) = fences.take(time.saturating_sub(DISORDER)) {
            if fence.is_strict() {
                self.records.warn_if_none_seen();
            }
            fences.pass(fence);
        }
        Ok(())
    }
}

/// Pings show that the socket is alive, not that the server is, so they do not put off the deadline.
async fn next_text(socket: &mut Socket, patience: Duration) -> Result<Utf8Bytes, BoxError> {
    // A backlog is decoded from the socket's buffer, and would keep the thread.
    consume_budget().await;
    let deadline = Instant::now() + patience;
    loop {
        let Ok(message) = timeout_at(deadline, socket.next()).await else {
            return Err(format!(
                "Jetstream sent no event for {patience:?}; if the collection is that quiet, name a \
                 busy one as the heartbeat"
            )
            .into());
        };
        match message {
            Some(Ok(Message::Text(text))) => return Ok(text),
            Some(Ok(Message::Ping(_) | Message::Pong(_) | Message::Frame(_))) => {}
            // Every replay would stop at it, so only a scan gets past.
            Some(Ok(Message::Binary(_)) | Err(Error::Capacity(_) | Error::Utf8(_))) => {
                return Err(Gap::new(FOREIGN).into());
            }
            Some(Ok(Message::Close(_))) | None => {
                return Err("Jetstream closed the connection".into());
            }
            Some(Err(cause)) => {
                return Err(format!("the connection to Jetstream broke: {cause}").into());
            }
        }
    }
}
