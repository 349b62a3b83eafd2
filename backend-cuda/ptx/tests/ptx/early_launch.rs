//! The early-launch pass as a caller sees it.

use fgpu_core::Bytes;
use fgpu_ptx::{Log, Module};

use crate::color::select;

const HEADER: &str = ".version 8.0 .target sm_90 .address_size 64";
const WAIT: &str = "griddepcontrol.wait;";

fn early(header: &str, callee: &str, body: &str) -> Module {
    let mut module = Module::parse(&format!(
        "{header} .func f() {{ .reg .b64 %rd<4>; {callee} ret; }}
        .entry k(.param .u64 p) {{ .reg .b64 %rd<4>; {body} ret; }}"
    ))
    .unwrap();
    module.launch_early();
    module
}

fn launches_early(module: &Module) -> bool {
    module.additions("k").unwrap().launches_early
}

#[test]
fn only_arithmetic_and_parameters_come_before_the_wait() {
    let harmless = "ld.param.u64 %rd1, [p]; add.s64 %rd1, %rd1, 8;";
    for first in [
        "ld.global.u32 %r1, [%rd1];",
        "@%p1 st.u32 [%rd1], 0;",
        "cp.async.cg.shared.global [%r1], [%rd1], 16;",
        "prefetch.global.L2 [%rd1];",
        "ld.const.u32 %r1, [%rd1];",
        "@%p1 ret;",
        "again: add.s64 %rd1, %rd1, 8; @%p1 bra again;",
        "N0: N1: add.s64 %rd1, %rd1, 8; list: .branchtargets N<2>; brx.idx %r1, list;",
        "call f;",
        "mov.u32 %r1, %clock;",
        "griddepcontrol.launch_dependents;",
    ] {
        let module = early(HEADER, "", &format!("{harmless} {first}"));
        let expected = format!(".reg .b64 %rd<4>; {harmless}\n    {WAIT} {first}");
        let text = module.to_string();
        let (before, _) = text.split_once(&expected).expect(&text);
        assert!(before.ends_with("griddepcontrol.launch_dependents; "));
        assert!(launches_early(&module));
    }
}

#[test]
fn no_load_stays_free_to_move_ahead_of_the_wait() {
    let loads =
        "ld.global.nc.L1::evict_last.v2.u32 {%r1, %r2}, [%rd1+8]; ldu.global.u32 %r1, [%rd1];";
    let mut module = early(HEADER, loads, &format!("{loads} call f;"));
    (module.color(&select(), fgpu_ptx::Pointers::Colored, 0)).unwrap();
    let text = module.to_string();
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    for plain in [
        "ld.global.L1::evict_last.v2.u32 {%r1, %r2}, [%fgpu_address+8];",
        "ld.global.u32 %r1, [%fgpu_address+0];",
    ] {
        assert_eq!(words.matches(plain).count(), 2, "{text}");
    }
}

#[test]
fn a_kernel_that_may_read_in_another_way_stays_as_it_is() {
    let texture = "tex.1d.v4.f32.s32 {%f1}, [%rd1, {%r1}];";
    for (callee, body) in [("", texture), (texture, "call f;"), ("", "teleport;")] {
        let module = early(HEADER, callee, body);
        assert!(!launches_early(&module) && !module.to_string().contains("griddep"));
    }
    assert!(launches_early(&early(HEADER, texture, "")));
}

#[test]
fn code_for_older_cards_is_retargeted_if_it_can_be() {
    let module = early(".version 7.0 .target sm_80, debug .address_size 64", "", "");
    assert!((module.to_string()).starts_with(".version 7.8 .target sm_90, debug .address_size"));
    for kept in [".version 9.0 .target sm_90a", ".version 8.8 .target sm_100"] {
        let module = early(&format!("{kept} .address_size 64"), "", "");
        assert!(launches_early(&module) && module.to_string().starts_with(kept));
    }
    for old in [".version 8.0 .target sm_61", ".version 6.3 .target sm_70"] {
        let module = early(&format!("{old} .address_size 64"), "", "");
        assert!(!launches_early(&module) && module.to_string().starts_with(old));
    }
}

#[test]
fn the_wait_earns_a_throttled_warp_no_credit() {
    let mut module = early(
        HEADER,
        "",
        "ld.param.u64 %rd1, [p]; st.global.u32 [%rd1], 0;",
    );
    module.throttle(&["k".into()]);
    let text = module.to_string();
    assert!(text.find(WAIT).unwrap() < text.find("%clock").unwrap());
}

#[test]
fn labels_for_a_debugger_change_no_pass() {
    const LABELS: [&str; 2] = ["$L__func_begin0:", "$L__tmp0:"];
    let rewritten = |[begin, between]: [&str; 2], pass: fn(&mut Module)| {
        let body = format!(
            "{begin} ld.param.u64 %rd1, [p]; ld.global.u64 %rd2, [%rd1];
            {between} ld.global.u64 %rd3, [%rd1+8];"
        );
        let mut module = early(HEADER, "", &body);
        pass(&mut module);
        module.to_string()
    };
    let passes: [fn(&mut Module); 3] = [
        |module| module.throttle(&["k".into()]),
        |module| module.pace().unwrap(),
        |module| drop(module.record(Log::new(0, Bytes(1 << 20)), 32).unwrap()),
    ];
    for pass in passes {
        let marked = rewritten(LABELS, pass);
        let unmarked = LABELS.iter().fold(marked, |text, it| text.replace(it, ""));
        assert_eq!(unmarked, rewritten(["", ""], pass));
    }
}
