//! What can go wrong.

use std::io;

/// Why a trace could not be read, or a run not made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input cannot be read, or is not what it should be.
    #[error("{name}: {problem}")]
    Input {
        /// The input's path, or "standard input".
        name: String,
        /// What is wrong, and where.
        problem: String,
    },
    /// There is nothing to replay.
    #[error("the trace has no requests")]
    NoRequests,
    /// Keys are numbered in 32 bits.
    #[error("the trace has more than four billion distinct keys")]
    TooManyKeys,
    /// The temporary file of a long trace failed.
    #[error("cannot keep the trace in a temporary file (4 bytes a request, under TMPDIR): {0}")]
    Spool(io::Error),
    /// A setting is out of range, or cannot be parsed.
    #[error("{0}")]
    Setting(String),
    /// No filter can be made as asked.
    #[error(transparent)]
    Filter(#[from] naysayer_filter::Error),
}
