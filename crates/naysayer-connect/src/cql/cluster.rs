//! The driver's session, set up as the URL says.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::errors::{
    ConnectionError, ConnectionPoolError, ConnectionSetupRequestErrorKind as Setup, ExecutionError,
    MetadataError, NewSessionError, PrepareError, RequestAttemptError,
};
use scylla::response::query_result::QueryRowsResult;
use scylla::response::{PagingState, PagingStateResponse};
use scylla::serialize::row::SerializeRow;
use scylla::statement::prepared::PreparedStatement;

use super::address::{Address, Hosts};
use super::error::{Error, refuse};
use super::tls;
use super::tunnel::Tunnels;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that dies without a word is replaced within twice this.
const KEEPALIVE: Duration = Duration::from_secs(10);
const LEAST_READERS_PER_NODE: usize = 4;
const MOST_READERS: usize = 64;

pub(super) struct Cluster {
    session: Session,
    route: Route,
    datacenter: Option<String>,
    parallelism: Option<usize>,
    pub(super) page_size: i32,
}

/// The way to the nodes.
struct Route {
    hosts: Hosts,
    tunnels: Option<Arc<Tunnels>>,
}

impl Cluster {
    pub(super) async fn connect(address: Address, keyspace: &str) -> Result<Self, Error> {
        let profile = ExecutionProfile::builder().consistency(address.consistency);
        let mut builder = SessionBuilder::new()
            .default_execution_profile_handle(profile.build().into_handle())
            .connection_timeout(CONNECT_TIMEOUT)
            .keepalive_interval(KEEPALIVE)
            .keepalive_timeout(KEEPALIVE)
            // Routing a lookup to a replica needs no more of the schema.
            .keyspaces_to_fetch([keyspace])
            .fetch_full_schema_metadata(false);
        if let Some((user, password)) = address.login {
            builder = builder.user(user, password);
        }
        if let Some(datacenter) = &address.datacenter {
            builder = builder.prefer_datacenter(datacenter.clone());
        }
        let hosts = address.hosts;
        let connector = (address.trust.map(|trust| tls::connector(&trust, &hosts))).transpose()?;
        let tunnels = connector.map(|connector| Arc::new(Tunnels::new(connector, hosts.port)));
        let route = Route { hosts, tunnels };

        let session = route.guide(builder)?.build().await;
        let cluster = Self {
            session: session.map_err(|error| route.explain_start(error))?,
            route,
            datacenter: address.datacenter,
            parallelism: address.parallelism,
            page_size: address.page_size,
        };
        cluster.check_datacenter()?;
        Ok(cluster)
    }

    /// Prepares a statement that only reads, so that the driver may repeat it on another node.
    pub(super) async fn prepare(&self, cql: String) -> Result<PreparedStatement, Error> {
        let prepared = self.session.prepare(cql).await;
        let mut statement = prepared.map_err(|error| self.route.explain(error.into()))?;
        statement.set_is_idempotent(true);
        Ok(statement)
    }

    /// Reads a result that is known to be small.
    pub(super) async fn rows(
        &self,
        statement: &PreparedStatement,
        values: impl SerializeRow,
    ) -> Result<QueryRowsResult, Error> {
        let result = self.session.execute_unpaged(statement, values).await;
        Ok((result.map_err(|error| self.route.explain(error))?).into_rows_result()?)
    }

    pub(super) async fn page(
        &self,
        statement: &PreparedStatement,
        values: impl SerializeRow,
        from: PagingState,
    ) -> Result<(QueryRowsResult, PagingStateResponse), Error> {
        let result = self.session.execute_single_page(statement, values, from);
        let (page, next) = result.await.map_err(|error| self.route.explain(error))?;
        Ok((page.into_rows_result()?, next))
    }

    /// How many token ranges to read at once.
    pub(super) fn parallelism(&self) -> usize {
        self.parallelism.unwrap_or_else(|| {
            let state = self.session.get_cluster_state();
            let near = (state.get_nodes_info().iter())
                .filter(|node| self.datacenter.is_none() || node.datacenter == self.datacenter);
            let shards = near.map(|node| node.sharder().map_or(0, |node| node.nr_shards.get()));
            let readers = shards.map(|shards| LEAST_READERS_PER_NODE.max(shards.into()));
            readers.sum::<usize>().clamp(1, MOST_READERS)
        })
    }

