//! However a sweep is cut up, by kills, shards or Slurm, it ends with the same tables.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fgpu_core::Seed;

use crate::{Folder, TINY};

/// Over 100 small cells of every kind.
const MIXED: &str = r#"name = "mixed"
repeats = 2

[[sweep]]
device = "gtx1080"
partitions = [2]
mechanisms = ["mps", "sm", "sm-color"]
workloads = ["va"]
interferers = ["other"]

[[microbenchmark]]
kind = "row-conflicts"
device = "gtx1080"
lines = 64

[[scenario]]
name = "pair"
device = "gtx1080"
duration = "100 us"
policies = ["equal", "deadline"]
worst_neighbors = ["other"]
tenant = [{ workload = "other", period = "50 us", deadline = "50 us" }, { name = "b", workload = "other" }]

[[task_sets]]
name = "sets"
device = "gtx1080"
sets = 4
simulated = 1
tenants = [2]
utilizations = [0.5]
workloads = ["other"]
policies = ["equal", "deadline"]
worst_neighbors = ["other"]

[axes]
workload.va.elements = [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]

[workload.other]
kind = "va"
elements = 4096

[sampling.sim]
samples = 3
time = "0 us"
"#;

struct Unbroken {
    tables: Vec<(String, String)>,
    cells: usize,
}

static UNBROKEN: LazyLock<Unbroken> = LazyLock::new(|| {
    let folder = Folder::with(MIXED);
    folder.succeeds("run m.toml --out whole");
    let files = folder.list("whole/cells").into_iter();
    let cells = files.filter(|name| !name.contains("_predicted_")).count();
    let tables = folder.tables("whole");
    assert!(tables.len() >= 10);
    Unbroken { tables, cells }
});

/// Where it ended by itself first, which a kill that comes late allows, the result is `false`.
fn kill_after(folder: &Folder, is_cue: impl Fn(&str) -> bool, delay: Duration) -> bool {
    let mut run = folder.command("run m.toml --out killed --jobs 2");
    let mut child = run
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut progress = BufReader::new(child.stderr.take().unwrap()).lines();
    progress.find(|line| is_cue(line.as_ref().unwrap()));
    sleep(delay);
    child.kill().unwrap();
    let status = child.wait().unwrap();
    assert!(status.success() || status.signal().is_some(), "{status}");
    !status.success()
}

#[test]
fn twenty_kills_change_no_byte() {
    let folder = Folder::with(MIXED);
    let mut kills = 0;
    for attempt in 0..200 {
        // The first ones strike among the cells, and the others as tables and figures are written.
        let (cue, most_micros) = match attempt {
            0..12 => ("to run", 15_000),
            _ => (", 0 to run", 30_000),
        };
        let delay = Duration::from_micros(Seed(1).at(attempt) % most_micros);
        let is_cue = |line: &str| line.contains(cue) || line.contains("sets deadline set");
        kills += usize::from(kill_after(&folder, is_cue, delay));
        if kills == 20 {
            break;
        }
    }
    assert_eq!(kills, 20);
    folder.succeeds("run m.toml --out killed");
    assert_eq!(folder.tables("killed"), UNBROKEN.tables);
}

