//! Refuses profiles of chips that cannot exist, or that would take all memory or time to simulate.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::{FORMAT, L1Profile, Profile};
use crate::{Bytes, CHUNK, Cycles, LINE_BYTES, LayoutError, Nanos, PAGE, SECTOR_BYTES, XorHash};

const MEMORY: RangeInclusive<Bytes> = Bytes::mib(64)..=Bytes::gib(256);
const LATENCY: RangeInclusive<u64> = 1..=100_000;
const INSTRUCTION_RATE: RangeInclusive<f64> = 0.001..=64.0;
const BYTE_RATE: RangeInclusive<f64> = 1.0..=65_536.0;
const QUEUE: RangeInclusive<u32> = 2..=4096;
const WAYS: RangeInclusive<u32> = 1..=128;
const MAX_L2: Bytes = Bytes::gib(1);

/// What is wrong with the value of one key.
#[derive(Debug, thiserror::Error)]
#[error("`{key}`: {reason}")]
pub(super) struct Fault {
    pub key: &'static str,
    reason: String,
}

type Checked = Result<(), Fault>;

pub(super) fn format(format: u32) -> Checked {
    let reason = format!("this release reads profiles of format {FORMAT}, not {format}");
    require("format", format == FORMAT, reason)
}

pub(super) fn all(profile: &Profile) -> Checked {
    format(profile.format)?;
    chip(profile)?;
    host(profile)?;
    sm(profile)?;
    queues_and_rates(profile)?;
    latencies(profile)?;
    tlb(profile)?;
    hashes(profile)
}

fn chip(profile: &Profile) -> Checked {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let name = &profile.name;
    require(
        "name",
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.len() <= 64
            && name.chars().all(is_plain),
        "must be a letter or digit, then at most 63 letters, digits, `-`, `_` or `.`",
    )?;
    require(
        "description",
        !profile.description.contains(char::is_control),
        "must be one line of text",
    )?;
    within("clock_mhz", profile.clock_mhz, 100..=10_000)?;
    within("memory", profile.memory, MEMORY)?;
    require(
        "memory",
        profile.memory.0.is_multiple_of(PAGE.0),
        format_args!("must be a whole number of pages of {PAGE}"),
    )?;
    let is_side = |gpcs: &Vec<u8>| (1..=64).contains(&gpcs.len()) && !gpcs.contains(&0);
    require(
        "gpcs",
        (1..=2).contains(&profile.gpcs.len()) && profile.gpcs.iter().all(is_side),
        "must list one or two sides, each with 1 to 64 GPCs that have SMs",
    )?;
    require(
        "gpcs",
        profile.crossbar.link.is_some() == (profile.gpcs.len() == 2),
        "a chip has a `crossbar.link` if, and only if, it has two sides",
    )?;
    profile.layout().validate().map_err(|error| Fault {
        key: match error {
            LayoutError::SmCount(_) | LayoutError::Gpcs => "gpcs",
            LayoutError::Grain(_) => "sm_grain",
            LayoutError::ColorSides { .. } | LayoutError::EmptySide(_) => "color_sides",
            _ => "color_masks",
        },
        reason: error.to_string(),
    })
}

fn host(Profile { host, .. }: &Profile) -> Checked {
    let longest = Nanos::millis(100);
    for (key, time, shortest) in [
        ("host.launch_ns", host.launch_ns, 100),
        ("host.kernel_gap_ns", host.kernel_gap_ns, 100),
        ("host.completion_ns", host.completion_ns, 0),
        ("host.persistent_ns", host.persistent_ns, 0),
        ("host.time_slice_ns", host.time_slice_ns, 10_000),
        ("host.context_switch_ns", host.context_switch_ns, 0),
    ] {
        within(key, time, Nanos(shortest)..=longest)?;
    }
    for (key, time) in [
        ("host.move_ns", host.move_ns),
        ("host.first_move_ns", host.first_move_ns),
        ("host.reload_ns", host.reload_ns),
        ("host.handover_ns", host.handover_ns),
        ("host.restart_ns", host.restart_ns),
    ] {
        within(key, time, Nanos(0)..=Nanos::millis(600_000))?;
    }
    within("host.launch_reads", host.launch_reads, 0..=256)?;
    within("host.kernel_reads", host.kernel_reads, 0..=256)
}

