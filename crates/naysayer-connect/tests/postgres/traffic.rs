//! Writers that keep a ledger of their commits, and a reader that holds a guard to it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use naysayer::Guard;
use naysayer::status::Phase;
use naysayer_connect::Table;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::site::{session, until};

pub(crate) const MAX_LAG: Duration = Duration::from_millis(500);
/// Large enough for a scan on several connections.
pub(crate) const SCHEMA: &str = "\
    CREATE TABLE log (writer int, step int, latest int, PRIMARY KEY (writer, step)) WITH (fillfactor = 10); \
    INSERT INTO log SELECT 9, n FROM generate_series(1, 60000) n";
/// How far behind a writer deletes every third row.
const DELETE_BEHIND: usize = 30;

pub(crate) fn table() -> Table {
    Table::new("log").columns(["latest"])
}

/// When each step of one writer was known to be committed.
type Ledger = Arc<Mutex<Vec<Instant>>>;

pub(crate) struct Traffic {
    ledgers: [Ledger; 2],
    tasks: JoinSet<()>,
    checks_from_memory: Arc<AtomicU64>,
}

impl Traffic {
    pub(crate) fn start(url: &str) -> Self {
        let ledgers = [Ledger::default(), Ledger::default()];
        let mut tasks = JoinSet::new();
        for (writer, ledger) in ledgers.iter().enumerate() {
            tasks.spawn(write(url.to_owned(), writer, Arc::clone(ledger)));
        }
        Self {
            ledgers,
            tasks,
            checks_from_memory: Arc::default(),
        }
    }

    pub(crate) fn watch(&mut self, guard: &Guard) {
        for (writer, ledger) in (0..).zip(&self.ledgers) {
            let (guard, ledger) = (guard.clone(), Arc::clone(ledger));
            let from_memory = Arc::clone(&self.checks_from_memory);
            self.tasks.spawn(async move {
                let mut random = fastrand::Rng::with_seed(7);
                loop {
                    let fresh = guard.status().phase == Phase::Fresh;
                    let checked = check(&guard, writer, &ledger, &mut random).await;
                    from_memory.fetch_add((fresh && checked.is_some()).into(), Relaxed);
                    sleep(Duration::from_millis(5)).await;
                }
            });
        }
    }

    /// Waits until the guard has again answered from memory for a while, and fails if it ever lied.
    pub(crate) async fn expect_recovery(&mut self) {
        let enough = self.checks_from_memory.load(Relaxed) + 300;
        until("answers from memory", || {
            if let Some(ended) = self.tasks.try_join_next() {
                ended.unwrap();
            }
            self.checks_from_memory.load(Relaxed) >= enough
        })
        .await;
    }
}

/// Step n inserts row n, sets row −1 to n, and may delete an earlier row. It can be repeated.
async fn write(url: String, writer: usize, ledger: Ledger) {
    let synchronous = ["on", "off"][writer];
    loop {
        sleep(Duration::from_millis(50)).await;
        let Ok(client) = session(&url).await else {
            continue;
        };
        loop {
            let step = ledger.lock().unwrap().len();
            let sql = format!(
                "SET synchronous_commit = {synchronous}; \
                 INSERT INTO log VALUES ({writer}, {step}, {step}), ({writer}, -1, {step}) \
                 ON CONFLICT (writer, step) DO UPDATE SET latest = {step}; \
                 DELETE FROM log WHERE writer = {writer} AND step = {step} - {DELETE_BEHIND} AND step % 3 = 0"
            );
            if client.batch_execute(&sql).await.is_err() {
                break;
            }
            ledger.lock().unwrap().push(Instant::now());
            sleep(Duration::from_millis(4)).await;
        }
    }
}

/// Checks what was committed more than `MAX_LAG` ago. An error is an honest answer, and gives `None`.
async fn check(
    guard: &Guard,
    writer: i32,
    ledger: &Ledger,
    random: &mut fastrand::Rng,
) -> Option<()> {
    let (due, newest) = {
        let ledger = ledger.lock().unwrap();
        (
            ledger
                .partition_point(|committed| committed.elapsed() > MAX_LAG)
                .checked_sub(1)?,
            ledger.len(),
        )
    };
    let row = guard
        .get((writer, -1))
        .await
        .ok()?
        .expect("the updated row is denied");
    let row: serde_json::Value = serde_json::from_slice(&row).unwrap();
    assert!(
        row["latest"].as_u64().unwrap() >= due as u64,
        "{row} is older than step {due}"
    );

    // The newest step is asked for so that "absent" is cached just before it stops being true.
    let steps = [
        newest,
        due,
        due.saturating_sub(DELETE_BEHIND),
        random.usize(..=due),
    ];
    for step in steps {
        let exists = guard.exists((writer, step as u64)).await.ok()?;
        if step % 3 != 0 && step <= due {
            assert!(exists, "step {step} of writer {writer} is denied");
        } else if step + DELETE_BEHIND <= due {
            assert!(
                !exists,
                "step {step} of writer {writer} outlives its delete"
            );
        }
    }
    assert!(
        guard.exists((9, random.i32(1..=60000))).await.ok()?,
        "a scanned row is denied"
    );
    Some(())
}
