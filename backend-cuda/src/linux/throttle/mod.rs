//! The throttle, which keeps a tenant from filling the memory system's queues.
//!
//! A neighbor's launches read memory that has no color, and so wait in those queues. Requests beyond
//! what fills the tenant's bandwidth gain it nothing, but only timing tells which launches make
//! them. So before its first job a tenant watches the latency of its own memory beside each launch,
//! and finds for those that raise it the rate at which they take a little longer than they could.
//! Just below the rate of service a queue drains. Other kernels stay as they are.

mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use fgpu_core::{Bandwidth, DramShare, QUEUEING, STRETCH};

use self::search::{BISECTIONS, Search};
use crate::linux::launch_timer::{LaunchTimer, Runs};
use crate::linux::runtime::{Command, Launch, Pacing, Region, Runtime, Throttle};

const RUNS: Runs = Runs {
    most: 5,
    time: Duration::from_millis(30),
};

/// Finds the throttle of a job of these `launches`, before each run of which come the `resets`. It
/// watches lines all over `buffer`. No other work may reach the tenant's SMs or memory meanwhile.
pub fn calibrate(
    runtime: &mut Runtime,
    resets: &[Launch],
    launches: &[Launch],
    buffer: Region,
) -> Result<Throttle> {
    let launches = &[resets, launches].concat();
    let plain = &runtime.commands(launches, &Pacing::default())?;
    let timer = LaunchTimer::new(runtime, buffer, plain, RUNS)?;
    let free = timer.durations(plain, &[])?;
    let latencies = timer.latencies(plain, free.iter().sum())?;
    let mut groups = alike(plain, resets.len());
    // Launches that could not be watched may queue too.
    groups.retain(|group| latencies.ratio(group).is_none_or(|it| it > QUEUEING));

    let share = DramShare {
        peak: runtime.device().peak_bandwidth()?,
        fraction: runtime.assignment().dram_fraction,
        is_colored: runtime.is_colored(),
    };
    let mut searches = vec![Search::new(share); groups.len()];
    let at = |searches: &[Search], rate: fn(&Search) -> Option<Bandwidth>| {
        throttle_of(plain, groups.iter().zip(searches.iter().map(rate)))
    };
    if !groups.is_empty() {
        let pacing = Pacing {
            has_budget: false,
            throttled: at(&searches, Search::next).kernels,
        };
        let commands = runtime.commands(launches, &pacing)?;
        for _ in 0..BISECTIONS {
            let paced = timer.durations(&commands, &at(&searches, Search::next).rates)?;
            for (group, search) in groups.iter().zip(&mut searches) {
                let total = |times: &[f64]| group.iter().map(|&it| times[it]).sum::<f64>();
                let is_paced = commands[group[0]].function.additions().is_paced;
                search.narrow(is_paced && total(&paced) <= STRETCH * total(&free));
            }
        }
    }
    let mut throttle = at(&searches, Search::result);
    throttle.rates.drain(..resets.len());
    Ok(throttle)
}

/// The throttle that holds each group of launches to its rate.
fn throttle_of<'a>(
    commands: &[Command],
    groups: impl Iterator<Item = (&'a Vec<usize>, Option<Bandwidth>)>,
) -> Throttle {
    let (mut kernels, mut rates) = (BTreeSet::new(), vec![None; commands.len()]);
    for (group, rate) in groups.filter(|(_, rate)| rate.is_some()) {
        kernels.insert(commands[group[0]].function.name().to_owned());
        group.iter().for_each(|&launch| rates[launch] = rate);
    }
    let kernels = kernels.into_iter().collect();
    Throttle { kernels, rates }
}

/// The indices, from `first` on, of the launches of each kernel and shape. Those share a rate, since
/// one short launch is timed too roughly.
fn alike(commands: &[Command], first: usize) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, command) in commands.iter().enumerate().skip(first) {
        let shape = (command.function.name(), command.grid.0, command.block.0);
        groups.entry(shape).or_default().push(index);
    }
    groups.into_values().collect()
}
