//! Every kernel compiles, and assembles both as it is and rewritten. This needs no GPU.
#![cfg(target_os = "linux")]

#[path = "toolkit/examples.rs"]
mod examples;

use std::collections::BTreeMap;
use std::process::Command;

use fgpu_core::{Bytes, Language, Params, Seed};
use fgpu_ptx::{Log, Module, PageSelect, Pointers};

const ARCHITECTURES: [u32; 3] = [61, 70, 90];
const ONE_OF_TWO_COLORS: &[u32] = &[0xB3000];
const ONE_OF_EIGHT_COLORS: &[u32] = &[0x13_9000, 0x18_A000, 0xC4000];

/// What ptxas says of the resources of `ptx`.
fn assemble(name: &str, ptx: &str, architecture: u32) -> String {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("module.ptx"), ptx).unwrap();
    // Triton's code is for this architecture and no later one.
    let target = format!("sm_{architecture}");
    let is_specific = ptx.contains(&format!(".target {target}a"));
    let suffix = if is_specific { "a" } else { "" };
    let output = Command::new("ptxas")
        .args([
            "--verbose",
            &format!("-arch={target}{suffix}"),
            "module.ptx",
        ])
        .current_dir(&directory)
        .output()
        .expect("ptxas is on PATH");
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        output.status.success(),
        "{name} on sm_{architecture}: {report}"
    );
    report
}

/// `passes` has a letter for each of early launch, color, budget, throttle and persistence.
fn rewritten(ptx: &str, masks: &[u32], passes: &str) -> String {
    let mut module = Module::parse(ptx).unwrap();
    if passes.contains('e') {
        module.launch_early();
    }
    if passes.contains('c') {
        let select = PageSelect::new(10 << 30, masks).unwrap().at(1 << 46);
        module.color(&select, Pointers::Colored, 1 << 46).unwrap();
    }
    if passes.contains('t') {
        let kernels = Vec::from_iter(module.kernels().map(|(name, _)| name.to_owned()));
        module.throttle(&kernels);
    }
    if passes.contains('b') {
        module.pace().unwrap();
    }
    if passes.contains('p') {
        module.persist().unwrap();
    }
    module.to_string()
}

/// The instrumented kernels assemble, and blocks of 1024 threads can still hold their registers.
fn check_recording(name: &str, ptx: &str, architecture: u32) {
    let mut module = Module::parse(ptx).unwrap();
    module
        .record(Log::new(1 << 46, Bytes::gib(1)), 1024)
        .unwrap();
    let report = assemble(name, &module.to_string(), architecture);
    let is_bounded = ptx.contains(".maxntid") || ptx.contains(".reqntid");
    for usage in report.split("Used ").skip(1).filter(|_| !is_bounded) {
        let registers: u32 = usage.split(' ').next().unwrap().parse().unwrap();
        assert!(registers <= 64, "{name}: {report}");
    }
}

fn check_rewritten(name: &str, ptx: &str, architecture: u32, masks: &[u32], passes: &str) {
    let ptx = rewritten(ptx, masks, passes);
    let report = assemble(name, &ptx, architecture);
    // Local memory cannot be colored.
    let frames = report.matches("bytes stack frame").count();
    assert!(
        frames > 0 && report.matches(" 0 bytes stack frame").count() == frames,
        "{name}, {passes}: {report}"
    );
    let is_global = |line: &&str| line.contains(".global.") && line.contains('[');
    for access in ptx.lines().filter(is_global) {
        let access = access.replace("[ ", "[").replace(" ]", "]");
        let is_colored = access.contains("[%fgpu_address+") || access.contains("[%fgpu_state");
        assert!(is_colored || !passes.contains('c'), "{name}: {access}");
    }
}

