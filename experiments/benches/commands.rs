//! How long whole commands take, each from an empty folder and cache:
//! `cargo bench -p fgpu --bench commands -- [ANOTHER_FGPU]`.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const BUILT_IN: [&str; 5] = [
    "paper",
    "policies",
    "schedulability",
    "h100-unseen",
    "h100-models",
];
/// A command is stopped after this long, if its manifest is built in and otherwise.
const LIMITS: [Duration; 2] = [Duration::from_secs(150), Duration::from_secs(20)];

fn main() -> io::Result<()> {
    let other = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let executables = Vec::from_iter([env!("CARGO_BIN_EXE_fgpu").into()].into_iter().chain(other));
    let folder = tempfile::tempdir()?;
    let mut manifests = BUILT_IN.map(String::from).to_vec();
    for (name, text) in written() {
        std::fs::write(folder.path().join(&name), text)?;
        manifests.push(name);
    }
    let runs = manifests.iter().map(|it| ["run", it.as_str()]);
    for words in runs.chain([["tune", "serving"]]) {
        print!("{:40}", words.join(" "));
        for executable in &executables {
            print!("{:>12}", time(executable, words, folder.path())?);
        }
        println!();
    }
    Ok(())
}

/// File names and manifests.
fn written() -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (pace, period) in [("periodic", r#", period = "10 ms""#), ("busy", "")] {
        for mechanism in ["time-slice", "mps-qos", "sm"] {
            let name = |seconds| format!("16-{pace}-{mechanism}-{seconds}s.toml");
            all.extend([1, 10].map(|seconds| (name(seconds), crowd(mechanism, seconds, period))));
        }
    }
    let name = |tiles: u32| format!("{}-launches.toml", tiles.pow(3));
    all.extend([13, 28].map(|tiles| (name(tiles), chain(tiles))));
    all
}

/// A scenario of 16 tenants.
fn crowd(mechanism: &str, seconds: u32, period: &str) -> String {
    let kinds = ["mm", "va", "sp", "cfd"].into_iter().cycle();
    let tenant =
        |(index, kind)| format!(r#"{{ name = "t{index}", workload = "{kind}"{period} }},"#);
    let tenants = String::from_iter((0..16).zip(kinds).map(tenant));
    format!(
        r#"
        name = "crowd"
        policy.same = {{ kind = "equal", mechanism = "{mechanism}" }}

        [[scenario]]
        name = "crowd"
        device = "v100"
        duration = "{seconds} s"
        policies = ["same"]
        tenant = [{tenants}]
        "#
    )
}

/// A product of matrices with so many `tiles` a side, a launch for each pair, beside a stream.
fn chain(tiles: u32) -> String {
    let size = 64 * tiles;
    format!(
        r#"
        name = "chain"
        workload.tiled-gemm = {{ size = {size}, tile = 64, streams = 1 }}

        [[sweep]]
        device = "h100"
        partitions = [2]
        mechanisms = ["mps-qos", "sm-color"]
        workloads = ["tiled-gemm"]
        interferers = ["va"]
        "#
    )
}

fn time(executable: &str, words: [&str; 2], folder: &Path) -> io::Result<String> {
    let (scratch, start) = (tempfile::tempdir()?, Instant::now());
    let mut child = Command::new(executable)
        .args(words)
        .arg("--out")
        .arg(scratch.path().join("out"))
        .env("XDG_CACHE_HOME", scratch.path())
        .current_dir(folder)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    let limit = LIMITS[usize::from(!BUILT_IN.contains(&words[1]))];
    while start.elapsed() < limit {
        match child.try_wait()? {
            Some(status) if status.success() => return Ok(format!("{:.1?}", start.elapsed())),
            Some(_) => return Ok("fails".into()),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    child.kill()?;
    child.wait()?;
    Ok(format!("over {limit:?}"))
}
