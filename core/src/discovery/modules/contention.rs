//! The paper's Fig. 8: through which shared resource threads delay each other.

use super::Modules;
use super::placement::Placement;
use crate::{BackendError, Probe, Reader};

const LAPS: u32 = 100;

/// What the other threads' lines have in common with the primary's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SharedResource {
    /// The L2 set and the DRAM bank.
    SetAndBank,
    /// The DRAM bank, but not the L2 set.
    Bank,
    /// The L2 set, but not the DRAM bank.
    Set,
    /// The module, but neither set nor bank.
    Module,
    /// Not even the module.
    Nothing,
}

impl SharedResource {
    /// In the paper's order.
    pub const ALL: [Self; 5] = [
        Self::SetAndBank,
        Self::Bank,
        Self::Set,
        Self::Module,
        Self::Nothing,
    ];

    /// The paper's name: same or different cache set, bank and module.
    pub fn name(self) -> &'static str {
        match self {
            Self::SetAndBank => "SCSB",
            Self::Bank => "DCSB",
            Self::Set => "SCDB",
            Self::Module => "DCDB",
            Self::Nothing => "DM",
        }
    }
}

/// For each resource, entry `n - 1` is the primary's mean cycles a read with `n` threads in all.
///
/// Every thread goes round one line more than its set has ways, all in one bank, so each read
/// reaches DRAM. The primary has an SM to itself.
pub fn shared_resources(
    probe: &mut dyn Probe,
    threads: usize,
) -> Result<Vec<(SharedResource, Vec<f64>)>, BackendError> {
    let other_sms = probe.sm_count().saturating_sub(1);
    if threads == 0 || other_sms == 0 {
        return Err(BackendError::Unsupported(
            "contention needs at least one thread, and a GPU with two SMs".into(),
        ));
    }
    let modules = Modules::find(probe)?.ok_or_else(|| {
        BackendError::Unsupported(
            "timing shows no linear hash for this chip's L2 sets and DRAM banks, so lines that \
             share them cannot be chosen"
                .into(),
        )
    })?;
    let lap = modules.ways as usize + 1;
    let lines = Placement::find(probe, &modules, threads.saturating_mul(lap))?;
    let primary = Reader {
        sm: 0,
        lines: lines.of(SharedResource::SetAndBank)[..lap].to_vec(),
    };
    let curve = |resource| {
        let laps = lines.of(resource).chunks_exact(lap).skip(1);
        let secondary = |(index, lines): (usize, &[u64])| Reader {
            sm: 1 + index % other_sms,
            lines: lines.to_vec(),
        };
        let mut readers = vec![primary.clone()];
        readers.extend(laps.enumerate().map(secondary));
        let means = (1..=threads).map(|count| probe.contend(&readers[..count], LAPS));
        Ok((resource, means.collect::<Result<_, _>>()?))
    };
    SharedResource::ALL.into_iter().map(curve).collect()
}
