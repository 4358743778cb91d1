//! A trace, read once and then replayed any number of times.

mod interner;
mod spool;

use naysayer_input::Input;

use self::interner::Interner;
use self::spool::Spool;
use crate::key_list::KeyList;
use crate::{Error, Origin, Progress, ReadOptions, formats};

/// A key's place among the trace's distinct keys.
pub(crate) type KeyId = u32;

/// Keys that are numbered together: few enough that their slots stay in the first-level cache.
const BATCH: usize = 256;
/// Requests that are passed on together.
const CHUNK: usize = 64 * BATCH;

/// A sequence of requests for keys.
///
/// Each distinct key is held once in memory. The order of the requests takes four bytes each, in
/// a temporary file once there are more than a million.
pub struct Trace {
    interner: Interner,
    requests: Spool,
}

impl Trace {
    /// Reads a trace in any of the [formats](crate::Format), in one pass.
    pub fn read(
        input: Input,
        options: &ReadOptions,
        progress: &dyn Progress,
    ) -> Result<(Self, Origin), Error> {
        Self::read_aloud(input, options, progress, |_| {})
    }

    /// Also shows `listener` the requests as they arrive.
    pub(crate) fn read_aloud(
        input: Input,
        options: &ReadOptions,
        progress: &dyn Progress,
        mut listener: impl FnMut(&[KeyId]),
    ) -> Result<(Self, Origin), Error> {
        progress.begin("Reading the trace", None);
        let mut builder = TraceBuilder::new(|chunk| {
            listener(chunk);
            progress.advance(chunk.len() as u64);
        });
        let origin = formats::read_keys(input, options, |key| builder.push(key))?;
        match builder.finish() {
            Err(Error::NoRequests) => Err(origin.has_no_keys()),
            outcome => Ok((outcome?, origin)),
        }
    }

    /// A trace of one request for each item.
    pub fn from_keys(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<Self, Error> {
        Self::collect(keys, &())
    }

    pub(crate) fn collect(
        keys: impl IntoIterator<Item = impl AsRef<[u8]>>,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let mut builder = TraceBuilder::new(|chunk| progress.advance(chunk.len() as u64));
        for key in keys {
            builder.push(key.as_ref())?;
        }
        builder.finish()
    }

    /// The number of requests, which is at least one.
    pub fn requests(&self) -> u64 {
        self.requests.len()
    }

    /// The number of different keys.
    pub fn distinct_keys(&self) -> usize {
        self.interner.keys().len()
    }

    /// The distinct keys, in the order of their numbers.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.interner.keys().iter()
    }

    pub(crate) fn find(&self, key: &[u8]) -> Option<KeyId> {
        self.interner.find(key)
    }

    /// Makes one pass over the requests.
    pub(crate) fn for_each_request(
        &self,
        progress: &dyn Progress,
        mut request: impl FnMut(KeyId),
    ) -> Result<(), Error> {
        self.requests
            .for_each_chunk(|chunk| {
                chunk.iter().for_each(|&id| request(id));
                progress.advance(chunk.len() as u64);
            })
            .map_err(Error::Spool)
    }
}

struct TraceBuilder<L> {
    trace: Trace,
    batch: KeyList,
    chunk: Vec<KeyId>,
    listener: L,
}

impl<L: FnMut(&[KeyId])> TraceBuilder<L> {
    fn new(listener: L) -> Self {
        Self {
            trace: Trace {
                interner: Interner::new(),
                requests: Spool::default(),
            },
            batch: KeyList::default(),
            chunk: Vec::new(),
            listener,
        }
    }

    #[inline]
    fn push(&mut self, key: &[u8]) -> Result<(), Error> {
        self.batch.push(key);
        if self.batch.len() == BATCH {
            self.flush(CHUNK)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Trace, Error> {
        self.flush(0)?;
        if self.trace.requests() == 0 {
            return Err(Error::NoRequests);
        }
        Ok(self.trace)
    }

    /// Numbers the batch, and passes the chunk on if it has `enough` requests.
    fn flush(&mut self, enough: usize) -> Result<(), Error> {
        self.trace.interner.intern(&self.batch, &mut self.chunk)?;
        self.batch.clear();
        if self.chunk.len() >= enough {
            self.trace
                .requests
                .extend(&self.chunk)
                .map_err(Error::Spool)?;
            (self.listener)(&self.chunk);
            self.chunk.clear();
        }
        Ok(())
    }
}
