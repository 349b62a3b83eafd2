//! From findings to the text of a profile in which every value says where it comes from.

use fgpu_core::{Bytes, Cycles, PAGE, Profile};
use fgpu_sim::Simulator;

use super::bandwidths::{Bandwidths, Meter};
use super::findings::{Findings, hex};
use super::hashes;
use crate::error::{Error, Result};

/// Reads that stay further below the peak are bound by something other than DRAM.
const MOST_PEAK_TO_READS: f64 = 1.25;

pub fn text(findings: &Findings, bandwidths: &Bandwidths, meter: &Meter<'_>) -> Result<String> {
    let model = nearest_built_in(findings)?;
    let mut profile = model.clone();
    set_layout(&mut profile, findings);
    set_latencies(&mut profile, findings);
    set_rates(&mut profile, bandwidths);
    let impossible =
        |fault| Error::failed(format!("no profile can describe what was found: {fault}"));
    profile.validate().map_err(impossible)?;

    // A profile holds DRAM's peak, which no workload reaches on a card or in the simulator.
    let reached = meter.dram(&Simulator::new(profile.clone()))?;
    let peak_to_reads = (bandwidths.dram / reached).clamp(1.0, MOST_PEAK_TO_READS);
    profile.dram.gb_per_s = (bandwidths.dram * peak_to_reads).round();

    let source = |key: &str| {
        let assumed = || format!("assumed: as on the {}", model.name);
        source_of(key, findings, bandwidths).unwrap_or_else(assumed)
    };
    let text = render(&profile, source)?;
    Profile::parse(&text).map_err(impossible)?;
    Ok(text)
}

/// The one with as many sides that is nearest in compute capability, and then in SMs.
fn nearest_built_in(findings: &Findings) -> Result<Profile> {
    let version = |[major, minor]: [u8; 2]| 10 * u32::from(major) + u32::from(minor);
    let distance = |profile: &Profile| {
        (
            profile.gpcs.len().abs_diff(findings.gpcs().len()),
            version(profile.compute_capability)
                .abs_diff(version(findings.facts.compute_capability)),
            profile
                .layout()
                .sm_count()
                .abs_diff(findings.survey.sm_sides.len()),
        )
    };
    let profiles = Profile::BUILT_IN
        .iter()
        .flat_map(|name| Profile::built_in(name));
    (profiles.min_by_key(distance)).ok_or_else(|| Error::failed("there is no built-in profile"))
}

fn set_layout(profile: &mut Profile, findings: &Findings) {
    let Findings { facts, survey, .. } = findings;
    profile.name.clone_from(&findings.name);
    profile.description.clone_from(&facts.product);
    profile.compute_capability = facts.compute_capability;
    profile.clock_mhz = facts.clock_mhz;
    profile.memory = Bytes(facts.memory.0 / PAGE.0 * PAGE.0);
    // A side whose GPCs are unknown may have more SMs than a profile allows one GPC.
    let pieces = |sms: usize| {
        (0..sms)
            .step_by(128)
            .map(move |start| (sms - start).min(128) as u8)
    };
    let side = |gpcs: Vec<usize>| gpcs.into_iter().flat_map(pieces).collect();
    profile.gpcs = findings.gpcs().into_iter().map(side).collect();
    profile.sm_grain = findings.sm_grain;
    profile.color_sides = survey.color_sides();
    if let Some(modules) = &survey.modules {
        profile.l2.ways = modules.ways;
    }
    hashes::complete(profile, survey, facts.l2_size);
}

fn set_latencies(profile: &mut Profile, findings: &Findings) {
    let found = findings.survey.latencies;
    let Profile {
        l1,
        l2,
        dram,
        crossbar,
        ..
    } = profile;
    l2.latency = found.l2;
    l1.latency = l1.latency.min(found.l2 - Cycles(1));
    // A flush leaves another row open, and a profile holds the latency of an open row.
    let reopening =
        (dram.timing_ns.rp + dram.timing_ns.rcd) * f64::from(findings.facts.clock_mhz) / 1e3;
    dram.latency = (found.dram - Cycles(reopening.round() as u64)).max(found.l2 + Cycles(1));
    crossbar.spread = crossbar.spread.map(|spread| spread.min(found.l2));
    if let Some((link, latency)) = crossbar.link.as_mut().zip(found.link) {
        link.latency = latency;
    }
}

