//! The record pass from end to end: kernels are instrumented, run on a model of a warp, and their
//! logs are read.

use fgpu_core::{Bytes, Dim3, Op, Program, Role, Unit};
use fgpu_ptx::{Error, Legend, Log, Module};
use proptest::prelude::*;

use crate::machine::{self, FIRST_GLOBAL, Memory};
use crate::{FORMS, seeded};

const LOG: u64 = 1 << 46;
const BUFFER: Bytes = Bytes::kib(64);
const REGISTERS: u32 = 16;

/// `%a` and `%b` point to each lane's word of two buffers, and `%low` is true in 8 lanes. The first
/// line of `body` is line 2.
fn instrument(body: &str, log: Log) -> Result<(String, Legend), Error> {
    let mut module = Module::parse(&format!(
        ".address_size 64 .global .u32 variable; \
         .entry k() {{ .reg .b64 %a, %b, %c; .reg .b32 %s; mov.u32 %t, %tid.x; \
         mad.wide.u32 %a, %t, 4, {FIRST_GLOBAL}; add.s64 %b, %a, {FIRST_GLOBAL}; \
         setp.lt.u32 %low, %t, 8;\n{body}\n}}"
    ))?;
    let legend = module.record(log, 1024)?;
    Ok((module.to_string(), legend))
}

fn entries(memory: &Memory, log: Log) -> Vec<u64> {
    let words = memory.range(log.entries()..).map(|(_, &word)| word);
    words.collect()
}

fn read(legend: &Legend, entries: &[u64], warps: u32) -> Result<Vec<Vec<Op>>, Error> {
    let mut program = Program::new("");
    let buffers = [2, 1].map(|place| {
        let start = place * FIRST_GLOBAL;
        (
            program.buffer("", Role::Input, BUFFER),
            start..start + BUFFER.0,
        )
    });
    let mut log = legend.read(entries, warps, REGISTERS, &buffers)?;
    (0..warps).map(|warp| Ok(log.ops(warp)?.to_vec())).collect()
}

fn record(
    body: &str,
    grid: impl Into<Dim3>,
    block: impl Into<Dim3>,
) -> Result<Vec<Vec<Op>>, Error> {
    let (grid, block, log) = (grid.into(), block.into(), Log::new(LOG, Bytes::mib(1)));
    let (ptx, legend) = instrument(body, log)?;
    let memory = machine::launch(&ptx, grid, block);
    let entries = entries(&memory, log);
    assert_eq!(memory[&log.counter()], entries.len() as u64);
    let warps = grid.count() * block.count().div_ceil(32);
    read(&legend, &entries, warps as u32)
}

/// All but the computation. `La1:3` loads sectors 0 and 1 of line 1 of `%a`, and `G` skips the L1.
fn outline(ops: &[Op]) -> String {
    let word = |op: &Op| {
        let (letter, access) = match *op {
            Op::Load(access) if access.skips_l1 => ('G', access),
            Op::Load(access) => ('L', access),
            Op::Store(access) => ('S', access),
            Op::Wait(0) => return Some("wait".to_owned()),
            Op::Wait(in_flight) => return Some(format!("wait for all but {in_flight}")),
            Op::Barrier => return Some("barrier".to_owned()),
            Op::Compute(..) | Op::AsyncTensor(_) => return None,
        };
        let buffer = ['b', 'a'][access.buffer.index()];
        Some(format!(
            "{letter}{buffer}{}:{:x}",
            access.line, access.sectors
        ))
    };
    ops.iter().filter_map(word).collect::<Vec<_>>().join(" ")
}

fn one_warp(body: &str) -> String {
    outline(&record(body, 1, 32).unwrap()[0])
}

/// The instructions of `body` for each unit.
fn counts(body: &str) -> [u32; 4] {
    let totals = |body| {
        let ops = record(body, 1, 32).unwrap().remove(0);
        [Unit::Alu, Unit::Double, Unit::Shared, Unit::Tensor].map(|unit| {
            let count = |op: &Op| match *op {
                Op::Compute(of, count) if of == unit => count,
                _ => 0,
            };
            ops.iter().map(count).sum::<u32>()
        })
    };
    let (all, preamble) = (totals(body), totals(""));
    std::array::from_fn(|unit| all[unit] - preamble[unit])
}

#[test]
fn lanes_coalesce_into_the_sectors_of_lines() {
    assert_eq!(one_warp("st.global.u32 [%a+64], 0;"), "Sa0:c Sa1:3");
    let alternating = "and.b32 %r, %t, 1; mad.wide.u32 %c, %r, 4294967296, 4294967328;";
    assert_eq!(
        one_warp(&format!("{alternating} st.global.u8 [%c], 0;")),
        "Sa0:2 Sb0:2"
    );
}

