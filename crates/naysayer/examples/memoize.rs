//! The cache as a memoizer: of a recursive function, and of a slow call that many threads make at once.
//!
//! `cargo run -p naysayer --example memoize`

use std::thread;
use std::time::Duration;

use naysayer::cache::{Cache, Memo};

fn fetch_handle(user: u64) -> String {
    println!("fetching user {user}");
    thread::sleep(Duration::from_millis(100));
    format!("user{user}.example")
}

fn main() {
    let paths = Memo::new(10_000, |paths, corner: (u32, u32)| match corner {
        (0, _) | (_, 0) => 1_u64,
        (x, y) => paths.call((x - 1, y)) + paths.call((x, y - 1)),
    });
    println!("{} paths cross a 30 by 30 grid", paths.call((30, 30)));
    println!("{:?}", paths.cache().stats());

    let one_minute = Cache::builder()
        .max_weight(1_000)
        .time_to_live(Duration::from_secs(60));
    let handles = Memo::with_cache(one_minute.build(), |_, user| fetch_handle(user));
    // One thread fetches, and the others wait for its result.
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| println!("got {}", handles.call(7)));
        }
    });
}
