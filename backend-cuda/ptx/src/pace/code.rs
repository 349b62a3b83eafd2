//! The PTX that the pace pass adds.
//!
//! No lane ever waits for another: each warp-wide instruction names only the lanes that are active
//! right before it. Nor does one sleep, which would let the rest of its warp run ahead.

use super::FRACTION_BITS;
use crate::instruction::{Address, Instruction};

/// The most that a warp can save up while it is idle.
const CREDIT_SECTORS: u32 = 128;
/// About the cycles that a burst takes, so it is not put off into the last of those that it costs.
const BURST_CYCLES: u32 = 1500;
/// A wait has two parts, and neither is longer.
const MAX_CYCLES: u32 = 1 << 29;
/// 2^32 divided by the golden ratio, whose multiples spread evenly.
const GOLDEN: u32 = 0x9E37_79B9;

pub const PARAMETER: &str = "fgpu_price";

/// A meter for each warp of a block, which lanes on both sides of a branch add to. Only its
/// differences count, so it needs no first value.
pub const VARIABLES: &str = "
.shared .align 4 .b32 fgpu_meters[32];
.shared .align 4 .b32 fgpu_callee_price;
";

/// `%fgpu_paid` is the meter's reading at the last wait, and `%fgpu_due` the time that paid for it.
pub fn setup(is_kernel: bool, has_callees: bool) -> String {
    let price = match (is_kernel, has_callees) {
        (false, _) => "ld.shared.u32 %fgpu_price, [fgpu_callee_price];",
        (true, false) => "ld.param.u32 %fgpu_price, [fgpu_price];",
        // Every thread stores the same value, so none needs a barrier.
        (true, true) => {
            "ld.param.u32 %fgpu_price, [fgpu_price];
    st.shared.u32 [fgpu_callee_price], %fgpu_price;"
        }
    };
    format!(
        "
    .reg .b32 %fgpu_price, %fgpu_meter, %fgpu_paid, %fgpu_due, %fgpu_phase;
    .reg .b32 %fgpu_sectors, %fgpu_unmetered;
    {price}
    {{
    .reg .b32 %fgpu_thread, %fgpu_extent, %fgpu_index;
    mov.u32 %fgpu_thread, %tid.z;
    mov.u32 %fgpu_extent, %ntid.y;
    mov.u32 %fgpu_index, %tid.y;
    mad.lo.u32 %fgpu_thread, %fgpu_thread, %fgpu_extent, %fgpu_index;
    mov.u32 %fgpu_extent, %ntid.x;
    mov.u32 %fgpu_index, %tid.x;
    mad.lo.u32 %fgpu_thread, %fgpu_thread, %fgpu_extent, %fgpu_index;
    shr.u32 %fgpu_index, %fgpu_thread, 5;
    mov.u32 %fgpu_meter, fgpu_meters;
    mad.lo.u32 %fgpu_meter, %fgpu_index, 4, %fgpu_meter;
    mov.u32 %fgpu_phase, %smid;
    mov.u32 %fgpu_index, %warpid;
    mad.lo.u32 %fgpu_phase, %fgpu_phase, 64, %fgpu_index;
    mul.lo.u32 %fgpu_phase, %fgpu_phase, {GOLDEN};
    }}
    ld.volatile.shared.u32 %fgpu_paid, [%fgpu_meter];
    mov.u32 %fgpu_due, %clock;
"
    )
}

pub fn open_burst(first_count: &str, wait: &str) -> String {
    format!(
        "mov.u32 %fgpu_unmetered, 0;
    {first_count}{wait}"
    )
}

pub const CLOSE_BURST: &str = "
    {
    .reg .pred %fgpu_owes;
    setp.ne.u32 %fgpu_owes, %fgpu_unmetered, 0;
    @%fgpu_owes red.shared.add.u32 [%fgpu_meter], %fgpu_unmetered;
    }";

