//! The feed for data that no log carries.

use std::time::Duration;

use async_trait::async_trait;

use super::{Context, Feed, Request, Subscription};
use crate::BoxError;

/// A feed that relies on the application to announce its writes, with
/// [`Guard::wrote`](crate::Guard::wrote) or [`Guard::writing`](crate::Guard::writing).
///
/// It **assumes** that every new key is announced, to every replica, within `max_lag` of its commit.
/// A key that is not is answered "absent" until the audit happens on it or the next scan ends. Updates
/// and deletes need no announcement, because cached entries expire after `max_lag`.
///
/// It has no position to resume from, so the guard scans at every start, and again every hour unless
/// [`Builder::rescan_interval`](crate::Builder::rescan_interval) says otherwise.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct AppFeed;

impl AppFeed {
    /// The feed.
    pub fn new() -> Self {
        Self
    }
}

#[async_trait]
impl Feed for AppFeed {
    async fn open(&self, _: &Context) -> Result<Subscription, BoxError> {
        Ok(Subscription::new(|_, mut control| async move {
            // Announcements are applied before they return, so there is never anything to wait for.
            while let Request::Fence(fence) = control.next().await {
                fence.pass();
            }
            Ok(())
        }))
    }

    fn rescan_interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(3600))
    }
}