fn tlb(profile: &Profile) -> Checked {
    let Some(tlb) = &profile.tlb else {
        return Ok(());
    };
    power_of_two("tlb.entries", tlb.entries.into(), 1..=1 << 16)?;
    within("tlb.latency", tlb.latency.0, 0..=u16::MAX.into())?;
    power_of_two(
        "tlb.colored_page_size",
        tlb.colored_page_size.0,
        CHUNK.0..=PAGE.0,
    )
}

fn sm(Profile { sm, l1, .. }: &Profile) -> Checked {
    within("sm.warps", sm.warps, 8..=256)?;
    within("sm.blocks", sm.blocks, 1..=256)?;
    within("sm.registers", sm.registers, 8192..=1 << 20)?;
    within(
        "sm.shared_memory",
        sm.shared_memory,
        Bytes(0)..=Bytes::mib(4),
    )?;
    for (key, rate) in [
        ("sm.issue_rate", Some(sm.issue_rate)),
        ("sm.alu_rate", Some(sm.alu_rate)),
        ("sm.double_rate", Some(sm.double_rate)),
        ("sm.shared_rate", Some(sm.shared_rate)),
        ("sm.tensor_rate", sm.tensor_rate),
    ] {
        rate.map_or(Ok(()), |rate| within(key, rate, INSTRUCTION_RATE))?;
    }
    within("l1.size", l1.size, Bytes(0)..=Bytes::mib(1))?;
    require(
        "l1.size",
        l1.size
            .0
            .is_multiple_of(L1Profile::WAYS as u64 * LINE_BYTES),
        format_args!(
            "must be a whole number of sets of {} lines",
            L1Profile::WAYS
        ),
    )
}

fn queues_and_rates(profile: &Profile) -> Checked {
    let Profile {
        crossbar, l2, dram, ..
    } = profile;
    within("l1.requests", profile.l1.requests, QUEUE)?;
    within("crossbar.queue", crossbar.queue, QUEUE)?;
    within("l2.mshrs", l2.mshrs, QUEUE)?;
    within("l2.ways", l2.ways, WAYS)?;
    within("dram.queue", dram.queue, QUEUE)?;
    within(
        "crossbar.bytes_per_cycle",
        crossbar.bytes_per_cycle,
        BYTE_RATE,
    )?;
    if let Some(link) = &crossbar.link {
        within(
            "crossbar.link.bytes_per_cycle",
            link.bytes_per_cycle,
            BYTE_RATE,
        )?;
        within("crossbar.link.latency", link.latency.0, LATENCY)?;
        within("crossbar.link.requests", link.requests, QUEUE)?;
        let reason = "must be at least 2, so that a set has room for a copy of a far line";
        require("l2.ways", l2.ways >= 2, reason)?;
    }
    if let Some(port) = &crossbar.port {
        within("crossbar.port.sms", port.sms, 1..=u8::MAX)?;
        within(
            "crossbar.port.bytes_per_cycle",
            port.bytes_per_cycle,
            BYTE_RATE,
        )?;
        within(
            "crossbar.port.store_bytes_per_cycle",
            port.store_bytes_per_cycle,
            BYTE_RATE,
        )?;
        within("crossbar.port.queue", port.queue, QUEUE)?;
        within("crossbar.port.reply_backlog", port.reply_backlog.0, LATENCY)?;
    }
    if let Some(queue) = dram.bank_queue {
        within("dram.bank_queue", queue, QUEUE)?;
    }
    power_of_two("l2.fetch_size", l2.fetch_size.0, SECTOR_BYTES..=LINE_BYTES)?;
    within(
        "crossbar.store_bytes_per_cycle",
        crossbar.store_bytes_per_cycle,
        BYTE_RATE,
    )?;
    within(
        "l2.store_bytes_per_cycle",
        l2.store_bytes_per_cycle,
        BYTE_RATE,
    )?;
    within("l2.bytes_per_cycle", l2.bytes_per_cycle, BYTE_RATE)?;
    within("dram.gb_per_s", dram.gb_per_s, 10.0..=100_000.0)
}

