//! Three replicas of the command follow one topic on a real broker. `scripts/integration kafka` runs this.

#![cfg(all(unix, feature = "kafka"))]

#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../naysayer-connect/tests/kafka/broker.rs"]
mod broker;
#[allow(dead_code, reason = "shared with the connector's tests")]
#[path = "../../naysayer-connect/tests/kafka/debezium.rs"]
mod debezium;
#[allow(dead_code, reason = "shared with the tests of serve")]
#[path = "serve/site.rs"]
mod site;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use self::broker::{Broker, PATIENCE, Topic};
use self::debezium::{change, now_ms};
use self::site::{Server, Site, until};

const MAX_LAG: Duration = Duration::from_millis(500);
const PARTITIONS: u64 = 3;
/// Each step inserts the user of its number, and every third deletes the user from this far back.
const LIFETIME: u64 = 20;

/// The steps that the application has committed, and when.
type History = Vec<Instant>;

fn is_deleted(user: u64, steps: u64) -> bool {
    user + LIFETIME <= steps && (user + LIFETIME).is_multiple_of(3)
}

/// Commits whether or not the broker is up, and logs its changes and the time for Debezium.
async fn application(
    database: Connection,
    writing: watch::Receiver<bool>,
    history: watch::Sender<History>,
    log: mpsc::UnboundedSender<(Option<u64>, Value)>,
) {
    loop {
        if *writing.borrow() {
            let step = history.borrow().len() as u64 + 1;
            database
                .execute("INSERT INTO users (id) VALUES (?)", [step as i64])
                .unwrap();
            log.send((Some(step), change("c", Value::Null, json!({"id": step}))))
                .unwrap();
            if let Some(user) = step
                .checked_sub(LIFETIME)
                .filter(|&user| is_deleted(user, step))
            {
                database
                    .execute("DELETE FROM users WHERE id = ?", [user as i64])
                    .unwrap();
                log.send((Some(user), change("d", json!({"id": user}), Value::Null)))
                    .unwrap();
            }
            history.send_modify(|history| history.push(Instant::now()));
        }
        log.send((None, json!({"ts_ms": now_ms()}))).unwrap();
        sleep(Duration::from_millis(40)).await;
    }
}

/// Stands in for Debezium: sends the log in order, and waits while the broker is down.
async fn connector(
    users: &Topic,
    beats: &Topic,
    mut log: mpsc::UnboundedReceiver<(Option<u64>, Value)>,
) {
    while let Some((user, message)) = log.recv().await {
        match user {
            Some(user) => {
                users
                    .send((user % PARTITIONS) as i32, &message.to_string())
                    .await
            }
            None => beats.send(0, &message.to_string()).await,
        }
    }
}

struct Replicas {
    running: VecDeque<Server>,
    history: watch::Receiver<History>,
}

impl Replicas {
    /// Checks that each answer was true within `max_lag`, for the newest users or for all.
    fn check(&self, newest: u64) {
        for server in &self.running {
            let (asked, mut client) = (Instant::now(), server.client());
            let settled = self
                .history
                .borrow()
                .partition_point(|at| *at + MAX_LAG < asked) as u64;
            for user in settled.saturating_sub(newest) + 1..=settled {
                let answer = client.ask(&format!("EXISTS users:{user}"));
                // One more step may have been committed and not yet noted.
                let latest = self.history.borrow().len() as u64 + 1;
                let allowed = [settled, latest]
                    .map(|steps| [":1", ":0"][usize::from(is_deleted(user, steps))]);
                assert!(
                    allowed.contains(&&*answer),
                    "user {user} of {settled}: {answer}\n{}",
                    server.log()
                );
            }
        }
    }

    /// Checks the answers until `done` holds.
    async fn check_until(&self, mut done: impl FnMut() -> bool) {
        let began = Instant::now();
        while !done() {
            assert!(began.elapsed() < PATIENCE, "{}", self.running[0].log());
            self.check(2 * LIFETIME);
            sleep(Duration::from_millis(50)).await;
        }
    }

