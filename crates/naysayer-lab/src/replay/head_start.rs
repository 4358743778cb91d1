//! Keeps the other cores busy while one reads the trace.
//!
//! Most runs have to wait for the end of the trace, which decides their capacity or their future.
//! A policy at a fixed capacity does not, and can follow the reader.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use naysayer_input::Input;

use super::{Cache, Contender, Hits, ReplayOptions, Run};
use crate::trace::KeyId;
use crate::{Error, Origin, Progress, ReadOptions, Trace, parallel};

/// How many chunks of requests the reader may be ahead.
const LEAD: usize = 64;

/// Reads a trace, and returns with it the runs that were made meanwhile.
pub(super) fn read(
    input: Input,
    reading: &ReadOptions,
    options: &ReplayOptions,
    progress: &dyn Progress,
) -> Result<(Trace, Origin, Vec<Run>), Error> {
    let contenders = options.contenders();
    let policies = contenders.iter().filter_map(|contender| match *contender {
        Contender::Policy(policy) => Some(policy),
        Contender::Belady => None,
    });
    let capacities = options
        .capacities
        .iter()
        .filter_map(|capacity| capacity.fixed(options.entry_bytes.get()));
    let able =
        capacities.flat_map(|capacity| policies.clone().map(move |policy| (policy, capacity)));

    thread::scope(|scope| {
        let follow = |(policy, capacity)| {
            let (sender, chunks) = sync_channel::<Arc<[KeyId]>>(LEAD);
            let follower = scope.spawn(move || {
                let mut cache = Cache::new(policy, capacity, options.seed);
                let mut all = 0;
                for chunk in chunks {
                    all += chunk.iter().filter(|&&key| cache.request(key)).count() as u64;
                }
                let hits = Hits {
                    all,
                    on_present_keys: all,
                };
                Run {
                    contender: Contender::Policy(policy),
                    capacity,
                    hits,
                    hits_without_filter: hits,
                }
            });
            (sender, follower)
        };
        let (senders, followers): (Vec<_>, Vec<_>) =
            able.take(parallel::cores() - 1).map(follow).unzip();

        // The senders go with this closure, which tells the followers that the trace has ended.
        let (trace, origin) = Trace::read_aloud(input, reading, progress, move |chunk| {
            let chunk = Arc::<[KeyId]>::from(chunk);
            // Sending fails only if the follower panicked, which joining it reports.
            senders
                .iter()
                .for_each(|sender| _ = sender.send(Arc::clone(&chunk)));
        })?;
        Ok((
            trace,
            origin,
            followers.into_iter().map(parallel::join).collect(),
        ))
    })
}
