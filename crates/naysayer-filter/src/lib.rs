//! A lock-free Bloom filter that keeps the rate it promises.
