//! The server's password.

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

/// Digests are compared, so that timing gives away neither the password's bytes nor its length.
pub(crate) struct Password(Digest);

impl Password {
    pub(crate) fn new(password: &str) -> Self {
        Self(digest(&SHA256, password.as_bytes()))
    }

    pub(crate) fn matches(&self, attempt: &[u8]) -> bool {
        let attempt = digest(&SHA256, attempt);
        attempt.as_ref().ct_eq(self.0.as_ref()).into()
    }
}
