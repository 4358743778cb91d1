//! The real guard against a model database, feed and disk, on a virtual clock.
//!
//! `SEEDS=17` replays one seed with a trace, and `SEEDS=0..100000` runs a range. `scripts/mutants`
//! breaks the guard's rules one at a time, to show that the simulation notices.

mod attached;
mod cases;
mod clocks;
mod deployment;
mod disk;
mod feed;
mod fleet;
mod folds;
mod handover;
mod keys;
mod restarts;
mod run;
mod source;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{RefUnwindSafe, catch_unwind};

use self::world::World;
use crate::clock::simulated as clock;

const QUICK_SEEDS: Range<u64> = 0..300;
const QUICK_FLEET_SEEDS: Range<u64> = 0..100;

fn chosen_seeds(quick: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("SEEDS") else {
        return quick;
    };
    let number = |text: &str| text.parse().expect("SEEDS is N or FROM..TO");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Outcome {
    events: BTreeMap<&'static str, u64>,
    digest: u64,
}

fn simulate(play: impl AsyncFn(World), seed: u64, verbose: bool) -> Outcome {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let world = World::new(seed);
    world.model().verbose = verbose;
    runtime.block_on(async {
        clock::reset();
        play(world.clone()).await;
    });
    let model = world.model();
    assert!(!model.events.contains_key("too many queries"));
    Outcome {
        events: model.events.clone(),
        digest: model.digest,
    }
}

#[test]
fn every_answer_keeps_the_promise() {
    run_seeds(run::play, chosen_seeds(QUICK_SEEDS), &run::EVENTS_TO_REACH);
}

#[test]
fn every_answer_of_a_fleet_keeps_the_promise() {
    run_seeds(
        fleet::play,
        chosen_seeds(QUICK_FLEET_SEEDS),
        &fleet::EVENTS_TO_REACH,
    );
}

fn run_seeds(
    play: impl AsyncFn(World) + Copy + RefUnwindSafe,
    seeds: Range<u64>,
    events_to_reach: &[&str],
) {
    let count = seeds.end - seeds.start;
    let mut total = Outcome::default();
    for seed in seeds {
        let outcome = catch_unwind(|| simulate(play, seed, count == 1));
        for (event, times) in outcome
            .unwrap_or_else(|_| panic!("replay with SEEDS={seed}"))
            .events
        {
            *total.events.entry(event).or_default() += times;
        }
    }
    println!("{count} seeds: {:#?}", total.events);

    // A simulation in which the guard only ever asked the database would prove nothing.
    if count >= 100 {
        for event in events_to_reach {
            assert!(
                total.events.get(event) >= Some(&(count / 20)),
                "too few of: {event}"
            );
        }
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(
            simulate(run::play, seed, false),
            simulate(run::play, seed, false),
            "seed {seed}"
        );
        assert_eq!(
            simulate(fleet::play, seed, false),
            simulate(fleet::play, seed, false),
            "fleet {seed}"
        );
    }
    assert_ne!(
        simulate(run::play, 0, false).digest,
        simulate(run::play, 1, false).digest
    );
}
