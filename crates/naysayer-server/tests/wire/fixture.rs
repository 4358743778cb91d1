//! A server with two guards, `users` and `tags`, over tables in memory.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use naysayer::feed::AppFeed;
use naysayer::key::{Delimited, KeyFormat, KeyType};
use naysayer::source::{Description, Load, Scan, ScanComplete};
use naysayer::{BoxError, Builder, Guard, Row, Source};
use naysayer_server::Server;
use naysayer_server::config::ServerConfig;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::RwLock;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::client::{Client, in_time};

pub(crate) struct Table {
    format: KeyFormat,
    unique: bool,
    /// By key, as clients write it.
    pub(crate) rows: Mutex<BTreeMap<String, String>>,
    /// The number of keys in each query that has begun.
    pub(crate) queries: Mutex<Vec<usize>>,
    /// Queries wait while this is locked for writing.
    pub(crate) loads: RwLock<()>,
    pub(crate) scans: RwLock<()>,
    pub(crate) down: AtomicBool,
}

impl Table {
    /// The users 1 to 100.
    pub(crate) fn users() -> Arc<Self> {
        let rows = (1..=100).map(|id| (id.to_string(), format!("{{\"id\":{id}}}")));
        Self::new(&[("id", KeyType::Integer)], true, rows)
    }

    fn tags() -> Arc<Self> {
        let rows = ["1|rust", r"1|a\|b:c"].map(|key| (key.into(), String::new()));
        Self::new(
            &[("user", KeyType::Integer), ("tag", KeyType::CaselessText)],
            false,
            rows,
        )
    }

    fn new(
        key: &[(&str, KeyType)],
        unique: bool,
        rows: impl IntoIterator<Item = (String, String)>,
    ) -> Arc<Self> {
        Arc::new(Self {
            format: KeyFormat::new(key.iter().copied()),
            unique,
            rows: Mutex::new(rows.into_iter().collect()),
            queries: Mutex::default(),
            loads: RwLock::default(),
            scans: RwLock::default(),
            down: AtomicBool::default(),
        })
    }

    /// A guard whose lease and cache outlast any test, and whose filter lets no absent key through.
    pub(crate) async fn guard(
        self: &Arc<Self>,
        name: &str,
        tune: impl FnOnce(Builder) -> Builder,
    ) -> Guard {
        let hour = Duration::from_secs(3600);
        let builder = Guard::builder(name)
            .max_lag(hour)
            .query_timeout(hour)
            .rate(1e-7)
            .audit_interval(None);
        tune(builder)
            .start(Arc::clone(self), AppFeed::new())
            .await
            .unwrap()
    }
}

#[naysayer::async_trait]
impl Source for Table {
    async fn describe(&self) -> Result<Description, BoxError> {
        Ok(Description::new(self.format.clone()).unique(self.unique))
    }

    async fn load(&self, load: Load) -> Result<Vec<Option<Row>>, BoxError> {
        self.queries.lock().push(load.keys().len());
        let _open = self.loads.read().await;
        if self.down.load(SeqCst) {
            return Err("it is down\r\n:1".into());
        }
        let rows = self.rows.lock();
        let row = |key: String| rows.get(&key).map(|row| row.as_bytes().into());
        Ok(load.keys().iter().map(|key| row(key.to_string())).collect())
    }

    async fn scan(&self, scan: Scan) -> Result<ScanComplete, BoxError> {
        let _open = self.scans.read().await;
        let mut keys = scan.sink().batch();
        (self.rows.lock().keys()).try_for_each(|key| keys.push(Delimited(key.as_bytes())))?;
        scan.sink().add(&keys)?;
        Ok(scan.complete())
    }
}

pub(crate) fn config() -> ServerConfig {
    let mut config = ServerConfig::default();
    config.listen.set_port(0);
    config.http.set_port(0);
    config
}

pub(crate) struct Fixture {
    pub(crate) users: Arc<Table>,
    pub(crate) address: SocketAddr,
    pub(crate) http: SocketAddr,
    pub(crate) stop: CancellationToken,
    pub(crate) running: JoinHandle<()>,
}

impl Fixture {
    pub(crate) async fn start() -> Self {
        Self::with(|_| {}).await
    }

    pub(crate) async fn with(tune: impl FnOnce(&mut ServerConfig)) -> Self {
        let (users, mut config) = (Table::users(), config());
        let guards = [
            users.guard("users", |b| b).await,
            Table::tags().guard("tags", |b| b).await,
        ];
        for guard in &guards {
            in_time(guard.warmed_up()).await;
        }
        tune(&mut config);
        Self::serve(&config, users, guards.into()).await
    }

    pub(crate) async fn serve(
        config: &ServerConfig,
        users: Arc<Table>,
        guards: Vec<Guard>,
    ) -> Self {
        let (server, stop) = (
            Server::bind(config).await.unwrap(),
            CancellationToken::new(),
        );
        let (address, http, stopped) = (
            server.address(),
            server.http_address(),
            stop.clone().cancelled_owned(),
        );
        let running = tokio::spawn(async { server.run(guards, stopped).await.unwrap() });
        Self {
            users,
            address,
            http,
            stop,
            running,
        }
    }

    pub(crate) async fn client(&self) -> Client {
        Client::connect(self.address).await
    }

    /// The status code, and the whole response.
    pub(crate) async fn request(&self, method: &str, path: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.http).await.unwrap();
        let request = format!("{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        in_time(stream.read_to_string(&mut response)).await.unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    pub(crate) async fn get(&self, path: &str) -> String {
        let (status, response) = self.request("GET", path).await;
        assert_eq!(status, 200, "{response}");
        response.split_once("\r\n\r\n").unwrap().1.into()
    }

    pub(crate) async fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_str(&self.get(path).await).unwrap()
    }

    /// The figure of `naysayer_SERIES`, or 0 if there is none.
    pub(crate) async fn metric(&self, series: &str) -> f64 {
        let (metrics, prefix) = (self.get("/metrics").await, format!("naysayer_{series} "));
        let figure = metrics.lines().find_map(|line| line.strip_prefix(&prefix));
        figure.map_or(0.0, |figure| figure.parse().unwrap())
    }

    /// Waits until this many connections have been dropped for this reason.
    pub(crate) async fn dropped(&self, reason: &str, connections: u32) {
        let series = format!("dropped_connections_total{{reason=\"{reason}\"}}");
        until(async || self.metric(&series).await == f64::from(connections)).await;
    }
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