    async fn check_for(&self, steps: usize) {
        let last = self.history.borrow().len() + steps;
        self.check_until(|| self.history.borrow().len() >= last)
            .await;
    }

    /// Waits until every replica answers from memory, and checks every user.
    async fn check_fresh(&self) {
        let denies = |server: &Server| server.client().ask("BF.EXISTS users 0") == ":0";
        self.check_until(|| self.running.iter().all(denies)).await;
        self.check_for(20).await;
        self.check(u64::MAX);
    }

    /// Those that a replica needed in order to answer at all. Deletes bring on others.
    fn scans(&self) -> Vec<u64> {
        self.running
            .iter()
            .map(|server| server.status()["guards"][0]["counters"].take())
            .map(|counters| {
                counters["scans"].as_u64().unwrap() - counters["rebuilds"].as_u64().unwrap()
            })
            .collect()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Kafka"]
async fn three_replicas_agree_with_the_database_through_a_kill_a_broker_restart_and_retention() {
    let (mut broker, site) = (Broker::start().await, Site::new(0));
    let users = Arc::new(broker.topic("users", PARTITIONS as i32).await);
    let (beats, topic) = (broker.topic("beats", 1).await, users.clone());
    let (writing, history) = (watch::Sender::new(true), watch::Sender::default());
    let (log, unsent) = mpsc::unbounded_channel();
    let database = Connection::open(site.path("app.db")).unwrap();
    database.execute_batch("PRAGMA synchronous = OFF").unwrap();
    tokio::spawn(application(
        database,
        writing.subscribe(),
        history.clone(),
        log,
    ));
    tokio::spawn(async move { connector(&topic, &beats, unsent).await });

    // The audit is off, so that only the feed and scans can find a key.
    let settings = format!(
        "[guards.users]\nsource = 'sqlite:app.db'\nfeed = '{}'\nheartbeat = 'beats'\nallowance = '0s'\n\
         max_lag = '{MAX_LAG:?}'\nrate = 1e-6\ncapacity = 100_000\naudit_interval = 'off'\nsnapshot_interval = '200ms'",
        users.url
    );
    std::fs::write(site.path("naysayer.toml"), settings).unwrap();
    let start = |replica| {
        site.serve(&format!(
            "naysayer.toml --state state-{replica} --threads 1"
        ))
    };
    let mut replicas = Replicas {
        running: (0..3).map(start).collect(),
        history: history.subscribe(),
    };
    replicas.check_fresh().await;

    // The first is killed, and restarts from its snapshot.
    until(|| replicas.running[0].counter("snapshots") > 0);
    replicas.running.pop_front();
    replicas.check_for(20).await;
    replicas.running.push_front(start(0));
    replicas.check_fresh().await;
    assert_eq!(replicas.scans(), [0, 1, 1]);

    // The application writes on while the broker is away.
    broker.kill();
    replicas.check_for(20).await;
    assert!(
        replicas
            .running
            .iter()
            .all(|server| server.status()["fresh"] == false)
    );
    tokio::select! {
        () = broker.start_again() => {}
        () = replicas.check_until(|| false) => {}
    }
    replicas.check_fresh().await;
    assert_eq!(replicas.scans(), [0, 1, 1]);

    // Retention overruns the last while it is stopped, and takes nothing that the others need.
    replicas.running.pop_back();
    replicas.check_for(20).await;
    writing.send_replace(false);
    sleep(MAX_LAG * 2).await;
    replicas
        .running
        .iter()
        .for_each(|server| until(|| server.status()["fresh"] == true));
    users.expire(PARTITIONS as i32).await;
    writing.send_replace(true);
    replicas.running.push_back(start(2));
    replicas.check_fresh().await;
    assert_eq!(replicas.scans(), [0, 1, 1]);
    assert!(replicas.running[2].log().contains("retention has overrun"));
}