#[test]
fn only_lanes_that_take_part_count() {
    assert_eq!(one_warp("@%low st.global.u32 [%a], 0;"), "Sa0:1");
    assert_eq!(one_warp("@!%low st.global.u32 [%a], 0;"), "Sa0:e");
    assert_eq!(one_warp("@%low ret; @%low st.global.u32 [%a], 0;"), "");
    assert_eq!(
        one_warp("selp.b64 %c, %a, 64, %low; st.u32 [%c], 0; mov.u64 %c, 64; st.u32 [%c], 0;"),
        "Sa0:1"
    );
}

#[test]
fn both_sides_of_a_branch_and_every_round_of_a_loop_are_there() {
    let body = "@%low bra left; st.global.u32 [%a], 0; bra join;
        left: st.global.u32 [%b], 0;
        join: shr.u32 %i, %t, 3;
        again: st.global.u32 [%a+128], 0; add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 3; @%p bra again;";
    assert_eq!(one_warp(body), "Sa0:e Sb0:1 Sa1:f Sa1:3 Sa1:1");
}

#[test]
fn warps_are_numbered_through_three_dimensions_and_the_last_may_be_partial() {
    let body = "mad.lo.u32 %r, %ctaid.z, 3, %ctaid.y; mad.lo.u32 %r, %r, 2, %ctaid.x;
        mad.lo.u32 %s, %tid.z, 2, %tid.y; mad.lo.u32 %s, %s, 10, %tid.x;
        mad.lo.u32 %r, %r, 64, %s; mad.wide.u32 %c, %r, 4, 4294967296; st.global.u32 [%c], 0;";
    let warps = record(body, (2, 3, 2), (10, 2, 2)).unwrap();
    let expected = (0..24).map(|warp| format!("Sa{warp}:{}", ["f", "1"][warp % 2]));
    assert!(warps.iter().map(|ops| outline(ops)).eq(expected));
}

#[test]
fn independent_loads_share_a_wait_and_dependent_ones_do_not() {
    let twice = |load: &str, between: &str| {
        one_warp(&format!(
            "{load} %x, [%a]; add.f32 %y, %x, %x; {between} {load} %z, [%b]; add.f32 %y, %y, %z;"
        ))
    };
    let store = "st.global.f32 [%a+128], %y;";
    for between in ["", "$L__tmp0:"] {
        assert_eq!(twice("ld.global.f32", between), "La0:f Lb0:f wait");
    }
    assert_eq!(twice("ld.global.f32", store), "La0:f wait Sa1:f Lb0:f wait");
    assert_eq!(twice("ld.global.nc.f32", store), "La0:f Lb0:f wait Sa1:f");
    for between in [
        "@%low add.s64 %b, %b, 0; add.f32 %b, %b, %y;",
        "bra next; next:",
        "membar.gl;",
    ] {
        assert_eq!(twice("ld.global.f32", between), "La0:f wait Lb0:f wait");
    }
}

#[test]
fn a_load_stays_in_flight_until_its_value_or_a_copy_of_it_is_used() {
    let body = "ld.global.f32 %x, [%a]; mov.f32 %y, %x; bar.sync 0;
        next: st.global.f32 [%b], 0; last: st.global.f32 [%b+128], %y;";
    assert_eq!(one_warp(body), "La0:f barrier Sb0:f wait Sb1:f");
}

#[test]
fn loads_in_flight_fit_in_the_kernels_registers() {
    let load =
        |k| format!("@%low ld.global.v4.f32 {{%x{k}, _, _, _}}, [%a]; add.f32 %y, %y, %x{k};");
    let body: String = (0..5).map(load).collect();
    assert_eq!(one_warp(&body), "La0:1 La0:1 La0:1 La0:1 wait La0:1 wait");
}

#[test]
fn each_kind_of_access_has_its_operation() {
    for (access, expected) in [
        ("ld.global.cg.f32 %x, [%a];", "Ga0:f wait"),
        ("ld.volatile.f32 %x, [%a];", "Ga0:f wait"),
        ("ld.global.f32 %unused, [%a];", ""),
        ("atom.global.add.f32 %x, [%a], 1;", "Ga0:f wait"),
        ("atom.global.add.f32 %unused, [%a], 1;", "Sa0:f"),
        ("red.global.add.f32 [%a], 1;", "Sa0:f"),
        ("prefetch.global.L2 [%a];", ""),
    ] {
        let body = format!("{access} add.f32 %y, %x, %x;");
        assert_eq!(one_warp(&body), expected, "{access}");
    }
}