/// Counts the lanes that take part in an access and whose sector differs from the previous one's.
/// All get that in `%fgpu_sectors`, and the lowest adds it to its `%fgpu_unmetered`.
pub fn count(instruction: &Instruction, address: &Address) -> String {
    // A variable is at the same address for all lanes.
    let pointer = address.pointer.as_deref().unwrap_or("0");
    let offset = address.offset.as_deref().unwrap_or("0");
    let is_generic = address.pointer.is_some() && !instruction.has_modifier("global");
    let mut conditions = String::new();
    if is_generic {
        conditions += "\n    isspacep.global %fgpu_takes_part, %fgpu_target;";
    }
    if let Some(guard) = &instruction.guard {
        conditions += &format!("\n    and.pred %fgpu_takes_part, %fgpu_takes_part, {guard};");
    }
    if !conditions.is_empty() {
        conditions += "
    vote.sync.ballot.b32 %fgpu_previous, %fgpu_takes_part, %fgpu_lanes;
    and.b32 %fgpu_previous, %fgpu_previous, %fgpu_lower;";
    }
    format!(
        "{{
    .reg .b64 %fgpu_target;
    .reg .b32 %fgpu_lanes, %fgpu_lower, %fgpu_own, %fgpu_previous, %fgpu_other;
    .reg .pred %fgpu_takes_part, %fgpu_leads;
    add.s64 %fgpu_target, {pointer}, {offset};
    cvt.u32.u64 %fgpu_own, %fgpu_target;
    shr.u32 %fgpu_own, %fgpu_own, 5;
    mov.pred %fgpu_takes_part, 1;
    mov.u32 %fgpu_lower, %lanemask_lt;
    activemask.b32 %fgpu_lanes;
    and.b32 %fgpu_lower, %fgpu_lower, %fgpu_lanes;
    mov.b32 %fgpu_previous, %fgpu_lower;{conditions}
    setp.eq.u32 %fgpu_leads, %fgpu_previous, 0;
    bfind.u32 %fgpu_previous, %fgpu_previous;
    shfl.sync.idx.b32 %fgpu_other, %fgpu_own, %fgpu_previous, 31, %fgpu_lanes;
    setp.ne.or.u32 %fgpu_leads, %fgpu_own, %fgpu_other, %fgpu_leads;
    and.pred %fgpu_leads, %fgpu_leads, %fgpu_takes_part;
    vote.sync.ballot.b32 %fgpu_other, %fgpu_leads, %fgpu_lanes;
    popc.b32 %fgpu_sectors, %fgpu_other;
    setp.eq.u32 %fgpu_leads, %fgpu_lower, 0;
    @%fgpu_leads add.u32 %fgpu_unmetered, %fgpu_unmetered, %fgpu_sectors;
    }}
    "
    )
}

/// Waits until the meter is paid for. Before a burst of so many `accesses`, each warp then waits for
/// a fraction of its own of what the burst will cost; otherwise all warps of a wave would issue
/// theirs at once. That time counts as credit afterwards.
///
/// The last wait ended after `%fgpu_due`, so the time since then is unsigned, and a clock that
/// wraps or jumps can lengthen no wait beyond its cost.
pub fn wait(accesses: Option<usize>) -> String {
    let stagger = accesses.map_or(String::new(), |accesses| {
        format!(
            "
    mul.lo.u32 %fgpu_cycles, %fgpu_sectors, {accesses};
    {sectors_to_cycles}
    sub.s32 %fgpu_cycles, %fgpu_cycles, {BURST_CYCLES};
    max.s32 %fgpu_cycles, %fgpu_cycles, 0;
    mad.hi.u32 %fgpu_ahead, %fgpu_cycles, %fgpu_phase, %fgpu_ahead;",
            sectors_to_cycles = sectors_to_cycles()
        )
    });
    format!(
        "{{
    .reg .b64 %fgpu_product;
    .reg .b32 %fgpu_reading, %fgpu_cycles, %fgpu_now, %fgpu_idle, %fgpu_most, %fgpu_ahead;
    .reg .pred %fgpu_early;
    ld.volatile.shared.u32 %fgpu_reading, [%fgpu_meter];
    sub.u32 %fgpu_cycles, %fgpu_reading, %fgpu_paid;
    mov.u32 %fgpu_paid, %fgpu_reading;
    {sectors_to_cycles}
    mov.u32 %fgpu_now, %clock;
    sub.u32 %fgpu_idle, %fgpu_now, %fgpu_due;
    shr.u32 %fgpu_most, %fgpu_price, {FRACTION_BITS};
    mad.lo.u32 %fgpu_most, %fgpu_most, {CREDIT_SECTORS}, %fgpu_cycles;
    min.u32 %fgpu_idle, %fgpu_idle, %fgpu_most;
    sub.s32 %fgpu_ahead, %fgpu_cycles, %fgpu_idle;
    add.s32 %fgpu_due, %fgpu_now, %fgpu_ahead;{stagger}
    setp.gt.s32 %fgpu_early, %fgpu_ahead, 0;
    @!%fgpu_early bra $fgpu_on_time;
$fgpu_wait:
    .pragma \"nounroll\";
    mov.u32 %fgpu_idle, %clock;
    sub.u32 %fgpu_idle, %fgpu_idle, %fgpu_now;
    setp.lt.u32 %fgpu_early, %fgpu_idle, %fgpu_ahead;
    @%fgpu_early bra $fgpu_wait;
$fgpu_on_time:
    }}
    ",
        sectors_to_cycles = sectors_to_cycles()
    )
}

/// Turns the sectors in `%fgpu_cycles` into their cost.
fn sectors_to_cycles() -> String {
    format!(
        "mul.wide.u32 %fgpu_product, %fgpu_cycles, %fgpu_price;
    shr.u64 %fgpu_product, %fgpu_product, {FRACTION_BITS};
    min.u64 %fgpu_product, %fgpu_product, {MAX_CYCLES};
    cvt.u32.u64 %fgpu_cycles, %fgpu_product;"
    )
}
