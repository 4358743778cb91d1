//! Entries on their way out of the cache.

/// Why an entry left the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// It was evicted to keep the bound, or was too heavy to be stored at all.
    Evicted,
    /// Its time ran out.
    Expired,
    /// Another value was inserted under its key.
    Replaced,
    /// `remove`, `remove_if`, `retain` or `clear` took it out.
    Removed,
}

pub(crate) type Listener<K, V> = dyn Fn(&K, &V, Cause) + Send + Sync;

/// Holds what an operation removed until its lock is released.
///
/// Declare it before taking the lock: unwinding then also drops its contents after the unlock.
pub(crate) struct Removals<K, V> {
    /// Most operations remove at most one entry, which must not cost an allocation.
    first: Option<(K, V, Cause)>,
    rest: Vec<(K, V, Cause)>,
}

impl<K, V> Removals<K, V> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self {
            first: None,
            rest: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, key: K, value: V, cause: Cause) {
        match self.first {
            None => self.first = Some((key, value, cause)),
            Some(_) => self.rest.push((key, value, cause)),
        }
    }

    /// Tells the listener of each entry, in the order of removal.
    #[inline]
    pub(crate) fn report(&self, listener: Option<&Listener<K, V>>) {
        if let (Some(first), Some(listener)) = (&self.first, listener) {
            for (key, value, cause) in std::iter::once(first).chain(&self.rest) {
                listener(key, value, *cause);
            }
        }
    }

    /// The value of the only entry, if it was removed on request.
    pub(crate) fn into_removed_value(self) -> Option<V> {
        let (_, value, cause) = self.first?;
        (cause == Cause::Removed).then_some(value)
    }
}