#[test]
fn asynchronous_copies_are_masked_and_awaited_by_group() {
    let masked = "selp.b32 %size, 4, 0, %low; cp.async.ca.shared.global [%t], [%a], 4, %size;
        cp.async.ca.shared.global [%t], [%b], 4, %low;
        cp.async.ca.shared.global.L2::cache_hint [%t], [%a], 4, %c; cp.async.wait_all;";
    assert_eq!(one_warp(masked), "La0:1 Lb0:e La0:f wait");
    let stage = "cp.async.cg.shared.global [%t], [%a], 16; cp.async.commit_group;
        cp.async.wait_group 1;";
    assert_eq!(
        one_warp(&stage.repeat(3)),
        "Ga0:f Ga0:f wait for all but 1 Ga0:f wait for all but 1"
    );
}

#[test]
fn a_wait_leaves_the_youngest_groups_in_flight_and_all_that_was_issued_since() {
    let (one, two) = (
        "cp.async.cg.shared.global [%t], [%a], 16;",
        "cp.async.cg.shared.global [%t], [%b+64], 16;",
    );
    let commit = "cp.async.commit_group;";
    for (groups, wait) in [
        (0, " wait for all but 1"),
        (1, " wait for all but 1"),
        (2, " wait for all but 3"),
        (3, ""),
    ] {
        // The youngest group is empty, and the last copy is in none.
        let body =
            format!("{one} {commit} {two} {commit} {commit} {one} cp.async.wait_group {groups};");
        assert_eq!(one_warp(&body), format!("Ga0:f Gb0:c Gb1:3 Ga0:f{wait}"));
    }
    let value = format!("ld.global.f32 %x, [%a]; {two} add.f32 %y, %x, %x; cp.async.wait_all;");
    assert_eq!(
        one_warp(&value),
        "La0:f Gb0:c Gb1:3 wait for all but 2 wait"
    );
}

#[test]
fn products_are_asynchronous_only_if_a_wait_leaves_them_in_flight() {
    let products = |body: String| {
        let is_tensor = |op: &Op| matches!(op, Op::AsyncTensor(_) | Op::Compute(Unit::Tensor, _));
        Vec::from_iter(
            record(&body, 1, 32)
                .unwrap()
                .remove(0)
                .into_iter()
                .filter(is_tensor),
        )
    };
    let group = "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%d}, %a, %b, 1, 1, 1, 0, 0;
        wgmma.commit_group.sync.aligned;";
    let wait = "wgmma.wait_group.sync.aligned";
    assert_eq!(
        products(format!("{group} {wait} 0;")),
        [Op::Compute(Unit::Tensor, 4)]
    );
    assert_eq!(
        products(format!(
            "{group} {wait} 1; {group} {group} {wait} 1; {wait} 0; {wait} 0;"
        )),
        [
            Op::AsyncTensor(4),
            Op::AsyncTensor(8),
            Op::Compute(Unit::Tensor, 0)
        ]
    );
}

#[test]
fn a_barrier_that_lanes_pass_apart_counts_once() {
    let body = "@%low bra left; barrier.sync 0; bra join; left: barrier.sync 0;
        join: st.global.u32 [%a], 0; bar.sync 1; setp.eq.u32 %p, %t, 99; @%p bar.sync 0;";
    assert_eq!(one_warp(body), "barrier Sa0:f barrier");
}

#[test]
fn instructions_count_for_their_unit_unless_ptxas_removes_them() {
    let mma = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%d}, {%e}, {%f}, {%d};";
    let wgmma = "wgmma.mma_async.sync.aligned.m64n64k8.f32.tf32.tf32 {%d}, %a, %b, 1, 1, 1;";
    for (body, expected) in [
        (
            "mov.u32 %r, %t; cvta.to.global.u64 %c, %a; ld.param.u32 %r, [n];",
            [0; 4],
        ),
        (
            "mov.u32 %r, %tid.y; fma.rn.f32 %x, %x, %x, %x; bar.warp.sync -1;",
            [3, 0, 0, 0],
        ),
        (
            "fma.rn.f64 %x, %x, %x, %x; ld.local.v2.f64 {%x, %y}, [%t];",
            [0, 1, 4, 0],
        ),
        (
            "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%x, %y}, [%t];",
            [0, 0, 2, 0],
        ),
        (&format!("{mma} next: {mma}"), [0, 0, 0, 1]),
        (wgmma, [0, 0, 0, 4]),
        (
            "mov.u32 %i, 0; again: add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 50; @%p bra again;",
            [150, 0, 0, 0],
        ),
    ] {
        assert_eq!(counts(body), expected, "{body}");
    }
}

