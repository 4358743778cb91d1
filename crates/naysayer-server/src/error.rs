//! What can keep a server from starting.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use naysayer::BoxError;

/// Why a server could not start. The message holds the whole cause, and no secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A configuration, certificate or key file cannot be read or is wrong.
    #[error("{}{}: {problem}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// The line at fault, from 1.
        line: Option<usize>,
        /// What is wrong.
        problem: String,
    },

    /// A setting of the server is outside its range, or at odds with another.
    #[error("{0}")]
    Setting(String),

    /// An address cannot be bound.
    #[error("cannot listen on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the system said.
        cause: io::Error,
    },

    /// One guard's settings, database or state directory will not do.
    #[error("guard {name:?}: {cause}")]
    #[non_exhaustive]
    Guard {
        /// The guard's name.
        name: String,
        /// What is wrong.
        cause: BoxError,
    },
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>, problem: impl ToString) -> Self {
        Self::File {
            path: path.into(),
            line: None,
            problem: problem.to_string(),
        }
    }

    pub(crate) fn guard(name: &str, cause: impl Into<BoxError>) -> Self {
        Self::Guard {
            name: name.into(),
            cause: cause.into(),
        }
    }
}