fn set_rates(profile: &mut Profile, bandwidths: &Bandwidths) {
    let ghz = f64::from(profile.clock_mhz) / 1e3;
    let per_cycle = |gb_per_s: f64, among: usize| (gb_per_s / ghz / among as f64).ceil();
    let slices = profile.dram.channels() << profile.l2.slice_masks.masks().len();
    let sms = profile.layout().sms_of(0).len();
    profile.dram.gb_per_s = bandwidths.dram.round();
    let served = per_cycle(bandwidths.l2 * profile.gpcs.len() as f64, slices);
    // The ports of the GPCs may be the limit, and then the slices can do more than was seen.
    let (l2, has_ports) = (&mut profile.l2, profile.crossbar.port.is_some());
    l2.bytes_per_cycle = served.max(if has_ports { l2.bytes_per_cycle } else { 0.0 });
    let crossbar = &mut profile.crossbar;
    crossbar.bytes_per_cycle = crossbar.bytes_per_cycle.max(per_cycle(bandwidths.l2, sms));
    if let Some((link, across)) = crossbar.link.as_mut().zip(bandwidths.dram_across_sides) {
        // Half of uncolored memory lies on the other side.
        link.bytes_per_cycle = per_cycle(across, 2);
    }
}

/// The comment on a dotted key, unless its value is the built-in profile's.
fn source_of(key: &str, findings: &Findings, bandwidths: &Bandwidths) -> Option<String> {
    let (origin, has_modules) = (findings.origin(), findings.survey.modules.is_some());
    let in_page = format!("{origin}: bits up to 20; the higher bits are assumed");
    let l2_size = findings.facts.l2_size;
    Some(match key {
        "name" | "description" | "compute_capability" | "clock_mhz" | "memory" | "sm_grain" => {
            format!("{origin}: as the device reports it")
        }
        "gpcs" if has_modules => format!("{origin}: the number of SMs; their GPCs are assumed"),
        "gpcs" | "color_sides" | "l2.latency" | "crossbar.link.latency" => origin.into(),
        "l2.ways" if has_modules => origin.into(),
        "color_masks" => in_page,
        "dram.module_masks" | "dram.bank_masks" | "l2.set_masks" if has_modules => in_page,
        "l2.slice_masks" if has_modules => {
            format!("{in_page}, and so is which set masks pick a slice")
        }
        "dram.module_masks" => "assumed: a module is a color".into(),
        "dram.bank_masks" => "assumed".into(),
        "l2.slice_masks" | "l2.set_masks" | "dram.channels_per_module" => {
            format!("assumed: so that the L2 is near the reported {l2_size}")
        }
        "dram.row_size" => "assumed: a size that the masks allow".into(),
        "l1.latency" | "crossbar.spread" => "assumed: within the L2's latency".into(),
        "crossbar.bytes_per_cycle" => "assumed: enough for the reads from the L2".into(),
        "dram.latency" => format!(
            "{origin}: a miss takes {} cycles, less the assumed rp and rcd",
            findings.survey.latencies.dram.0
        ),
        "dram.gb_per_s" => format!(
            "{origin}: reads reach {:.0} GB/s; the peak is fitted to that",
            bandwidths.dram
        ),
        "l2.bytes_per_cycle" => format!(
            "{origin}: enough for a side's slices to serve reads at {:.0} GB/s",
            bandwidths.l2
        ),
        "crossbar.link.bytes_per_cycle" => format!(
            "{origin}: one side's SMs read uncolored memory at {:.0} GB/s",
            bandwidths.dram_across_sides?
        ),
        _ => return None,
    })
}

/// The profile's TOML, with masks in hex, sizes in units, and a comment after each value.
fn render(profile: &Profile, source: impl Fn(&str) -> String) -> Result<String> {
    let Profile {
        sm, l1, l2, dram, ..
    } = profile;
    let readable = [
        ("color_masks", hex(&profile.color_masks)),
        ("l2.slice_masks", hex(&l2.slice_masks)),
        ("l2.set_masks", hex(&l2.set_masks)),
        ("dram.module_masks", hex(&dram.module_masks)),
        ("dram.bank_masks", hex(&dram.bank_masks)),
        ("memory", size(profile.memory)),
        ("sm.shared_memory", size(sm.shared_memory)),
        ("l1.size", size(l1.size)),
        ("dram.row_size", size(dram.row_size)),
    ];
    let mut text = String::from(
        "# Written by `fgpu probe`. Each value says where it comes from; see docs/profiles.md.\n",
    );
    let mut table = String::new();
    for line in toml::to_string(profile).map_err(Error::failed)?.lines() {
        if let Some(name) = line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            table = format!("{name}.");
        }
        text += &match line.split_once(" = ") {
            None | Some(("format", _)) => format!("{line}\n"),
            Some((name, plain)) => {
                let key = format!("{table}{name}");
                let better = readable.iter().find(|(known, _)| *known == key);
                let value = better.map_or(plain, |(_, value)| value);
                format!("{name} = {value} # {}\n", source(&key))
            }
        };
    }
    Ok(text)
}

/// In the largest unit that loses nothing.
fn size(bytes: Bytes) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units
        .into_iter()
        .find(|(shift, _)| bytes.0 > 0 && bytes.0.is_multiple_of(1 << shift))
    {
        Some((shift, unit)) => format!("\"{} {unit}\"", bytes.0 >> shift),
        None => bytes.0.to_string(),
    }
}
