//! The color pass as a caller sees it.

use fgpu_ptx::{Error, Module, PageSelect, Pointers};
use proptest::prelude::*;

use crate::{FORMS, machine, seeded};

const WORD: u64 = 1 << 32;
const H100: [u32; 3] = [0x13_9000, 0x18_A000, 0xC4000];
/// Only an access that checks its address has this.
pub const CHECK: &str = "%fgpu_inside";
/// Only an access that takes its high word from the anchor has this.
const ANCHORED: &str = "%fgpu_own_high}, %fgpu_anchor;";

pub fn select() -> PageSelect {
    PageSelect::new(WORD, &[0xB3000]).unwrap().at(1 << 40)
}

pub fn color(ptx: &str) -> Result<String, Error> {
    color_with(ptx, &select(), Pointers::Colored)
}

fn color_with(ptx: &str, select: &PageSelect, pointers: Pointers) -> Result<String, Error> {
    let mut module = Module::parse(ptx)?;
    module.color(select, pointers, 0)?;
    Ok(module.to_string())
}

fn kernel(instruction: &str) -> String {
    format!(
        ".address_size 64\n\
         .extern .func vprintf();\n\
         .entry k() {{ .reg .b64 %rd<4>;\n{instruction}\n}}"
    )
}

/// Where the rewritten PTX stores, when the kernel stores to `pointer + offset`.
fn landing(select: &PageSelect, pointers: Pointers, pointer: u64, offset: i32) -> u64 {
    let store = format!("mov.u64 %rd1, {pointer}; st.global.u64 [%rd1+{offset}], 0;");
    let ptx = color_with(&kernel(&store), select, pointers).unwrap();
    *machine::launch(&ptx, 1.into(), 1.into())
        .keys()
        .next()
        .unwrap()
}

/// Stores with `opcode` to an `address` such as `64+8`, in a kernel whose parameter number 1 is its anchor.
fn anchored(select: &PageSelect, pointers: Pointers, opcode: &str, address: &str) -> String {
    let (pointer, offset) = address.split_once('+').unwrap();
    let mut module = Module::parse(&format!(
        ".address_size 64 .entry k(.param .u32 count, .param .u64 data) {{ .reg .b64 %rd<2>;
        mov.u64 %rd1, {pointer}; {opcode} [%rd1+{offset}], 0; }}"
    ))
    .unwrap();
    module.anchor("k", 1);
    module.color(select, pointers, 0).unwrap();
    module.to_string()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn the_ptx_computes_the_translation(
        base in 1..20_000_u64,
        words in 1..24_u64,
        masks in prop::collection::vec((1..512_u32).prop_map(|mask| mask << 12), 0..5),
        accesses in prop::collection::vec((-1..34_i64, any::<u32>(), -9000..9000_i32), 16),
    ) {
        let select = PageSelect::new(words * WORD, &masks).unwrap().at(base * WORD);
        for (word, low, offset) in accesses {
            let address = base.wrapping_add_signed(word) * WORD + u64::from(low);
            let pointer = address.wrapping_add_signed((-offset).into());
            let expected = select.translate(address);
            prop_assert_eq!(landing(&select, Pointers::Any, pointer, offset), expected);
            if expected != address {
                prop_assert_eq!(landing(&select, Pointers::Colored, pointer, offset), expected);
            }
        }
    }

    #[test]
    fn an_anchor_gives_the_same_translation(
        base in 1..20_000_u64,
        word in 0..24_u64,
        masks in prop::collection::vec((1..512_u32).prop_map(|mask| mask << 12), 0..5),
        anchor in any::<u32>(),
        low in any::<u32>(),
        offset in -9000..9000_i64,
    ) {
        let select = PageSelect::new(24 * WORD, &masks).unwrap().at(base * WORD);
        let within = |low: u32| (base + word) * WORD + u64::from(low);
        // At one of the two ends, the pointer alone has another high word.
        for address in [0, low, u32::MAX].map(within) {
            let operand = format!("{}+{offset}", address.wrapping_add_signed(-offset));
            let ptx = anchored(&select, Pointers::Colored, "st.global.u64", &operand)
                .replace("ld.param.u64", "mov.u64")
                .replace("[data]", &within(anchor).to_string());
            let stored = machine::launch(&ptx, 1.into(), 1.into());
            prop_assert_eq!(Vec::from_iter(stored.into_keys()), [select.translate(address)]);
        }
    }
}

#[test]
fn only_a_global_access_to_a_buffer_takes_the_anchor() {
    let takes = |pointers, opcode| anchored(&select(), pointers, opcode, "0+0").contains(ANCHORED);
    assert!(takes(Pointers::Colored, "st.global.u32"));
    assert!(!takes(Pointers::Colored, "st.u32") && !takes(Pointers::Any, "st.global.u32"));
}

#[test]
fn an_anchor_is_a_wide_scalar_and_serves_only_its_own_kernel() {
    let store = "{ .reg .b64 %rd<2>; st.global.u32 [%rd1], 0; call.uni callee; }";
    let ptx = format!(
        ".address_size 64 .func callee() {store} .entry other(.param .u64 a) {store}
        .entry k(.param .u64 a, .param .u32 b, .param .b8 c[8]) {store}"
    );
    let anchored_accesses = |parameter| {
        let mut module = Module::parse(&ptx).unwrap();
        module.anchor("k", parameter);
        module.color(&select(), Pointers::Colored, 0).unwrap();
        module.to_string().matches(ANCHORED).count()
    };
    assert_eq!([0, 1, 2, 3].map(anchored_accesses), [1, 0, 0, 0]);
}

