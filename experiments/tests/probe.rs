//! `fgpu probe` on the simulator, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use fgpu_core::{LINE_BITS, PAGE, Profile, XorHash};
use tempfile::tempdir;

/// The exit status, standard output and standard error.
fn fgpu(folder: &Path, args: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fgpu"));
    let output = command
        .args(args.split(' '))
        .current_dir(folder)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn save(folder: &Path, name: &str, profile: &Profile) {
    fs::write(folder.join(name), toml::to_string(profile).unwrap()).unwrap();
}

/// Probes `device`, which is `hidden`, and checks what any probed profile must hold.
fn probed(folder: &Path, device: &str, hidden: &Profile) -> (Profile, String) {
    let (status, report, errors) = fgpu(folder, &format!("probe --device {device}"));
    assert_eq!(status, Some(0), "{errors}");
    assert!(
        report.contains("simulated") && !report.contains("measured"),
        "{report}"
    );
    let text = fs::read_to_string(folder.join(format!("{}-probed.toml", hidden.name))).unwrap();
    for line in text
        .lines()
        .filter(|line| line.contains(" = ") && *line != "format = 1")
    {
        assert!(
            line.contains(" # simulated") || line.contains(" # assumed"),
            "{line}"
        );
    }

    let found = Profile::parse(&text).unwrap();
    let in_page = |hash: &XorHash| hash.restricted_to(LINE_BITS);
    assert_eq!(in_page(&found.color_masks), in_page(&hidden.color_masks));
    assert_eq!(
        in_page(&found.dram.module_masks),
        in_page(&hidden.dram.module_masks)
    );
    assert_eq!(
        found.color_masks.restricted_to(!(PAGE.0 - 1)).rank(),
        hidden.color_masks.rank()
    );
    assert_eq!(found.l2_size(), hidden.l2_size());
    assert_eq!(found.layout().sm_sides, hidden.layout().sm_sides);
    for (found, hidden) in [
        (found.l2.latency.0 as f64, hidden.l2.latency.0 as f64),
        (found.dram.latency.0 as f64, hidden.dram.latency.0 as f64),
        (found.dram.gb_per_s, hidden.dram.gb_per_s),
    ] {
        assert!((found / hidden - 1.0).abs() < 0.1, "{found} for {hidden}");
    }
    (found, report)
}

#[test]
fn a_chip_with_one_side_gets_a_profile_that_runs() {
    let (folder, hidden) = (tempdir().unwrap(), Profile::built_in("gtx1080").unwrap());
    save(
        folder.path(),
        "gtx1080-probed.toml",
        &Profile::built_in("v100").unwrap(),
    );
    let (found, report) = probed(folder.path(), "GTX1080", &hidden);
    assert_eq!((found.l2.ways, found.dram.bank_masks.rank()), (16, 4));
    assert!(report.contains("2, by the masks [0xc3000]"), "{report}");

    let manifest = r#"name = "tiny"
        sweep = [{ device = "gtx1080-probed.toml", partitions = [2], mechanisms = ["sm-color"], workloads = ["va"], interferers = ["va"] }]
        workload.va.elements = 4096
        sampling.sim.time = "0 us""#;
    fs::write(folder.path().join("m.toml"), manifest).unwrap();
    let (status, _, errors) = fgpu(folder.path(), "run m.toml");
    assert_eq!(status, Some(0), "{errors}");
}

fn assert_gpcs_and_link_are_found(hidden: &Profile) {
    let folder = tempdir().unwrap();
    save(folder.path(), "chip.toml", hidden);
    let (mut found, report) = probed(folder.path(), "chip.toml", hidden);
    // Nothing tells which side is the first.
    found.gpcs.sort();
    assert_eq!(found.gpcs, hidden.gpcs);
    assert!(report.contains("0xb3000"), "{report}");
    let [link, truth] = [&found, hidden].map(|chip| chip.crossbar.link.as_ref().unwrap());
    assert!(link.latency.0.abs_diff(truth.latency.0) < 20, "{link:?}");
    let share = link.bytes_per_cycle / truth.bytes_per_cycle;
    assert!((0.92..=1.02).contains(&share), "{link:?}");
}

#[test]
fn a_chip_with_two_sides_gets_its_gpcs_and_its_link() {
    // Measuring a rate takes traffic in proportion to the L2 and the SMs.
    let mut small = Profile::built_in("h100").unwrap();
    small.gpcs = vec![vec![2, 4, 4, 6], vec![4, 4, 4, 4]];
    small.l2.set_masks = XorHash::new(&small.l2.set_masks.masks()[..5]);
    small.dram.gb_per_s = 1000.0;
    small.crossbar.link.as_mut().unwrap().bytes_per_cycle = 150.0;
    assert_gpcs_and_link_are_found(&small);
}

#[test]
#[ignore = "slow"]
fn the_h100_gets_its_gpcs_and_its_link() {
    assert_gpcs_and_link_are_found(&Profile::built_in("h100").unwrap());
}

#[test]
fn a_chip_without_colors_gets_no_profile() {
    let (folder, mut chip) = (tempdir().unwrap(), Profile::built_in("gtx1080").unwrap());
    let mut masks = chip.dram.module_masks.masks().to_vec();
    masks[2] |= 0x200;
    chip.dram.module_masks = XorHash::new(masks);
    (chip.color_masks, chip.color_sides) = (XorHash::default(), vec![0]);
    save(folder.path(), "chip.toml", &chip);
    let (status, _, errors) = fgpu(folder.path(), "probe --device chip.toml --out out.toml");
    assert_eq!(status, Some(1), "{errors}");
    assert!(
        errors.contains("sm work") && errors.contains("No profile"),
        "{errors}"
    );
    assert!(!folder.path().join("out.toml").exists());
}

#[test]
fn bad_input_is_refused_before_any_work() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("notes.toml"), "mine = true").unwrap();
    save(
        folder.path(),
        "chip.toml",
        &Profile::built_in("v100").unwrap(),
    );
    for (args, cause) in [
        ("--backend sim", "needs `--device`"),
        ("--backend sim --device v100 --gpu 0", "--gpu needs"),
        ("--device v10", "v100"),
        ("--device notes.toml", "unknown key `mine`"),
        ("--device v100 --out notes.toml", "not a device profile"),
        ("--device v100 --out .", "not a file's name"),
        ("--device v100 --out new/", "not a file's name"),
        (
            "--device v100 --out absent/out.toml",
            "folder does not exist",
        ),
        (
            "--device chip.toml --out ./chip.toml",
            "the profile to simulate",
        ),
    ] {
        let (status, report, errors) = fgpu(folder.path(), &format!("probe {args}"));
        assert_eq!((status, report.as_str()), (Some(2), ""), "{args}: {errors}");
        assert!(errors.contains(cause), "{args}: {errors}");
    }
    assert_eq!(
        fs::read_to_string(folder.path().join("notes.toml")).unwrap(),
        "mine = true"
    );
}

#[test]
fn the_profiles_in_kept_results_open() {
    let results = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/results");
    let mut opened = 0;
    for folder in fs::read_dir(results).unwrap() {
        let Ok(text) = fs::read_to_string(folder.unwrap().path().join("run.json")) else {
            continue;
        };
        let record: serde_json::Value = serde_json::from_str(&text).unwrap();
        for device in record["hardware"].as_array().unwrap() {
            let kept: Option<Profile> = serde_json::from_value(device["profile"].clone()).unwrap();
            opened += kept.map_or(0, |profile| profile.validate().map(|()| 1).unwrap());
        }
    }
    assert!(opened > 0);
}