fn check(name: &str, source: &str, kernels: &[&str]) {
    for architecture in ARCHITECTURES {
        let ptx = fgpu_cuda::compile(source, architecture).unwrap();
        let report = assemble(name, &ptx, architecture);
        for kernel in kernels {
            assert!(
                report.contains(&format!("'{kernel}'")),
                "{name} lacks {kernel}: {report}"
            );
        }
        check_recording(name, &ptx, architecture);
        let combinations =
            ["c", "b", "p", "t", "cb", "cp", "ctp", "cbp"].map(|it| (ONE_OF_EIGHT_COLORS, it));
        let default = if architecture < 90 { "ct" } else { "ect" };
        for (masks, passes) in combinations
            .into_iter()
            .chain([(ONE_OF_TWO_COLORS, default)])
        {
            check_rewritten(name, &ptx, architecture, masks, passes);
        }
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn every_workload_compiles_and_assembles() {
    let registry = fgpu_workloads::registry();
    // Some kinds share their source.
    let mut kernels_by_source = BTreeMap::<_, Vec<_>>::new();
    for kind in registry.kinds() {
        let spec = registry.spec(kind.name(), &Params::new(), Seed(1)).unwrap();
        let workload = registry.build(&spec).unwrap();
        let program = workload.program();
        if program.language == Language::Ptx {
            continue;
        }
        let kernels = kernels_by_source.entry(program.source.clone()).or_default();
        kernels.extend(program.kernels.iter().map(|kernel| kernel.name.clone()));
    }
    for (source, kernels) in kernels_by_source {
        let kernels: Vec<_> = kernels.iter().map(String::as_str).collect();
        check(kernels[0], &source, &kernels);
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn the_models_suit_only_an_h100_and_assemble_after_rewriting() {
    let registry = fgpu_workloads::registry();
    for name in ["bert", "resnet50", "llm"] {
        let spec = registry.spec(name, &Params::new(), Seed(1)).unwrap();
        let workload = registry.build(&spec).unwrap();
        let compile = |architecture| fgpu_cuda::compile_program(workload.program(), architecture);
        let refusal = compile(70).unwrap_err().to_string();
        assert!(refusal.contains("is for sm_90a"), "{refusal}");
        // They use nothing that is new in version 9.0, which ptxas 12 does not know.
        let ptx = compile(90).unwrap().replace(".version 9.0", ".version 8.8");
        assemble(name, &rewritten(&ptx, ONE_OF_TWO_COLORS, "ect"), 90);
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn the_backends_own_kernels_compile_and_assemble() {
    let kernels = ["fgpu_copy", "fgpu_fill", "fgpu_note_sms"];
    check("the backend", fgpu_cuda::OWN_KERNELS, &kernels);
    for architecture in ARCHITECTURES {
        let ptx = fgpu_cuda::compile(fgpu_cuda::PROBE_KERNELS, architecture).unwrap();
        assert!(assemble("the probe", &ptx, architecture).contains("'fgpu_time'"));
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn every_form_of_access_assembles_after_rewriting() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../backend-cuda/ptx/tests/forms.ptx"
    );
    let forms = std::fs::read_to_string(path).unwrap();
    assemble("forms", &rewritten(&forms, ONE_OF_EIGHT_COLORS, "cbp"), 90);
    assemble("forms", &rewritten(&forms, ONE_OF_TWO_COLORS, "ect"), 90);
    check_recording("forms", &forms, 90);
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn variables_tables_asserts_and_a_full_static_tile_assemble_after_rewriting() {
    let source = r#"__device__ int table[4] = {1, 2, 3, 4}, count;
        __global__ void k(float *y, int *n) {
            __shared__ float tile[12288];
            tile[n[threadIdx.x]] = sinf(y[0]) + table[n[1] & 3] + "0123"[n[2] & 3];
            __syncthreads();
            assert(n[0] > 0);
            y[atomicAdd(&count, 1)] = tile[threadIdx.x];
        }"#;
    let ptx = fgpu_cuda::compile(source, 90).unwrap();
    for passes in ["ect", "ecb", "cbp"] {
        let ptx = rewritten(&ptx, ONE_OF_TWO_COLORS, passes);
        assert!(ptx.contains(".reg .b64 table;") && ptx.contains(".reg .b64 count;"));
        assert!(assemble("variables", &ptx, 90).contains("49152 bytes smem"));
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn the_kernels_that_test_recording_assemble_with_a_log() {
    for architecture in ARCHITECTURES {
        let ptx = fgpu_cuda::compile(include_str!("gpu_recording/forms.cu"), architecture);
        check_recording("forms.cu", &ptx.unwrap(), architecture);
    }
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn device_functions_and_early_returns_compile_and_assemble() {
    let source = include_str!("gpu_rewriting/blocks.cu");
    check("blocks", source, &["count_blocks", "reverse_blocks"]);
}

#[test]
#[ignore = "needs NVRTC 12 and ptxas; .ci/run installs them"]
fn a_source_that_does_not_compile_gets_the_compilers_message() {
    let error = fgpu_cuda::compile("__global__ void k() { missing(); }", 90).unwrap_err();
    assert!(
        error.to_string().contains("\"missing\" is undefined"),
        "{error}"
    );
}

#[test]
#[ignore = "needs ptxas; .ci/run installs it"]
fn ptx_of_an_old_version_takes_every_pass() {
    let example = include_str!("../examples/clients/add_vectors.ptx");
    for version in ["5.0", "6.0", "6.1"] {
        let ptx = example.replace(".version 6.0", &format!(".version {version}"));
        check_recording(version, &ptx, 90);
        for passes in ["ec", "b", "t", "p", "ecbp"] {
            check_rewritten(version, &ptx, 90, ONE_OF_EIGHT_COLORS, passes);
        }
    }
}