fn latencies(profile: &Profile) -> Checked {
    let Profile {
        sm, l1, l2, dram, ..
    } = profile;
    within("sm.instruction_latency", sm.instruction_latency.0, 1..=100)?;
    within("sm.shared_latency", sm.shared_latency.0, 1..=1000)?;
    within("sm.block_latency", sm.block_latency.0, LATENCY)?;
    let mut nearer = Cycles(0);
    for (key, latency) in [
        ("l1.latency", l1.latency),
        ("l2.latency", l2.latency),
        ("dram.latency", dram.latency),
    ] {
        within(key, latency.0, LATENCY)?;
        let reason = "counts from the SM, so it must exceed that of the cache before it";
        require(key, latency > nearer, reason)?;
        nearer = latency;
    }
    if let Some(spread) = profile.crossbar.spread {
        within("crossbar.spread", spread.0, 0..=l2.latency.0)?;
    }
    let timing = &dram.timing_ns;
    for (key, time) in [
        ("dram.timing_ns.rcd", timing.rcd),
        ("dram.timing_ns.rp", timing.rp),
        ("dram.timing_ns.ras", timing.ras),
        ("dram.timing_ns.wr", timing.wr),
        ("dram.timing_ns.rrd", timing.rrd),
        ("dram.timing_ns.faw", timing.faw),
        ("dram.timing_ns.rtw", timing.rtw),
        ("dram.timing_ns.wtr", timing.wtr),
    ] {
        within(key, time, 0.0..=1000.0)?;
    }
    if let Some(refresh) = &dram.refresh_ns {
        within("dram.refresh_ns.interval", refresh.interval, 100.0..=1e6)?;
        within(
            "dram.refresh_ns.duration",
            refresh.duration,
            0.0..=refresh.interval / 2.0,
        )?;
    }
    Ok(())
}

fn hashes(profile: &Profile) -> Checked {
    let Profile { l2, dram, .. } = profile;
    let addresses = profile.memory.0.next_power_of_two() - 1;
    for (key, hash, most) in [
        ("dram.module_masks", &dram.module_masks, 7),
        ("dram.bank_masks", &dram.bank_masks, 6),
        ("l2.slice_masks", &l2.slice_masks, 3),
        ("l2.set_masks", &l2.set_masks, 12),
    ] {
        let count = hash.masks().len();
        let reason = format_args!("must have at most {most} masks, not {count}");
        require(key, count <= most, reason)?;
        let keeps_lines_whole = hash.masks().iter().all(|mask| mask % LINE_BYTES == 0);
        let reason = "a mask has a bit below 7, so it would split a line";
        require(key, keeps_lines_whole, reason)?;
    }
    within("dram.channels_per_module", dram.channels_per_module, 1..=16)?;
    power_of_two(
        "dram.row_size",
        dram.row_size.0,
        LINE_BYTES..=Bytes::kib(16).0,
    )?;

    let modules = &dram.module_masks;
    let reason = "a mask is empty or the XOR of others, within the memory's address bits";
    for (key, hashes) in [
        ("dram.module_masks", &[modules][..]),
        ("l2.slice_masks", &[modules, &l2.slice_masks]),
        ("l2.set_masks", &[modules, &l2.slice_masks, &l2.set_masks]),
    ] {
        require(key, are_independent(hashes, addresses), reason)?;
    }
    let below_row = (1 << dram.row_shift()) - 1;
    require(
        "dram.bank_masks",
        are_independent(&[modules, &dram.bank_masks], below_row),
        format_args!(
            "with the module masks, these must be independent below bit {}, where rows are numbered",
            dram.row_shift()
        ),
    )?;
    require(
        "color_masks",
        modules.determines(&profile.color_masks),
        "each must be an XOR of `dram.module_masks`, or two colors would share a channel",
    )?;

    let size = profile.l2_size();
    let reason = format_args!("the L2 would hold {size}, and the limit is {MAX_L2}");
    require("l2.set_masks", size <= MAX_L2, reason)
}

/// Whether the masks of all `hashes` are independent when only `bits` of an address vary.
fn are_independent(hashes: &[&XorHash], bits: u64) -> bool {
    let masks = hashes.iter().flat_map(|hash| hash.masks());
    XorHash::new(masks.map(|mask| mask & bits).collect::<Vec<_>>()).is_independent()
}

fn within<T: PartialOrd + Display>(
    key: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Checked {
    let (least, most) = (range.start(), range.end());
    let reason = format_args!("must be from {least} to {most}, not {value}");
    require(key, range.contains(&value), reason)
}

fn power_of_two(key: &'static str, value: u64, range: RangeInclusive<u64>) -> Checked {
    within(key, value, range)?;
    require(key, value.is_power_of_two(), "must be a power of two")
}

fn require(key: &'static str, holds: bool, reason: impl Display) -> Checked {
    if holds {
        return Ok(());
    }
    Err(Fault {
        key,
        reason: reason.to_string(),
    })
}
