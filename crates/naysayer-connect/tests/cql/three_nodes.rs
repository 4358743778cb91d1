//! Three nodes that each hold every row, of which one at a time stops. It is one test, since a
//! cluster is slow to start.

use std::fs;
use std::ops::Range;
use std::process::Command;
use std::time::Duration;

use futures_util::stream::{self, StreamExt};
use naysayer::feed::AppFeed;
use naysayer::{Error, Guard};
use naysayer_connect::Table;
use scylla::client::session_builder::SessionBuilder;
use scylla::statement::{Consistency, Statement};
use tokio::time::{Instant, sleep};

use crate::node::{Keyspace, Node, SMALL};
use crate::support::{PATIENCE, builder, scan, source, until, warm};

/// Written while every node is up.
const OLD: Range<i32> = 0..3000;
/// Written while the first node is down. A read repairs what it touches, so each way of reading
/// has rows of its own.
const MISSED_FOR_LOOKUPS: Range<i32> = 3000..3500;
const MISSED_FOR_SCAN: Range<i32> = 3500..4000;
const ALL: Range<i32> = OLD.start..MISSED_FOR_SCAN.end;

#[tokio::test]
#[ignore = "needs three Cassandra nodes"]
async fn no_key_is_denied_as_nodes_stop_and_come_back() {
    let mut cluster = Cluster::start().await;
    cluster.insert(OLD).await;
    cluster.freeze_a_node_during_lookups().await;
    // The URL names only the first node, so the rest is read from nodes that it told of.
    let guard = cluster.kill_the_first_node_during_a_scan().await;

    cluster.insert(OLD.end..ALL.end).await;
    (OLD.end..ALL.end).for_each(|id| guard.wrote(id).unwrap());
    cluster.nodes[0].start();
    cluster.until_all_are_up().await;
    let alone = source(&cluster.url("consistency=one"), Table::new("t")).await;
    let found = scan(&*alone).await.unwrap().len();
    println!("a scan of one replica finds {found} of {} rows", ALL.len());
    assert!(found < ALL.len(), "the first node should lack rows");

    // From here on, every quorum has the node that lacks rows.
    let kill = async { cluster.nodes[1].kill() };
    ask_during("a node is killed", &guard, MISSED_FOR_LOOKUPS, kill).await;
    let source = source(&cluster.url("page_size=7"), Table::new("t")).await;
    assert_filter_is_exact(&warm(builder().rate(1e-9), source).await, ALL);

    cluster.nodes[2].kill();
    for id in MISSED_FOR_SCAN.step_by(100) {
        let answer = guard.exists(id).await;
        assert!(
            matches!(answer, Err(Error::Database(_) | Error::Timeout)),
            "one node is no quorum: {answer:?}"
        );
    }
    let counters = guard.status().counters;
    assert_eq!((counters.scans, counters.gaps), (1, 0));
}

struct Cluster {
    nodes: [Node; 3],
    keyspace: Keyspace,
}

impl Cluster {
    async fn start() -> Self {
        let nodes = Node::three(SMALL);
        let port = nodes[0].port;
        let builder = SessionBuilder::new().known_node(format!("127.0.0.1:{port}"));
        let began = Instant::now();
        let session = loop {
            if let Ok(session) = builder.build().await {
                let state = session.get_cluster_state();
                let known = state.get_nodes_info().iter();
                if known.filter(|node| node.is_connected()).count() == 3 {
                    break session;
                }
            }
            assert!(began.elapsed() < 5 * PATIENCE, "the nodes did not meet");
            sleep(Duration::from_secs(1)).await;
        };
        let keyspace = Keyspace {
            name: "app".into(),
            port,
            session,
        };
        let schema = "CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3};
             CREATE TABLE app.t (id int PRIMARY KEY)";
        let cluster = Self { nodes, keyspace };
        // A node sends a new schema only to those that it has found, and the rest wait a minute for it.
        cluster.until_all_are_up().await;
        cluster.keyspace.run(schema).await;
        cluster
    }

    /// With TLS. Each node's certificate names only its own address.
    fn url(&self, settings: &str) -> String {
        let roots = self.nodes[0].folder.path().join("roots.pem");
        let certificate = |node: &Node| fs::read(node.folder.path().join("node.pem")).unwrap();
        fs::write(&roots, self.nodes.each_ref().map(certificate).concat()).unwrap();
        let (port, roots) = (self.keyspace.port, roots.display());
        format!("cql://127.0.0.1:{port}/app?sslrootcert={roots}&{settings}")
    }

