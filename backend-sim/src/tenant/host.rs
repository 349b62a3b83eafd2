//! What it takes to get a kernel started.

use fgpu_core::{Confinement, Cycles, HostProfile, Nanos};

use crate::engine::Clock;

/// The way from a launch, or from the kernel before, to a kernel's first block.
#[derive(Clone, Copy)]
pub(crate) struct Lead {
    pub delay: Cycles,
    /// Reads of the driver's memory, one after another, which follow the delay.
    pub reads: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Host {
    /// On an idle stream.
    pub launch: Lead,
    /// Behind another kernel.
    pub queued: Lead,
    pub completion: Cycles,
}

impl Host {
    pub fn new(host: &HostProfile, confinement: Option<Confinement>, clock: Clock) -> Self {
        let is_persistent = confinement == Some(Confinement::Persistent);
        let extra = if is_persistent {
            host.persistent_ns
        } else {
            Nanos(0)
        };
        let lead = |time, reads| Lead {
            delay: clock.cycles(time + extra),
            reads,
        };
        Self {
            launch: lead(host.launch_ns, host.launch_reads),
            queued: if is_persistent && host.persistent_waits {
                lead(host.completion_ns + host.launch_ns, host.launch_reads)
            } else {
                lead(host.kernel_gap_ns, host.kernel_reads)
            },
            completion: clock.cycles(host.completion_ns),
        }
    }
}
