//! The text of a probed profile, in which every value says where it comes from.

use fgpu_core::{Bytes, Profile, XorHash};
use toml_edit::{DocumentMut, Item, Table, Value};

use super::bandwidths::Bandwidths;
use super::findings::{Findings, hex};
use crate::error::{Error, Result};

const HEADING: &str =
    "# Written by `fgpu probe`. Each value says where it comes from; see docs/profiles.md.";

/// The comment on a dotted key, unless its value is the built-in profile's.
pub fn of(key: &str, findings: &Findings, bandwidths: &Bandwidths) -> Option<String> {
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
pub fn render(profile: &Profile, source: &dyn Fn(&str) -> String) -> Result<String> {
    let plain = toml::to_string(profile).map_err(Error::failed)?;
    let mut document: DocumentMut = plain.parse().map_err(Error::failed)?;
    annotate(&mut document, "", source);
    Ok(format!("{HEADING}\n{document}"))
}

fn annotate(table: &mut Table, prefix: &str, source: &dyn Fn(&str) -> String) {
    for (name, item) in table.iter_mut().filter(|(name, _)| name.get() != "format") {
        let key = format!("{prefix}{}", name.get());
        match item {
            Item::Table(inner) => annotate(inner, &format!("{key}."), source),
            Item::Value(value) => {
                let shown = readable(&key, value).unwrap_or_else(|| value.clone());
                *value = shown.decorated(" ", format!(" # {}", source(&key)));
            }
            _ => {}
        }
    }
}

fn readable(key: &str, value: &Value) -> Option<Value> {
    let whole = |value: &Value| value.as_integer().map(i64::unsigned_abs);
    if key.ends_with("masks") {
        let masks: Option<Vec<u64>> = value.as_array()?.iter().map(whole).collect();
        hex(&XorHash::new(masks?)).parse().ok()
    } else if key.ends_with("memory") || key.ends_with("size") {
        with_unit(Bytes(whole(value)?)).map(Value::from)
    } else {
        None
    }
}

/// In the largest unit that loses nothing.
fn with_unit(Bytes(bytes): Bytes) -> Option<String> {
    let mut units = [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter();
    let (shift, unit) = units.find(|(shift, _)| bytes > 0 && bytes.is_multiple_of(1 << shift))?;
    Some(format!("{} {unit}", bytes >> shift))
}