    /// The driver writes to a quorum.
    async fn insert(&self, ids: Range<i32>) {
        let cql = "INSERT INTO app.t (id) VALUES (?)";
        self.keyspace.insert(cql, ids.map(|id| (id,))).await;
    }

    async fn until_all_are_up(&self) {
        // Cassandra keeps three replicas of this table.
        let mut read = Statement::new(
            "SELECT status FROM system_distributed.view_build_status WHERE keyspace_name = 'app' AND view_name = 'none'",
        );
        read.set_consistency(Consistency::All);
        let (session, began, mut in_a_row) = (&self.keyspace.session, Instant::now(), 0);
        // Enough that each node has been asked, and has found the others.
        while in_a_row < 30 {
            assert!(began.elapsed() < 5 * PATIENCE, "a node did not come up");
            let result = session.query_unpaged(read.clone(), ()).await;
            let state = session.get_cluster_state();
            let is_up = (state.get_nodes_info().iter()).all(|node| node.is_connected());
            in_a_row = if is_up && result.is_ok() {
                in_a_row + 1
            } else {
                0
            };
            sleep(Duration::from_millis(100)).await;
        }
    }

    fn signal(&self, node: usize, signal: &str) {
        let id = self.nodes[node].process.as_ref().unwrap().id();
        let kill = Command::new("sh")
            .args(["-c", &format!("kill -{signal} {id}")])
            .status();
        assert!(kill.unwrap().success());
    }

    /// Stops the third node without closing its connections, as a failed network does.
    async fn freeze_a_node_during_lookups(&self) {
        let source = source(&self.url(""), Table::new("t")).await;
        let guard = warm(builder(), source).await;
        let freeze = async { self.signal(2, "STOP") };
        ask_during("a node is frozen", &guard, OLD, freeze).await;
        self.signal(2, "CONT");
        self.until_all_are_up().await;
    }

    async fn kill_the_first_node_during_a_scan(&mut self) -> Guard {
        let source = source(&self.url("page_size=5&parallelism=2"), Table::new("t")).await;
        // With room for the rows to come, so that they cause no rebuild.
        let builder = builder().rate(1e-9).capacity(10_000);
        let guard = builder.start(source, AppFeed::new()).await.unwrap();
        let scanned = || guard.status().build.map_or(0, |build| build.scanned_rows);
        until(async || scanned() > 0).await;
        // This runtime has one thread, so the scan stands still while the node dies.
        assert!(scanned() < OLD.len() as u64 / 2);
        self.nodes[0].kill();
        ask_during("a scan loses a node", &guard, 0..500, async {}).await;
        until(async || guard.status().counters.scans == 1).await;
        assert_eq!(guard.status().counters.build_failures, 0);
        assert_filter_is_exact(&guard, OLD);
        guard
    }
}

/// Asks for each row until it is answered, and has `fault` happen after the first answers.
async fn ask_during(what: &str, guard: &Guard, ids: Range<i32>, fault: impl Future<Output = ()>) {
    let ask = async |id| {
        let mut errors = 0;
        until(async || match guard.exists(id).await {
            Ok(exists) => {
                assert!(exists, "{id} was denied while {what}");
                true
            }
            Err(_) => {
                errors += 1;
                false
            }
        })
        .await;
        errors
    };
    let (began, count) = (Instant::now(), ids.len());
    let mut answers = stream::iter(ids).map(ask).buffer_unordered(8);
    let mut errors: Vec<u32> = answers.by_ref().take(20).collect().await;
    fault.await;
    errors.extend(answers.collect::<Vec<_>>().await);
    let (errors, took) = (errors.iter().sum::<u32>(), began.elapsed());
    println!("while {what}: {count} keys found in {took:.1?}, with {errors} errors on the way");
}

fn assert_filter_is_exact(guard: &Guard, ids: Range<i32>) {
    let may_exist = |id: &i32| guard.may_exist(*id).unwrap();
    let denied: Vec<_> = ids.filter(|id| !may_exist(id)).collect();
    assert_eq!(denied, [0; 0]);
    assert_eq!((-1000..0).filter(may_exist).count(), 0);
}
