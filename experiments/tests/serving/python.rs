//! The Python package, whose tests run against a server.

use std::fs;
use std::process::{Command, Stdio};

use fgpu_analysis::{CellRow, Row};
use rustix::process::Pid;

use crate::host::{FGPU, Host, in_repository, library};
use crate::machine::succeeded;

fn python(host: &Host) -> Command {
    // The stand-in's machine has a PATH of its own.
    let mut find = Command::new("python3");
    let found = find
        .args(["-c", "import sys; print(sys.executable)"])
        .output();
    with_package(host, host.command(succeeded(found.unwrap()).trim(), ""))
}

/// Has Python find the package, with this build's library and command, as if it were installed.
fn with_package(host: &Host, mut command: Command) -> Command {
    let installed = host.path("site/fgpu-0.dist-info");
    fs::create_dir_all(&installed).unwrap();
    fs::write(installed.join("METADATA"), "Name: fgpu\nVersion: 0\n").unwrap();
    fs::write(installed.join("RECORD"), format!("\"{FGPU}\",,\n")).unwrap();
    let own = [in_repository("backend-cuda/python"), host.path("site")];
    let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
    let paths = own.into_iter().chain(std::env::split_paths(&inherited));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("PYTHONPATH", std::env::join_paths(paths).unwrap());
    command.env("FGPU_LIBRARY", library());
    command.env("TRITON_CACHE_DIR", host.path("triton"));
    command.env("TORCHINDUCTOR_CACHE_DIR", host.path("inductor"));
    command
}

fn run(host: &Host, script: &str) {
    let mut command = python(host);
    command.arg(in_repository(script)).stdout(Stdio::inherit());
    succeeded(command.output().unwrap());
}

#[test]
#[ignore = "needs NumPy and Triton"]
fn buffers_kernels_and_triton_work_on_the_stand_in() {
    let host = Host::new(Some("Queues HasFewModules"));
    let server = host.serve("--memory 64MiB");
    run(&host, "backend-cuda/python/tests/client.py");

    let interrupted = "import fgpu; client = fgpu.join(); raise KeyboardInterrupt";
    let mut child = python(&host).args(["-c", interrupted]).spawn().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    let events = host.machine.events_of(Pid::from_child(&child));
    assert!(events.contains(&"waited for all".into()), "{events:?}");
    server.stop();
}

#[test]
#[ignore = "needs PyTorch"]
fn compiled_calls_keep_their_tensors_in_step_on_the_stand_in() {
    let host = Host::new(Some(""));
    let server = host.serve("--shared-pages");
    run(&host, "backend-cuda/python/tests/compiled_calls.py");
    server.stop();
}

#[test]
#[ignore = "needs PyTorch"]
fn models_are_exported_on_the_stand_in() {
    run(
        &Host::new(Some("")),
        "backend-cuda/python/tests/exported_models.py",
    );
}

#[test]
#[ignore = "needs a GPU, PyTorch and transformers"]
fn compiled_models_compute_what_pytorch_does_on_a_card() {
    for options in ["", "--shared-pages"] {
        let host = Host::new(None);
        let server = host.serve(&format!("--memory 1GiB {options}"));
        run(&host, "backend-cuda/python/tests/compiled_on_card.py");
        server.stop();
    }
}

#[test]
#[ignore = "needs a GPU and PyTorch"]
fn a_model_is_exported_and_tuned_as_it_is_on_a_card() {
    let host = Host::new(None);
    let mut export = python(&host);
    export.arg(in_repository("experiments/examples/clients/torch_model.py"));
    succeeded(export.arg("export").output().unwrap());
    let scenario = "name = 'mine'\ninclude = ['encoder/encoder.toml']\n\
        [[scenario]]\nname = 'mine'\ndevice = 'h100'\nduration = '2 s'\npredictions = 'sim'\n\
        tenant = [{ workload = 'encoder', rate = '250/s', deadline = '5 ms', percentile = 99 }, \
                  { workload = 'llm' }]";
    fs::write(host.path("mine.toml"), scenario).unwrap();
    let advice = succeeded(host.fgpu("tune mine.toml").output().unwrap());
    println!("{advice}");
    assert!(advice.contains(": it keeps the SLO"));
}

#[test]
#[ignore = "needs an H100 and PyTorch"]
fn a_compiled_model_is_a_command_under_colors_on_a_card() {
    let host = Host::new(None);
    let mut run = with_package(&host, host.fgpu("run --out out"));
    run.arg(in_repository(
        "experiments/examples/clients/torch_model.toml",
    ));
    let output = run.env("FGPU_TIMEOUT", "300s").output();
    println!("{}", succeeded(output.unwrap()));
    let cells = CellRow::from_csv(&host.machine.read("out/cells.csv")).unwrap();
    let is_colored = |it: &&CellRow| it.mechanism.to_string() == "sm-color" && it.samples > 0;
    assert_eq!(cells.iter().filter(is_colored).count(), 2, "{cells:?}");
}

#[test]
#[ignore = "needs a GPU, Triton and PyTorch"]
fn triton_and_pytorch_stay_in_their_partition_on_a_card() {
    for partitions in [2, 4] {
        let host = Host::new(None);
        let server = host.serve(&format!("--partitions {partitions} --memory 256MiB"));
        run(&host, "backend-cuda/python/tests/client.py");
        run(&host, "experiments/examples/clients/triton_softmax.py");
        run(&host, "backend-cuda/python/tests/confined_torch.py");
        server.stop();
    }
}
