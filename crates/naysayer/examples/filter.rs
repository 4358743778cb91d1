//! The filter alone: threads fill one with blocks, it is saved and loaded, and a page of posts is checked
//! in one batch.
//!
//! `cargo run -p naysayer --example filter`

use std::error::Error;
use std::thread;

use naysayer::filter::Filter;

const USERS: u64 = 100_000;

/// Stands in for a table in which each user has blocked ten others.
fn blocks_of(user: u64) -> impl Iterator<Item = (u64, u64)> {
    (1..=10).map(move |nth| (user, (user + nth * 97) % USERS))
}

fn main() -> Result<(), Box<dyn Error>> {
    let blocks = Filter::new(USERS * 10, 0.01)?;
    thread::scope(|scope| {
        for users in [0..USERS / 2, USERS / 2..USERS] {
            scope.spawn(|| blocks.insert_batch(users.flat_map(blocks_of)));
        }
    });

    let mut file = Vec::new();
    blocks.write_to(&mut file)?;
    let blocks = Filter::read_from(file.as_slice())?;
    println!(
        "about {} blocks in {} bytes",
        blocks.estimated_len(),
        file.len()
    );

    let (viewer, authors) = (7, [12, 104, 555, 9_000]);
    let mut maybe_blocked = [false; 4];
    blocks.contains_batch(authors.map(|author| (viewer, author)), &mut maybe_blocked);
    for (author, maybe) in authors.into_iter().zip(maybe_blocked) {
        let verdict = if maybe { "ask the database" } else { "show" };
        println!("a post by {author}: {verdict}");
    }
    Ok(())
}
