//! The costs of launching a kernel and of seeing it complete.

use fgpu_core::{Cycles, Nanos, Profile, Seed};

use crate::engine::Clock;

/// The lines that a tenant's launches read in turn. They are the driver's, and have no color.
pub(crate) const COMMAND_LINES: usize = 64;

/// What a launch goes through before its kernel's first block is placed.
#[derive(Clone, Copy)]
pub(crate) struct LaunchPath {
    pub delay: Cycles,
    /// Reads of the driver's memory, one after another, which follow the delay.
    pub reads: u32,
    /// Turns in the queues of the slices of all colors, one after another. Those of a queued launch
    /// begin with the kernel ahead of it, and the others after the delay.
    pub waits: u32,
    /// Further turns, which cannot begin before the kernel ahead has ended.
    pub waits_after_end: u32,
    /// Further turns, which begin when the kernel ahead places its last block, if it has had to wait
    /// for room. Until then it cannot let an early launch go.
    pub waits_after_placement: u32,
    pub is_queued: bool,
    /// From the placement of its first blocks to their first instruction.
    pub first_block_latency: Cycles,
}

impl LaunchPath {
    /// This launch, with one like it ahead whose kernel takes no time.
    pub fn behind_another(self) -> Self {
        Self {
            delay: self.delay + self.delay + self.first_block_latency,
            reads: 2 * self.reads,
            waits_after_end: 2 * self.waits_after_end + self.waits,
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Host {
    /// A launch on an idle stream, with the least delay.
    first: LaunchPath,
    /// The mean of an exponential delay on top of that.
    spread: Cycles,
    /// A launch that is queued behind another kernel.
    pub queued: LaunchPath,
    pub block_latency: Cycles,
    pub completion: Cycles,
}

impl Host {
    pub fn new(profile: &Profile, is_persistent: bool, launches_early: bool) -> Self {
        let (host, clock) = (&profile.host, Clock::of(profile));
        // Persistent blocks are resident already.
        let (extra, block_latency) = match is_persistent {
            true => (host.persistent_ns, Cycles(0)),
            false => (Nanos(0), profile.sm.block_latency),
        };
        let exposed = host.exposed_launch_waits.min(host.launch_waits);
        let path = |time, reads| LaunchPath {
            delay: clock.cycles(time + extra),
            reads,
            waits: host.launch_waits - exposed,
            waits_after_end: exposed,
            waits_after_placement: 0,
            is_queued: true,
            first_block_latency: block_latency,
        };
        let queued = if is_persistent && host.persistent_waits {
            path(host.completion_ns + host.launch_ns, host.launch_reads)
        } else if launches_early {
            LaunchPath {
                waits: host.early_launch_waits,
                waits_after_end: 0,
                waits_after_placement: exposed,
                first_block_latency: Cycles(0),
                ..path(host.kernel_gap_ns, host.kernel_reads)
            }
        } else {
            path(host.kernel_gap_ns, host.kernel_reads)
        };
        Self {
            first: LaunchPath {
                is_queued: false,
                ..path(host.launch_ns - host.launch_spread_ns, host.launch_reads)
            },
            spread: clock.cycles(host.launch_spread_ns),
            queued,
            block_latency,
            completion: clock.cycles(host.completion_ns),
        }
    }

    /// The first launch of a tenant's job number `job`.
    pub fn first(&self, seed: Seed, job: u64) -> LaunchPath {
        let uniform = (seed.at(job) >> 11) as f64 / (1_u64 << 53) as f64;
        let extra = -(1.0 - uniform).ln() * self.spread.0 as f64;
        LaunchPath {
            delay: self.first.delay + Cycles(extra.round() as u64),
            ..self.first
        }
    }
}
