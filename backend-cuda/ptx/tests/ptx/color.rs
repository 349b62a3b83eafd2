//! The color pass as a caller sees it.

use fgpu_ptx::{Error, Module, PageSelect};

use crate::FORMS;

pub fn color(ptx: &str) -> Result<String, Error> {
    let mut module = Module::parse(ptx)?;
    module.color(&PageSelect::new(1 << 40, 1 << 32, &[0xB3000])?)?;
    Ok(module.to_string())
}

fn kernel(instruction: &str) -> String {
    format!(
        ".address_size 64 .global .align 4 .b32 one = 1; .visible .global.u32 a, b[4];\n\
         .extern .func vprintf();\n\
         .entry k() {{ .reg .b64 %rd<4>;\n{instruction}\n}}"
    )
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
        "@!%p1 st.global.v2.u32 [ %fgpu_address ], { %r2, %r3 };",
        "add.s64 %fgpu_address, %rd1, 32;",
        "cp.async.cg.shared.global [%r1+16], [%fgpu_address], 16;",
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
        ("mov.u64 %rd1, one;", "`__device__` variables"),
        ("ld.global.u32 %r1, [b+4];", "`__device__` variables"),
        (
            ".global .u32 inner; mov.u64 %rd1, inner;",
            "`__device__` variables",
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
