//! The data structures under a shard. None of them locks, or calls the user's code.

mod index;
mod slab;
mod timers;

pub(crate) use index::Index;
pub(crate) use slab::{Mark, QueueId, Slab};
pub(crate) use timers::{Deadline, NEVER, Timers};

/// An entry's position in the [`Slab`], and in every column that runs beside it.
pub(crate) type Slot = u32;

/// Appends to a column, growing it by an eighth: a full cache hovers around one size, where
/// doubling would waste up to half of the memory for good.
#[inline]
fn push<T>(column: &mut Vec<T>, item: T) {
    if column.len() == column.capacity() {
        column.reserve_exact(column.len() / 8 + 4);
    }
    column.push(item);
}

/// Fills the gap with a column's last item, and gives memory back once a third of it is unused.
fn swap_remove<T>(column: &mut Vec<T>, slot: Slot) -> T {
    let item = column.swap_remove(slot as usize);
    let len = column.len();
    if column.capacity() > len + len / 2 + 8 {
        column.shrink_to(len + len / 8 + 4);
    }
    item
}
