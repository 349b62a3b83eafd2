//! From findings to a profile. What timing cannot tell comes from the nearest built-in one.

use fgpu_core::{Bytes, Cycles, PAGE, Profile};
use fgpu_sim::{Level, Simulator};

use super::bandwidths::{Bandwidths, Meter};
use super::findings::Findings;
use super::{hashes, sources};
use crate::error::{Error, Result};
use crate::profile::render;

const HEADING: &str = "# Written by `fgpu probe`. Each value says where it comes from; see docs/reference/profiles.md.";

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
    let reached = meter.dram(&Simulator::new(profile.clone(), Level::Engine))?;
    let peak_to_reads = (bandwidths.dram / reached).clamp(1.0, MOST_PEAK_TO_READS);
    profile.dram.gb_per_s = (bandwidths.dram * peak_to_reads).round();

    let source = |key: &str| {
        let assumed = || format!("assumed: as on the {}", model.name);
        Some(sources::of(key, findings, bandwidths).unwrap_or_else(assumed))
    };
    let text = format!("{HEADING}\n{}", render(&profile, &source)?);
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
    profile.hypothetical_colors = facts.hypothetical_colors;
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
    let slices = profile.slice_count();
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
