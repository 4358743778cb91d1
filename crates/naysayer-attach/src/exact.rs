//! The calls that ask the server, over its socket in the shared folder.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, io};

use naysayer_key::{KeyError, ToKey};
use redis::{Cmd, FromRedisValue, RedisError, RedisResult};

use crate::attached::Attached;
use crate::connection::Connection;
use crate::names::COMMAND_SOCKET;
use crate::reader::Reader;

/// Longer than the server's own default for a query, so that its error is the one that is seen.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Well within the server's default limits on a command, for keys of any length.
const KEYS_PER_COMMAND: usize = 200;

/// Why a call that needed the server has no answer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The key does not fit the key's columns.
    #[error(transparent)]
    Key(#[from] KeyError),

    /// The server answered with an error.
    #[error("the server said: {code} {message}")]
    #[non_exhaustive]
    Server {
        /// The error's first word, such as `BUSY` or `UNAVAILABLE`.
        code: String,
        /// The rest.
        message: String,
    },

    /// The server cannot be reached, or did not answer in time.
    #[error("cannot ask the server: {0}")]
    Connection(io::Error),
}

#[derive(Default)]
pub(crate) struct Connections {
    idle: Mutex<Vec<Connection>>,
    password: Option<String>,
}

impl Attached {
    /// The server's password. The default is the environment's `NAYSAYER_PASSWORD`.
    #[must_use]
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.connections.password = Some(password.into());
        self
    }

    /// Whether a row has this key. Unless the filter says "absent", it blocks on the server.
    ///
    /// # Errors
    ///
    /// If the key does not fit, or the server had to be asked and could not answer. So it is for
    /// each call below.
    pub fn exists(&self, key: impl ToKey) -> Result<bool, Error> {
        Ok(self.exists_many(&[key])?.contains(&true))
    }

    /// Whether each key exists. Only the "maybe" keys go to the server.
    pub fn exists_many(&self, keys: &[impl ToKey]) -> Result<Vec<bool>, Error> {
        self.resolve(keys, |keys| {
            redis::cmd("SMISMEMBER").arg(&self.guard).arg(keys).take()
        })
    }

    /// The row that has this key, as a JSON object.
    pub fn get(&self, key: impl ToKey) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.get_many(&[key])?.pop().flatten())
    }

    /// Each key's row. Only the "maybe" keys go to the server.
    pub fn get_many(&self, keys: &[impl ToKey]) -> Result<Vec<Option<Vec<u8>>>, Error> {
        let named = |key: &Vec<u8>| [self.guard.as_bytes(), b":", key].concat();
        self.resolve(keys, |keys| {
            redis::cmd("MGET")
                .arg(Vec::from_iter(keys.iter().map(named)))
                .take()
        })
    }

    /// Announces a committed write, so that the server and all its attached processes see it.
    pub fn wrote(&self, key: impl ToKey) -> Result<(), Error> {
        let key = self.with_reader(|reader| reader.to_delimited(key))?;
        self.ask::<()>(
            redis::cmd("NAYSAYER.WROTE").arg(&self.guard).arg(key),
            TIMEOUT,
        )?;
        self.with_reader(Reader::look);
        Ok(())
    }

    /// Waits until they see everything that was committed before the call.
    pub fn sync(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_commits(timeout, None)
    }

    /// As [`sync`](Self::sync), on every relay under the same root and in all their attached processes.
    pub fn sync_all(&self, timeout: Duration) -> Result<(), Error> {
        self.wait_for_commits(timeout, Some("ALL"))
    }

    fn wait_for_commits(&self, timeout: Duration, scope: Option<&str>) -> Result<(), Error> {
        let milliseconds = u64::try_from(timeout.as_millis())
            .unwrap_or(u64::MAX)
            .max(1);
        let command = redis::cmd("NAYSAYER.SYNC")
            .arg(&self.guard)
            .arg(milliseconds)
            .arg(scope)
            .take();
        self.ask::<()>(&command, timeout.saturating_add(TIMEOUT))?;
        self.with_reader(Reader::look);
        Ok(())
    }

    /// `T`'s default is "absent".
    fn resolve<T: Clone + Default + FromRedisValue>(
        &self,
        keys: &[impl ToKey],
        command: impl Fn(&[Vec<u8>]) -> Cmd,
    ) -> Result<Vec<T>, Error> {
        let maybe = self.may_exist_many(keys)?;
        let places: Vec<_> = (0..keys.len()).filter(|&place| maybe[place]).collect();
        let mut answers = vec![T::default(); keys.len()];
        for places in places.chunks(KEYS_PER_COMMAND) {
            let written = |reader: &mut Reader| {
                (places.iter())
                    .map(|&place| reader.to_delimited(&keys[place]))
                    .collect::<Result<Vec<_>, _>>()
            };
            let found: Vec<T> = self.ask(&command(&self.with_reader(written)?), TIMEOUT)?;
            if found.len() != places.len() {
                return Err(Error::Connection(io::Error::other(
                    "it left keys unanswered",
                )));
            }
            places
                .iter()
                .zip(found)
                .for_each(|(&place, answer)| answers[place] = answer);
        }
        Ok(answers)
    }

    fn ask<T: FromRedisValue>(&self, command: &Cmd, timeout: Duration) -> Result<T, Error> {
        let idle = || {
            self.connections
                .idle
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let attempt = |mut connection: Connection| {
            let answer = connection.ask(command, timeout);
            if !answer.as_ref().is_err_and(|error| error.code().is_none()) {
                idle().push(connection);
            }
            answer
        };
        let reused = idle().pop();
        // The server may have restarted since the connection was last used. Every command can be repeated.
        let answer = reused.map(attempt).filter(|answer| {
            !answer
                .as_ref()
                .is_err_and(RedisError::is_connection_dropped)
        });
        answer
            .unwrap_or_else(|| attempt(self.connect()?))
            .map_err(|error| match (error.code(), error.detail()) {
                (Some(code), message) => Error::Server {
                    code: code.into(),
                    message: message.unwrap_or_default().into(),
                },
                _ => {
                    let socket = self.folder.join(COMMAND_SOCKET);
                    Error::Connection(io::Error::other(format!("{}: {error}", socket.display())))
                }
            })
    }

    fn connect(&self) -> RedisResult<Connection> {
        let mut connection = Connection::open(&self.folder.join(COMMAND_SOCKET), TIMEOUT)?;
        if let Some(password) = self
            .connections
            .password
            .clone()
            .or_else(|| env::var("NAYSAYER_PASSWORD").ok())
        {
            connection.ask::<()>(redis::cmd("AUTH").arg(password), TIMEOUT)?;
        }
        Ok(connection)
    }
}