    /// Only ScyllaDB says that it has shards.
    pub(super) fn is_scylla(&self) -> bool {
        let state = self.session.get_cluster_state();
        (state.get_nodes_info().iter()).any(|node| node.sharder().is_some())
    }

    fn check_datacenter(&self) -> Result<(), Error> {
        let state = self.session.get_cluster_state();
        let nodes = state.get_nodes_info().iter();
        let known: BTreeSet<_> = nodes.filter_map(|node| node.datacenter.as_ref()).collect();
        match &self.datacenter {
            Some(wanted) if !known.contains(wanted) => {
                refuse!("the cluster has no datacenter {wanted:?}; it has {known:?}")
            }
            _ => Ok(()),
        }
    }
}

impl Route {
    fn guide(&self, builder: SessionBuilder) -> Result<SessionBuilder, Error> {
        let Hosts { names, port } = &self.hosts;
        let Some(tunnels) = &self.tunnels else {
            return Ok(builder.known_nodes(names.iter().map(|name| {
                if name.contains(':') {
                    format!("[{name}]:{port}")
                } else {
                    format!("{name}:{port}")
                }
            })));
        };
        let entrances = names.iter().map(|name| tunnels.entrance(name));
        let entrances: Result<Vec<_>, _> = entrances.collect();
        Ok(builder
            .known_nodes_addr(entrances.map_err(|error| self.unreachable(error))?)
            .address_translator(Arc::<Tunnels>::clone(tunnels))
            // That port picks a shard by the source port, which a tunnel does not keep.
            .disallow_shard_aware_port(true))
    }

    fn explain_start(&self, error: NewSessionError) -> Error {
        match error {
            NewSessionError::MetadataError(MetadataError::ConnectionPoolError(pool)) => {
                self.explain(pool.into())
            }
            NewSessionError::FailedToResolveAnyHostname(_) => self.unreachable("no such host"),
            error => self.unreachable(error),
        }
    }

    /// Finds the cause inside the driver's layers of errors.
    fn explain(&self, error: ExecutionError) -> Error {
        use ExecutionError as Execution;
        match error {
            Execution::LastAttemptError(attempt)
            | Execution::PrepareError(PrepareError::AllAttemptsFailed {
                first_attempt: attempt,
            }) => match attempt {
                RequestAttemptError::DbError(kind, message) => Error::Server { kind, message },
                RequestAttemptError::BrokenConnectionError(_) => {
                    self.unreachable("the connection was lost")
                }
                attempt => self.unreachable(attempt),
            },
            Execution::ConnectionPoolError(pool)
            | Execution::PrepareError(PrepareError::ConnectionPoolError(pool)) => match pool {
                ConnectionPoolError::Broken {
                    last_connection_error,
                } => self.explain_connection(last_connection_error),
                pool => self.unreachable(pool),
            },
            Execution::EmptyPlan => self.unreachable("no node is up"),
            Execution::RequestTimeout(_) => Error::Silent,
            error => Error::Other(error.into()),
        }
    }

    fn explain_connection(&self, error: ConnectionError) -> Error {
        if let Some(failure) = (self.tunnels.as_ref()).and_then(|tunnels| tunnels.last_failure()) {
            return self.unreachable(failure);
        }
        let ConnectionError::ConnectionSetupRequestError(setup) = error else {
            return self.unreachable(error);
        };
        match setup.error {
            Setup::DbError(kind, message) => Error::Server { kind, message },
            Setup::MissingAuthentication => {
                self.unreachable("it asks for a login; write cql://USER:PASSWORD@HOST")
            }
            Setup::BrokenConnection(_) => self.unreachable(
                "the node closed the connection; check that this is its CQL port, and whether it \
                 needs TLS (sslrootcert=FILE) or a client certificate, which is not supported",
            ),
            error => self.unreachable(error),
        }
    }

    fn unreachable(&self, cause: impl ToString) -> Error {
        Error::Unreachable {
            hosts: self.hosts.to_string(),
            cause: cause.to_string(),
        }
    }
}