#[test]
fn shared_memory_takes_as_many_turns_as_its_busiest_bank() {
    for (stride, access, turns) in [
        (4, "ld.shared.f32 %x, [%s];", 1),
        (8, "st.shared.f32 [%s+4], 0;", 2),
        (128, "ld.shared.f32 %x, [%s];", 32),
        (132, "ld.shared.f32 %x, [%s];", 1),
        (128, "@%low ld.shared.f32 %x, [%s];", 8),
        (16, "ld.shared.v2.f64 {%x, %y}, [%s];", 4),
        (0, "ld.shared.f64 %x, [%s];", 1),
        (128, "ld.shared.f64 %x, [tile+8];", 1),
        (0, "red.shared.add.u32 [%s], 1;", 32),
    ] {
        let body = format!("mul.lo.u32 %s, %t, {stride}; {access}");
        assert_eq!(counts(&body)[2], turns, "{body}");
    }
}

#[test]
fn the_first_blocks_conflicts_stand_for_all_and_what_it_skips_has_none() {
    let body = "setp.eq.u32 %p, %ctaid.x, 0; selp.b32 %r, 8, 128, %p; mul.lo.u32 %s, %t, %r;
        ld.shared.f32 %x, [%s]; @%p ret; ld.shared.v4.f32 {%x, _, _, _}, [%s];";
    let warps = record(body, 2, 32).unwrap();
    assert_eq!(warps[0].last(), Some(&Op::Compute(Unit::Shared, 2)));
    assert_eq!(warps[1].last(), Some(&Op::Compute(Unit::Shared, 2 + 4)));
}

#[test]
fn a_full_log_is_not_overrun_and_tells_the_size_that_it_needs() {
    let run = |words| {
        let log = Log::new(LOG, Log::size_for(words));
        let (ptx, _) = instrument("st.global.u32 [%a], 0; bar.sync 0;", log).unwrap();
        machine::launch(&ptx, 1.into(), 33.into())
    };
    let needed = run(0)[&LOG];
    for words in 0..=needed {
        let memory = run(words);
        assert_eq!(memory[&LOG], needed);
        let within = LOG..LOG + Log::size_for(words).0;
        assert!(memory.keys().all(|address| within.contains(address)));
        assert_eq!(memory.len() as u64 == needed + 1, words == needed);
    }
}

#[test]
fn what_cannot_be_seen_is_refused_with_its_place() {
    for (instruction, cause) in [
        ("tex.1d.v4.f32.s32 {%x}, [t, {%t}];", "textures"),
        (
            "cp.async.bulk.shared.global [%t], [%a], 64, [%t];",
            "a range",
        ),
        ("bar.sync 1, 64;", "a whole block"),
        ("barrier.cluster.wait;", "a whole block"),
        ("mbarrier.init.shared.b64 [%t], 1;", "a whole block"),
        ("novel.global.u32 [%a];", "does not know"),
        ("st.global.u32 [%a+65536], 0;", "outside of"),
        ("st.global.u32 [variable], 0;", "outside of"),
    ] {
        let message = record(instruction, 1, 32).unwrap_err().to_string();
        assert!(message.contains("in `k` (PTX line 2)"), "{message}");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn the_source_keeps_its_instructions_and_parameters_and_gets_a_bound_if_it_has_none() {
    let mut module = Module::parse(FORMS).unwrap();
    let kernels = |module: &Module| format!("{:?}", module.kernels().collect::<Vec<_>>());
    let before = kernels(&module);
    module.record(Log::new(LOG, BUFFER), 1024).unwrap();
    assert_eq!(kernels(&module), before);
    let recorded = module.to_string();
    let mut rest = recorded.as_str();
    for word in FORMS.split_whitespace() {
        rest = rest.split_once(word).unwrap().1;
    }
    assert_eq!(recorded.matches(".maxntid").count(), 1);
    let (unbounded, _) = instrument("", Log::new(LOG, BUFFER)).unwrap();
    assert!(unbounded.contains(".maxntid 1024, 1, 1\n{"));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_log_gives_an_error_or_operations_and_never_a_panic(
        damage in prop::collection::vec((0..3_u64, 0..2_u64, 0..8_u64, 0..4_u64), 0..12),
    ) {
        let body = "ld.global.f32 %x, [%a]; bar.sync 0; next: st.f32 [%b], %x; st.shared.f32 [%s], 0;";
        let (_, legend) = instrument(body, Log::new(LOG, BUFFER)).unwrap();
        let word = |(warp, is_sample, site, values)| warp << 32 | is_sample << 31 | site << 6 | values;
        let entries: Vec<u64> = damage.into_iter().map(word).collect();
        let outcome = read(&legend, &entries, 2);
        let is_expected = matches!(outcome, Ok(_) | Err(Error::DamagedLog | Error::OutsideBuffers { .. }));
        prop_assert!(is_expected);
    }
}