#[test]
fn each_chunk_goes_to_the_arena_of_its_parities_and_no_arenas_overlap() {
    for masks in [&H100[..0], &H100[..1], &H100[..2], &H100] {
        let select = PageSelect::new(10 << 30, masks).unwrap().at(1 << 44);
        for offset in (0..2 << 20).step_by(4096) {
            let parity =
                |(bit, mask): (usize, &u32)| ((offset & mask).count_ones() as usize & 1) << bit;
            let arena = select.arena(masks.iter().enumerate().map(parity).sum());
            let landed = landing(
                &select,
                Pointers::Colored,
                select.base() + u64::from(offset),
                0,
            );
            assert_eq!(landed, arena + u64::from(offset));
        }
        let mut starts = Vec::from_iter((0..1 << masks.len()).map(|arena| select.arena(arena)));
        starts.extend([select.base(), select.base() + select.span()]);
        starts.sort_unstable();
        assert!(
            starts
                .array_windows()
                .all(|[low, high]| high - low >= 10 << 30)
        );
        assert_eq!(starts.last(), Some(&(select.base() + select.span())));
    }
}

#[test]
fn several_masks_take_no_population_count() {
    for masks in [&H100[..2], &H100] {
        let select = PageSelect::new(10 << 30, masks).unwrap();
        assert!(
            !color_with(FORMS, &select, Pointers::Any)
                .unwrap()
                .contains("popc")
        );
    }
}

#[test]
fn a_global_access_to_a_buffer_needs_neither_a_check_nor_the_base() {
    let at = |base, access| {
        let select = select().at(base);
        color_with(&kernel(access), &select, Pointers::Colored).unwrap()
    };
    let (global, generic) = ("st.global.u32 [%rd1], 0;", "st.u32 [%rd1], 0;");
    assert_eq!(at(WORD, global), at(2 * WORD, global));
    assert!(!at(WORD, global).contains(CHECK) && at(WORD, generic).contains(CHECK));
}

#[test]
fn mappings_that_the_ptx_cannot_express_are_refused() {
    for (capacity, mask) in [(WORD, 0x800), (WORD, 0x20_0000), (u64::MAX, 0x1000)] {
        assert!(PageSelect::new(capacity, &[mask]).is_err());
    }
}

#[test]
fn no_spelling_of_a_declaration_hides_an_access() {
    let colored = color(
        ".address_size 64 .visible.func put() { .reg.b64 %a; st.global.u32 [%a], 7; }
        .visible.entry k() { .reg .align 8 .b64 a; call.uni put; st.global.u32 [a+4], 7; }",
    );
    assert_eq!(colored.unwrap().matches("[%fgpu_address+").count(), 2);
}

#[test]
fn exactly_the_global_and_generic_accesses_are_translated() {
    for source in [FORMS.to_owned(), FORMS.replace('\n', "\r\n")] {
        let colored = color(&source).unwrap();
        for line in source.lines() {
            let is_kept = colored.lines().any(|colored| colored == line);
            assert_eq!(is_kept, !line.ends_with("// translated"), "{line}");
        }
    }
}

#[test]
fn offsets_guards_and_other_operands_survive() {
    let colored = color(FORMS).unwrap();
    for expected in [
        "add.s64 %fgpu_address, %rd1, -8;",
        "@!%p1 st.global.v2.u32 [ %fgpu_address+-8 ], { %r2, %r3 };",
        "add.s64 %fgpu_address, %rd1, 32;",
        "cp.async.cg.shared.global [%r1+16], [%fgpu_address+32], 16;",
        "$L__again: {",
    ] {
        assert!(colored.contains(expected), "{expected}");
    }
}

#[test]
fn what_cannot_be_colored_is_refused_with_its_place() {
    for (instruction, cause) in [
        (
            "cp.async.bulk.shared::cluster.global [%rd1], [%rd2], 64, [%rd3];",
            "a range of memory",
        ),
        (
            "cp.async.bulk.tensor.1d.shared::cluster.global [%rd1], [%rd2, {0}];",
            "tensor map",
        ),
        (
            "wmma.load.a.sync.aligned.row.m16n16k16.f16 {%r1}, [%rd1];",
            "a range of memory",
        ),
        ("tex.1d.v4.f32.s32 {%f1}, [%rd1, {%r1}];", "textures"),
        (
            "ld.global.u32 %r1, [nowhere+4];",
            "what its address starts from",
        ),
        ("call.uni vprintf, (x, y);", "not in the module"),
        ("multimem.st.f32 [%rd1], %f1;", "does not know"),
        ("teleport %r1, %r2;", "does not know"),
    ] {
        let message = color(&kernel(instruction)).unwrap_err().to_string();
        assert!(
            message.contains("in `k` (PTX line 4)") && message.contains(cause),
            "{message}"
        );
    }
}
