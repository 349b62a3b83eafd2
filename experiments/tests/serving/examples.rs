//! The examples of clients in Rust and CUDA C++, and that of a policy.

use std::path::Path;

use crate::host::{FGPU, Host, in_repository, library};
use crate::machine::succeeded;

fn output_in_rust(host: &Host) -> String {
    let example = Path::new(FGPU).with_file_name("examples/client");
    succeeded(host.command(example, "").output().unwrap())
}

#[test]
#[ignore = "needs `cargo build --examples`"]
fn the_one_in_rust_runs_on_the_stand_in() {
    let host = Host::new(Some(""));
    let server = host.serve("--memory 24MiB");
    assert_eq!(
        output_in_rust(&host),
        "The sum is right, in partition 0 with 4 SMs and colors [0, 1].\n"
    );
    server.stop();
}

fn serve_with_the_example_policy(host: &Host) {
    let example = Path::new(FGPU).with_file_name("examples/urgent_first");
    let mut serve = host.command(example, "serve --policy urgent-first --memory 24MiB");
    let server = host.start_server(&mut serve);
    let relaxed = host.paused("join work pause graph leave");
    host.run("deadline 0.01 rate 50 join work graph leave");
    succeeded(relaxed.wait_with_output().unwrap());
    assert_eq!(server.status().policy.as_deref(), Some("urgent-first"));
    server.stop();
}

#[test]
#[ignore = "needs `cargo build --examples`"]
fn the_policy_serves_on_the_stand_in() {
    serve_with_the_example_policy(&Host::new(Some("")));
}

#[test]
#[ignore = "needs a GPU and `cargo build --examples`"]
fn the_policy_serves_on_a_card() {
    serve_with_the_example_policy(&Host::new(None));
}

#[test]
#[ignore = "needs a GPU, nvcc and `cargo build --examples`"]
fn both_run_on_a_card() {
    let host = Host::new(None);
    let nvcc = |options| {
        let mut command = host.command("nvcc", options);
        command
            .arg("-I")
            .arg(in_repository("backend-cuda/c/include"));
        command.arg(in_repository("experiments/examples/clients/client.cu"));
        command
    };
    succeeded(nvcc("-arch=native -ptx -o example.ptx").output().unwrap());
    succeeded(
        nvcc("-arch=native -o example")
            .arg(library())
            .output()
            .unwrap(),
    );
    let server = host.serve("--memory 256MiB");
    assert!(output_in_rust(&host).starts_with("The sum is right"));
    let output = host.command(host.path("example"), "example.ptx").output();
    assert!(succeeded(output.unwrap()).starts_with("The values are right"));
    server.stop();
}
