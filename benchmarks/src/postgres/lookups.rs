//! The same pipelined lookups, sent to PostgreSQL and to a guard's Redis port in front of it.

use std::future::pending;
use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use naysayer::Guard;
use naysayer_server::Server;
use naysayer_server::config::ServerConfig;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::NoTls;

use super::cluster::Cluster;
use super::{SETTINGS, warm_guard};
use crate::measure::{interleave, time};
use crate::report::{Bound, Report};

const ROWS: i64 = 1_000_000;
const LOOKUPS: usize = 100_000;
/// Requests in flight on each connection.
const PIPELINE: usize = 100;
const CONNECTIONS: usize = 4;

/// Present keys are even. Each round draws new keys, so that the cache does not learn them.
fn draw(random: &mut fastrand::Rng) -> Vec<i64> {
    let mut key = || random.i64(0..ROWS) * 2 + i64::from(random.u8(..100) != 0);
    (0..LOOKUPS).map(|_| key()).collect()
}

pub(super) fn run(report: &mut Report, runtime: &Runtime) -> Result<()> {
    let cluster = Cluster::start(SETTINGS);
    cluster.psql(&format!(
        "CREATE EXTENSION pg_stat_statements; \
         CREATE TABLE blocks AS SELECT n::int8 * 2 AS id FROM generate_series(0, {ROWS} - 1) n; \
         ALTER TABLE blocks ADD PRIMARY KEY (id)"
    ));
    cluster.psql("VACUUM ANALYZE blocks");
    let guard = runtime.block_on(warm_guard(&cluster, Guard::builder("blocks")))?;
    let mut config = ServerConfig::default();
    (config.listen, config.http) = ("127.0.0.1:0".parse()?, "127.0.0.1:0".parse()?);
    let server = runtime.block_on(Server::bind(&config))?;
    let address = server.address();
    let serving = runtime.spawn(server.run(vec![guard.clone()], pending()));

    let mut to_guard = (0..CONNECTIONS)
        .map(|_| TcpStream::connect(address))
        .collect::<Result<Vec<_>, _>>()?;
    let mut to_postgres = (0..CONNECTIONS)
        .map(|_| Direct::connect(&cluster))
        .collect::<Result<Vec<_>>>()?;
    let (mut guard_keys, mut direct_keys) =
        (fastrand::Rng::with_seed(7), fastrand::Rng::with_seed(7));

    let statements = |lookups: &mut dyn FnMut() -> f64| -> Result<f64> {
        cluster.psql("SELECT pg_stat_statements_reset()");
        lookups();
        Ok(cluster.psql("SELECT sum(calls) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'").parse()?)
    };
    let direct = statements(&mut || rate(&mut to_postgres, &draw(&mut direct_keys), Direct::ask))?;
    let unbatched = statements(&mut || {
        let one_by_one = |stream: &mut TcpStream, keys: &[i64]| {
            keys.chunks(1).try_for_each(|key| ask_guard(stream, key))
        };
        rate(&mut to_guard, &draw(&mut guard_keys), one_by_one)
    })?;
    report.figure(
        "statements that PostgreSQL counts for 100,000 lookups",
        direct,
        "",
    );
    report.figure(
        "through the guard, unpipelined, with its fences and audit",
        unbatched,
        "",
    );
    report.target(
        "fewer queries",
        100.0 * (1.0 - unbatched / direct),
        "%",
        Bound::AtLeast(97.0),
    );

    let [direct, guarded] = interleave(
        7,
        [
            &mut || rate(&mut to_postgres, &draw(&mut direct_keys), Direct::ask),
            &mut || rate(&mut to_guard, &draw(&mut guard_keys), ask_guard),
        ],
    );
    report.figure(
        "prepared and pipelined, straight to PostgreSQL",
        direct / 1e3,
        "k/s",
    );
    report.figure("pipelined EXISTS through the guard", guarded / 1e3, "k/s");
    report.target(
        "guard / direct",
        guarded / direct,
        "×",
        Bound::AtLeast(10.0),
    );
    serving.abort();
    runtime.block_on(guard.shut_down());
    Ok(())
}

/// Lookups a second, with a thread for each connection.
fn rate<C: Send>(
    connections: &mut [C],
    keys: &[i64],
    ask: impl Fn(&mut C, &[i64]) -> Result<()> + Sync,
) -> f64 {
    let (shares, ask) = (keys.chunks(keys.len() / CONNECTIONS), &ask);
    let elapsed = time(|| {
        std::thread::scope(|scope| {
            for (connection, share) in connections.iter_mut().zip(shares) {
                scope.spawn(move || {
                    let asked = share
                        .chunks(PIPELINE)
                        .try_for_each(|keys| ask(connection, keys));
                    asked.expect("every lookup gets the right answer");
                });
            }
        });
    });
    keys.len() as f64 / elapsed.as_secs_f64()
}

fn ask_guard(stream: &mut TcpStream, keys: &[i64]) -> Result<()> {
    let mut requests = Vec::new();
    for key in keys {
        let length = "blocks:".len() as u32 + key.max(&1).ilog10() + 1;
        write!(
            requests,
            "*2\r\n$6\r\nEXISTS\r\n${length}\r\nblocks:{key}\r\n"
        )?;
    }
    stream.write_all(&requests)?;
    let mut replies = vec![0; 4 * keys.len()];
    stream.read_exact(&mut replies)?;
    let expected = keys
        .iter()
        .map(|key| if key % 2 == 0 { b":1\r\n" } else { b":0\r\n" });
    ensure!(replies.chunks(4).eq(expected), "a wrong answer");
    Ok(())
}

/// A connection that its own thread drives, so that no request crosses between threads.
struct Direct {
    runtime: Runtime,
    client: tokio_postgres::Client,
    statement: tokio_postgres::Statement,
}

impl Direct {
    fn connect(cluster: &Cluster) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (client, connection) =
            runtime.block_on(tokio_postgres::connect(&cluster.url(), NoTls))?;
        runtime.spawn(connection);
        let statement = runtime.block_on(client.prepare("SELECT 1 FROM blocks WHERE id = $1"))?;
        Ok(Self {
            runtime,
            client,
            statement,
        })
    }

    fn ask(&mut self, keys: &[i64]) -> Result<()> {
        let Self {
            runtime,
            client,
            statement,
        } = &*self;
        let lookups = keys.iter().map(|key| async move {
            let found = client.query_opt(statement, &[key]).await?;
            ensure!(found.is_some() == (key % 2 == 0), "a wrong answer");
            Ok(())
        });
        runtime.block_on(try_join_all(lookups)).map(drop)
    }
}
