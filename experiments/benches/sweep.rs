//! What a cell costs in a sweep of 10,000 small ones: `cargo bench -p fgpu --bench sweep`.

use std::process::{Command, Stdio};
use std::time::Instant;

const CELLS: usize = 10_000;
/// Each has a baseline, and two cells for each of two mechanisms. The interferer has a baseline too.
const VARIANTS: usize = CELLS / 5;

fn main() -> std::io::Result<()> {
    let manifest = format!(
        r#"
        name = "many"
        axes.workload.va.elements = {:?}
        workload.neighbor = {{ kind = "va", elements = 32 }}
        sampling.sim.time = "0 us"

        [[sweep]]
        device = "gtx1080"
        partitions = [2]
        mechanisms = ["sm", "sm-color"]
        workloads = ["va"]
        interferers = ["neighbor"]
        "#,
        Vec::from_iter(1..=VARIANTS)
    );
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("many.toml"), manifest)?;
    for (what, args) in [
        (
            "simulated, saved, analyzed and drawn",
            "run many.toml --out out --jobs 1",
        ),
        (
            "reused, analyzed and drawn",
            "run many.toml --out out --jobs 1",
        ),
        ("drawn", "figures out"),
    ] {
        let start = Instant::now();
        let output = Command::new(env!("CARGO_BIN_EXE_fgpu"))
            .args(args.split(' '))
            .current_dir(&folder)
            .stdout(Stdio::null())
            .output()?;
        let seconds = start.elapsed().as_secs_f64();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let cells = folder.path().join("out/cells").read_dir()?.count();
        let each = 1e3 * seconds / cells as f64;
        println!("{cells} cells {what}: {seconds:.1} s, {each:.2} ms a cell");
    }
    Ok(())
}