#[test]
fn four_shards_at_once_run_each_cell_once_and_change_no_byte() {
    let folder = Folder::with(MIXED);
    let shard = |number| {
        let mut run = folder.command(&format!("run m.toml --out shared --shard {number}/4"));
        run.stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let cells_run = [1, 2, 3, 4].map(shard).map(|child| {
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let progress = String::from_utf8(output.stderr).unwrap();
        // A policy of another shard may have asked for the scenario's baseline by then.
        progress.matches(" s] ").count() + progress.matches(": 1 reused").count()
    });
    let all = UNBROKEN.cells;
    assert_eq!(cells_run.iter().sum::<usize>(), all);
    assert!(cells_run.iter().all(|&cells| cells > all / 5));
    assert_eq!(folder.tables("shared"), UNBROKEN.tables);
}

#[test]
fn a_shard_writes_no_tables_until_the_others_are_done() {
    let folder = Folder::with(TINY);
    let listing = folder
        .succeeds("run m.toml --out out --shard 2/2 --dry-run")
        .stdout;
    assert!(listing.ends_with("0 saved, 3 to run\n"));
    let first = folder.succeeds("run m.toml --out out --shard 2/2");
    assert!(first.stderr.contains("wait for 3 of the others' cells") && first.stdout.is_empty());
    assert_eq!(folder.list("out"), ["cells", "run.json"]);
    let rerun = folder
        .succeeds("run m.toml --out out --shard 2/2 --dry-run")
        .stdout;
    assert_eq!(rerun.matches("saved  ").count(), 3);
    assert!(
        folder
            .succeeds("run m.toml --out out --shard 1/2")
            .stdout
            .contains("variation")
    );
}

#[test]
fn without_slurm_submit_checks_the_manifest_and_names_the_way_out() {
    let folder = Folder::with(TINY);
    assert!(
        folder
            .refuses("submit m.toml --set sweep.partitions=[4]")
            .contains("cannot run")
    );
    assert!(
        folder
            .refuses("submit m.toml -- --array=1-3")
            .contains("--shards")
    );
    let output = folder
        .command("submit m.toml")
        .env("PATH", "")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("--shard I/N")
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_on_a_card_asks_once_for_a_gpu_and_for_a_core_for_each_tenant() {
    let folder = Folder::with(TINY.replace("gtx1080", "v100").replace("[2]", "[2, 4]"));
    folder.write("bin/sbatch", "#!/bin/sh\necho \"$@\" >asked\necho 7\n");
    for (variables, options, expected) in [
        ("", "", "--gres=gpu:1 --cpus-per-task=5"),
        ("", "--gpus=h100:1", "--gpus=h100:1 --cpus-per-task=5"),
        ("", "-G 1 -c8", "-G 1 -c8"),
        ("", "-vG1 -Hc8", "-vG1 -Hc8"),
        (
            "",
            "--gres gpu:a100:1 --cpus-per-g=8",
            "--gres gpu:a100:1 --cpus-per-g=8",
        ),
        (
            "",
            "--gres=nvme:9 -c8",
            "--gres=nvme:9 -c8 --gres=nvme:9,gpu:1",
        ),
        (
            "",
            "--tres-per-task=cpu=8,gres/gpu=1",
            "--tres-per-task=cpu=8,gres/gpu=1",
        ),
        ("SBATCH_GPUS_PER_NODE=h100:1", "", "--cpus-per-task=5"),
        ("SBATCH_CPUS_PER_GPU=8", "", "--gres=gpu:1"),
    ] {
        let output = folder.shell(&format!(
            "chmod +x bin/sbatch; PATH=$PWD/bin:$PATH {variables} \
             fgpu submit m.toml --backend cuda -- {options}"
        ));
        assert_eq!(output.status, Some(0), "{}", output.stderr);
        let asked = folder.read("asked");
        assert!(
            asked.contains(&format!(".log {expected} --parsable")),
            "{asked}"
        );
    }
}

fn await_empty_queue() {
    let start = Instant::now();
    while !Command::new("squeue")
        .arg("--noheader")
        .output()
        .unwrap()
        .stdout
        .is_empty()
    {
        assert!(start.elapsed() < Duration::from_secs(240));
        sleep(Duration::from_millis(200));
    }
}

#[test]
#[ignore = "needs Slurm; run it through .ci/slurm"]
fn a_slurm_array_changes_no_byte() {
    let folder = Folder::with(MIXED);
    let submit = |out: &str, options: &str| {
        let mut command = folder.command("submit m.toml --shards 4 --out");
        let output = command
            .arg(out)
            .args(options.split_whitespace())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let out = "it's \"$(touch x)\" 100%j\n#SBATCH";
    submit(out, "-- --time=5");
    await_empty_queue();
    assert_eq!(folder.tables(out), UNBROKEN.tables);
    let logs = folder.list(&format!("{out}/slurm"));
    assert_eq!(logs.len(), 5, "{logs:?}");
    let merge = folder.read(&format!("{out}/slurm/{}", logs[0]));
    assert!(
        merge.contains("Results are in") && !merge.contains(" s] "),
        "{merge}"
    );

    // The merge makes up for shards that never ran.
    let jobs = submit("lost", "-- --hold");
    let jobs = Vec::from_iter(jobs.lines().map(|line| line.split(' ').nth(1).unwrap()));
    let control = |program: &str, args: &[&str]| {
        assert!(Command::new(program).args(args).status().unwrap().success())
    };
    control("scancel", &[&format!("{}_2", jobs[0])]);
    for job in [format!("{}_[1,3,4]", jobs[0]), jobs[1].into()] {
        control("scontrol", &["release", &job]);
    }
    await_empty_queue();
    assert_eq!(folder.tables("lost"), UNBROKEN.tables);

    let refused = folder.fgpu("submit m.toml --out refused -- --partition=none");
    assert_eq!((refused.status, refused.stdout.as_str()), (Some(1), ""));
    assert_eq!(folder.list(""), [out, "lost", "m.toml", "refused"]);
}
