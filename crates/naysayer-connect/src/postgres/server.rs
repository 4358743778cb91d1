//! Hands out connections, and keeps all of them on one primary.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use postgres_protocol::escape::escape_identifier;
use tokio::sync::watch;

use super::client::{Address, Connection, Dialer, Mode};
use super::error::{Error, code};

/// Firewalls forget connections that stay quiet for long.
const LONGEST_IDLE: Duration = Duration::from_secs(60);

pub(super) struct Server {
    dialer: Dialer,
    /// Connections for lookups. The guard bounds how many are in use.
    idle: Mutex<Vec<(Connection, Instant)>>,
    /// The instance that the newest connection reached. Answers from any other are not used, and a
    /// feed on any other ends.
    instance: watch::Sender<String>,
    /// Held from creating a slot until streaming from it, while it looks abandoned.
    pub(super) opening: tokio::sync::Mutex<()>,
}

impl Server {
    pub(super) fn new(address: Address) -> Result<Self, Error> {
        Ok(Self {
            dialer: Dialer::new(address)?,
            idle: Mutex::default(),
            instance: watch::Sender::default(),
            opening: tokio::sync::Mutex::default(),
        })
    }

    pub(super) async fn connect(&self) -> Result<Connection, Error> {
        self.connect_as(Mode::Sql).await
    }

    pub(super) async fn connect_for_replication(&self) -> Result<Connection, Error> {
        self.connect_as(Mode::Replication).await.map_err(|error| {
            if error.has_code(code::INSUFFICIENT_PRIVILEGE) {
                let role = escape_identifier(&self.dialer.address.user);
                Error::Refused(format!(
                    "the role {role} may not use replication; run: ALTER ROLE {role} REPLICATION; \
                     (on Amazon RDS: GRANT rds_replication TO {role};)"
                ))
            } else if error.has_code(code::TOO_MANY_CONNECTIONS) {
                Error::Unavailable(format!(
                    "{error}; a guard needs a WAL sender, and two while it rebuilds, so raise \
                     max_wal_senders with ALTER SYSTEM and restart PostgreSQL"
                ))
            } else {
                error
            }
        })
    }

    async fn connect_as(&self, mode: Mode) -> Result<Connection, Error> {
        let connection = self.dialer.connect(mode).await?;
        let reached = &connection.instance;
        (self.instance)
            .send_if_modified(|known| std::mem::replace(known, reached.clone()) != *reached);
        Ok(connection)
    }

    pub(super) fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|(connection, since)| {
            since.elapsed() < LONGEST_IDLE && self.check_current(connection).is_ok()
        });
        idle.pop().map(|(connection, _)| connection)
    }

    pub(super) fn put_back(&self, connection: Connection) {
        self.idle.lock().push((connection, Instant::now()));
    }

    /// What broke one connection has probably broken those that were waiting.
    pub(super) fn forget_idle(&self) {
        self.idle.lock().clear();
    }

    pub(super) fn check_current(&self, connection: &Connection) -> Result<(), Error> {
        if *self.instance.borrow() == connection.instance {
            Ok(())
        } else {
            Err(another_server())
        }
    }

    /// Ends once any connection has reached another instance than `connection` did.
    pub(super) fn moved_from(
        &self,
        connection: &Connection,
    ) -> impl Future<Output = Error> + use<> {
        let mut instance = self.instance.subscribe();
        let current = self.check_current(connection);
        async move {
            if current.is_ok() {
                let _ = instance.changed().await;
            }
            another_server()
        }
    }
}

fn another_server() -> Error {
    Error::Unavailable(
        "a new connection reached another PostgreSQL server than the last; unless it has just \
         restarted or failed over, give an address that always leads to the one primary"
            .into(),
    )
}
