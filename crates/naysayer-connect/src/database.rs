//! A database, which hands out its tables.

use std::fmt;
use std::sync::Arc;

use naysayer::{BoxError, async_trait};

use crate::connector::Connector;
use crate::table::Table;

const KINDS: &str = "write sqlite:PATH, postgres://USER@HOST/DATABASE, mysql://USER@HOST/DATABASE or \
                     cql://HOST/KEYSPACE";

/// A database whose tables share its connections and its stream of changes.
///
/// Open it once, however many of its tables are guarded. Clones share all of it.
///
/// ```no_run
/// use naysayer::Guard;
/// use naysayer_connect::{Database, Table};
///
/// # async fn start() -> Result<(), naysayer::BoxError> {
/// let shop = Database::open("postgres://app@localhost/shop").await?;
/// let blocks = shop.table(Table::new("blocks")).await?;
/// let mutes = shop.table(Table::new("mutes")).await?;
/// let blocks = Guard::builder("blocks").start(blocks.clone(), blocks).await?;
/// let mutes = Guard::builder("mutes").start(mutes.clone(), mutes).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Database(Arc<dyn Backend>);

/// What each kind of database implements.
#[async_trait]
pub(crate) trait Backend: Send + Sync {
    async fn table(self: Arc<Self>, table: Table) -> Result<Arc<dyn Connector>, BoxError>;

    /// See [`Database::check_room`].
    async fn check_room(&self, _follows: bool) -> Result<Option<String>, BoxError> {
        Ok(None)
    }

    /// See [`Database::slots`].
    async fn slots(&self, _remove_idle: bool) -> Result<Vec<ReplicationSlot>, BoxError> {
        Err("only PostgreSQL has replication slots".into())
    }
}

/// A replication slot that guards have made.
#[doc(hidden)] // For the command.
#[derive(Debug)]
pub struct ReplicationSlot {
    pub name: String,
    pub in_use: bool,
    pub retained_bytes: u64,
    pub removed: bool,
}

impl Database {
    /// Opens the database at `url`, which is `sqlite:PATH`, `postgres://USER@HOST/DATABASE`,
    /// `mysql://USER@HOST/DATABASE` or `cql://HOST/KEYSPACE`.
    ///
    /// # Errors
    ///
    /// If the URL is of no known kind, or the database cannot be opened.
    pub async fn open(url: &str) -> Result<Self, BoxError> {
        match url.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) => Ok(Self(Arc::new(crate::sqlite::File::open(path).await?))),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => {
                Ok(Self(Arc::new(crate::postgres::Postgres::open(rest).await?)))
            }
            #[cfg(feature = "mysql")]
            Some(("mysql" | "mariadb", rest)) => {
                Ok(Self(Arc::new(crate::mysql::MySql::open(rest).await?)))
            }
            #[cfg(feature = "cql")]
            Some(("cql", rest)) => Ok(Self(Arc::new(crate::cql::SharedCluster::new(rest)?))),
            _ => Err(unknown_kind(url)),
        }
    }

    /// Checks what can be checked of a URL without its database.
    #[doc(hidden)] // For the server.
    pub fn check_url(url: &str) -> Result<(), BoxError> {
        match url.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", "")) => Err("the source has no path; write sqlite:PATH".into()),
            #[cfg(feature = "sqlite")]
            Some(("sqlite", _)) => Ok(()),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => crate::postgres::check_url(rest),
            #[cfg(feature = "mysql")]
            Some(("mysql" | "mariadb", rest)) => crate::mysql::check_url(rest),
            #[cfg(feature = "cql")]
            Some(("cql", rest)) => crate::cql::check_url(rest),
            _ => Err(unknown_kind(url)),
        }
    }

    /// One of its tables, for one guard.
    ///
    /// The table is not looked at until it is needed, so that one that is gone can still be torn down.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the table's condition is not one that a guard can keep
    /// true.
    pub async fn table(&self, table: Table) -> Result<Arc<dyn Connector>, BoxError> {
        Arc::clone(&self.0).table(table).await
    }

    /// Says what its guards need of what is free, where there is a limit, and fails if too little
    /// is. `follows` says whether any of them uses the database's own feed.
    #[doc(hidden)] // For the server.
    pub async fn check_room(&self, follows: bool) -> Result<Option<String>, BoxError> {
        self.0.check_room(follows).await
    }

    /// The replication slots of any guards of this database, and whether each has now been removed.
    #[doc(hidden)] // For the command.
    pub async fn slots(&self, remove_idle: bool) -> Result<Vec<ReplicationSlot>, BoxError> {
        self.0.slots(remove_idle).await
    }
}

fn unknown_kind(url: &str) -> BoxError {
    let left_out =
        |feature| format!("naysayer-connect was built without its feature `{feature}`").into();
    match url.split_once(':') {
        Some((feature @ ("sqlite" | "postgres" | "mysql" | "cql"), _)) => left_out(feature),
        Some(("postgresql", _)) => left_out("postgres"),
        Some(("mariadb", _)) => left_out("mysql"),
        // The rest of the URL may hold a password.
        Some((scheme, _)) => format!("unknown kind of source \"{scheme}:\"; {KINDS}").into(),
        None => format!("the source does not say what kind it is; {KINDS}").into(),
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").finish_non_exhaustive()
    }
}
