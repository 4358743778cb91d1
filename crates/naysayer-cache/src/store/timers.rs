//! When entries expire: a column beside the slab, and a heap that finds the next one due.

use super::{Slot, push, swap_remove};

/// The time of a deadline that never comes.
pub(crate) const NEVER: u64 = u64::MAX;

/// An entry expires at the earlier of these times, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    pub(crate) live_until: u64,
    pub(crate) idle_until: u64,
}

impl Deadline {
    pub(crate) const NONE: Self = Self {
        live_until: NEVER,
        idle_until: NEVER,
    };

    fn time(self) -> u64 {
        self.live_until.min(self.idle_until)
    }
}

struct Timer {
    deadline: Deadline,
    /// Where its alarm is in the heap.
    position: u32,
}

/// Rings no later than its entry's deadline. A hit moves the deadline and leaves the alarm, which
/// is set again when it rings early, so reads never touch the heap.
#[derive(Clone, Copy)]
struct Alarm {
    time: u64,
    slot: Slot,
}

#[derive(Default)]
pub(crate) struct Timers {
    timers: Vec<Timer>,
    heap: Vec<Alarm>,
}

impl Timers {
    pub(crate) const ENTRY_BYTES: usize = size_of::<Timer>() + size_of::<Alarm>();

    /// Timers for `len` entries that never expire.
    pub(crate) fn unset(len: usize) -> Self {
        let mut timers = Self::default();
        (0..len as Slot).for_each(|slot| timers.set(slot, Deadline::NONE));
        timers
    }

    pub(crate) fn is_due(&self, slot: Slot, now: u64) -> bool {
        self.timers[slot as usize].deadline.time() <= now
    }

    /// Sets the timer of an existing slot, or of the next new one.
    pub(crate) fn set(&mut self, slot: Slot, deadline: Deadline) {
        let alarm = Alarm {
            time: deadline.time(),
            slot,
        };
        if slot as usize == self.timers.len() {
            push(
                &mut self.timers,
                Timer {
                    deadline,
                    position: slot,
                },
            );
            push(&mut self.heap, alarm);
        }
        let timer = &mut self.timers[slot as usize];
        timer.deadline = deadline;
        let position = timer.position as usize;
        self.settle(position, alarm);
    }

    /// Postpones an entry's idle deadline, or returns `false` if it has expired.
    pub(crate) fn renew(&mut self, slot: Slot, now: u64, idle_until: u64) -> bool {
        let deadline = &mut self.timers[slot as usize].deadline;
        let is_live = now < deadline.time();
        if is_live && deadline.idle_until < idle_until {
            deadline.idle_until = idle_until;
        }
        is_live
    }

    /// An entry that has expired, if there is one.
    pub(crate) fn next_due(&mut self, now: u64) -> Option<Slot> {
        loop {
            let Alarm { slot, .. } = *self.heap.first().filter(|alarm| alarm.time <= now)?;
            let time = self.timers[slot as usize].deadline.time();
            if time <= now {
                return Some(slot);
            }
            self.settle(0, Alarm { time, slot });
        }
    }

    /// Mirrors [`Slab::swap_remove`](super::Slab::swap_remove).
    pub(crate) fn swap_remove(&mut self, slot: Slot) {
        let position = self.timers[slot as usize].position;
        swap_remove(&mut self.heap, position);
        if let Some(&moved) = self.heap.get(position as usize) {
            self.settle(position as usize, moved);
        }
        swap_remove(&mut self.timers, slot);
        if let Some(moved) = self.timers.get(slot as usize) {
            self.heap[moved.position as usize].slot = slot;
        }
    }

    /// Puts `alarm` in the heap, starting from a vacant `position`.
    fn settle(&mut self, mut position: usize, alarm: Alarm) {
        while position > 0 && self.heap[(position - 1) / 2].time > alarm.time {
            let parent = (position - 1) / 2;
            self.place(position, self.heap[parent]);
            position = parent;
        }
        while let Some(child) = self.earlier_child(position)
            && self.heap[child].time < alarm.time
        {
            self.place(position, self.heap[child]);
            position = child;
        }
        self.place(position, alarm);
    }

    fn earlier_child(&self, position: usize) -> Option<usize> {
        let first = 2 * position + 1;
        (first..self.heap.len().min(first + 2)).min_by_key(|&child| self.heap[child].time)
    }

    fn place(&mut self, position: usize, alarm: Alarm) {
        self.heap[position] = alarm;
        self.timers[alarm.slot as usize].position = position as u32;
    }
}

#[cfg(test)]
impl Timers {
    /// Checks that the heap is in order, and that each entry has an alarm that is not late.
    pub(crate) fn audit(&self, len: usize) {
        assert_eq!((self.timers.len(), self.heap.len()), (len, len));
        for (position, alarm) in self.heap.iter().enumerate() {
            let timer = &self.timers[alarm.slot as usize];
            assert_eq!(timer.position as usize, position);
            assert!(alarm.time <= timer.deadline.time());
            assert!(self.heap[position.saturating_sub(1) / 2].time <= alarm.time);
        }
    }
}
