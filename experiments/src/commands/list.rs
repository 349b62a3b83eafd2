//! `fgpu list`: the names that manifests and the command line can use.

use fgpu_core::{Mechanism, Profile, WorkloadKind, WorkloadRegistry};

use super::print;
use crate::error::{Error, Result};
use crate::manifest::{BUILT_IN, Manifest};

const NAME_WIDTH: usize = 17;

pub fn list(workloads: &WorkloadRegistry) -> Result<()> {
    print("Manifests\n")?;
    for (name, text) in BUILT_IN {
        entry(name, &Manifest::description_in(text).unwrap_or_default())?;
    }
    print("\nDevices\n")?;
    for name in Profile::BUILT_IN {
        entry(
            name,
            &Profile::built_in(name).map_err(Error::failed)?.description,
        )?;
    }
    print("\nMechanisms\n")?;
    for &mechanism in Mechanism::ALL {
        entry(mechanism.name(), about(mechanism))?;
    }
    print("\nWorkloads, with their default parameters\n")?;
    for kind in workloads.kinds() {
        entry(kind.name(), kind.about())?;
        entry("", &defaults(kind))?;
    }
    Ok(())
}

fn entry(name: &str, text: &str) -> Result<()> {
    print(format_args!("  {name:NAME_WIDTH$} {text}\n"))
}

fn about(mechanism: Mechanism) -> &'static str {
    match mechanism {
        Mechanism::TimeSlice => "No MPS: the whole GPU, in turns",
        Mechanism::Mps => "MPS with no limits",
        Mechanism::MpsQos => "MPS with an active thread percentage",
        Mechanism::Sm => "Disjoint SMs",
        Mechanism::SmColor => "Disjoint SMs and disjoint memory colors",
    }
}

fn defaults(kind: &WorkloadKind) -> String {
    let params = kind.defaults().iter();
    let params: Vec<String> = params
        .map(|(name, value)| format!("{name} = {value}"))
        .collect();
    params.join(", ")
}
