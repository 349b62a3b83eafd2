//! The files of a trace: their versions, their list, and what is wrong with them.

use std::io::Write;
use std::path::Path;

use fgpu_core::{BackendKind, Bytes, Dim3, Program, Step, Workload};
use fgpu_replay::{Replay, Traffic};
use lzma_rust2::{XzOptions, XzWriter};
use tempfile::TempDir;

use crate::{all_ops, assert_refused, opened, saved};

pub fn header(version: u32, grid: &str, threads: u32) -> String {
    format!(
        "-kernel name = _Z4workPf\n-kernel id = 1\n-grid dim = ({grid})\n\
         -block dim = ({threads},1,1)\n-shmem = 512\n-nregs = 24\n-binary version = 80\n\
         -cuda stream id = 0\n-shmem base_addr = 0x00007f1000000000\n\
         -local mem base_addr = 0x00007f2000000000\n-nvbit version = 1.7\n\
         -accelsim tracer version = {version}\n\n\
         #traces format = threadblock_x threadblock_y threadblock_z warpid_tb PC mask\n\n"
    )
}

/// Each warp's text has an instruction a line.
pub fn block(place: &str, warps: &[String]) -> String {
    let warp = |(index, text): (usize, &String)| {
        let count = text.lines().count();
        format!("warp = {index}\ninsts = {count}\n{text}\n\n")
    };
    let warps: String = warps.iter().enumerate().map(warp).collect();
    format!("#BEGIN_TB\n\nthread block = {place}\n\n{warps}#END_TB\n\n")
}

/// Two blocks of two warps. Each loads a line, and stores two sectors that lie apart.
pub fn sample(version: u32) -> String {
    let tail = ["", "", "0 ", "0 0 NoVal "][version as usize - 3];
    let warp = |nth: u64| {
        let [from, to] = [0x7f00_0000_0000, 0x7f00_0040_0000].map(|base: u64| base + 128 * nth);
        format!(
            "0000 ffffffff 1 R2 MOV 0 0 {tail}\n\
             0010 ffffffff 1 R4 LDG.E 1 R2 4 1 {from:#x} 4 {tail}\n\
             0020 00000005 0 STG.E 2 R2 R4 4 2 {to:#x} 64 {tail}\n\
             0030 ffffffff 0 EXIT 0 0 {tail}"
        )
    };
    let blocks = [("0,0,0", [0, 1]), ("0,1,0", [2, 3])];
    let blocks = blocks.map(|(place, warps)| block(place, &warps.map(warp)));
    header(version, "1,2,1", 40) + &blocks.concat()
}

pub fn packed(text: &str) -> Vec<u8> {
    let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    writer.write_all(text.as_bytes()).unwrap();
    writer.finish().unwrap()
}

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

/// Reads the first of these files.
pub fn read_files(files: &[(&str, &[u8])]) -> fgpu_replay::Result<Replay> {
    Replay::from_trace(&folder(files).path().join(files[0].0))
}

pub fn read(text: impl AsRef<[u8]>) -> fgpu_replay::Result<Replay> {
    read_files(&[("kernel-1.traceg", text.as_ref())])
}

#[track_caller]
fn assert_is_the_sample(replay: fgpu_replay::Result<Replay>) {
    let (replay, sample) = (replay.unwrap(), read(sample(5)).unwrap());
    assert_eq!(replay.program(), sample.program());
    assert_eq!(all_ops(&replay), all_ops(&sample));
}

#[test]
fn a_trace_gives_its_launch_and_its_traffic() {
    let replay = read(sample(5)).unwrap();
    let Program { kernels, steps, .. } = replay.program();
    let ([kernel], [Step::Launch(launch)]) = (&kernels[..], &steps[..]) else {
        panic!("{steps:?}");
    };
    assert_eq!(kernel.name, "_Z4workPf");
    assert_eq!((kernel.registers, kernel.shared_memory), (24, Bytes(512)));
    assert_eq!(
        [launch.grid, launch.block],
        [[1, 2, 1], [40, 1, 1]].map(Dim3)
    );
    let traffic = Traffic {
        loaded: Bytes(4 * 128),
        stored: Bytes(4 * 64),
        footprint: Bytes(4 * 192),
    };
    assert_eq!(Traffic::of(&replay), traffic);
    assert!(replay.refusal(BackendKind::Cuda).is_some());
    assert_refused(replay.check_is_of(replay.program()), "made from a trace");
    assert_is_the_sample(opened(&saved(&replay)));
}

#[test]
fn the_samples_have_their_traffic() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/replay/samples");
    for (name, bytes) in [
        ("kernelslist.g", [544, 128, 672]),
        ("version-6.traceg", [1408, 0, 1408]),
    ] {
        let traffic = Traffic::of(&Replay::from_trace(&folder.join(name)).unwrap());
        assert_eq!(
            [traffic.loaded, traffic.stored, traffic.footprint],
            bytes.map(Bytes)
        );
    }
}

#[test]
fn every_version_gives_the_same() {
    for version in 3..=6 {
        assert_is_the_sample(read(sample(version)));
    }
    let values = sample(6).replace("NoVal", "Val 1 0x2a");
    assert_is_the_sample(read(values.replace("1 R2 MOV 0", "1 R2 MOV 1 UR4")));
    let numbered = sample(4).replace("\n00", "\n17 00");
    let key = "-enable lineinfo = 1\n-nregs";
    assert_is_the_sample(read(numbered.replace("-nregs", key)));
}

#[test]
fn how_a_file_is_saved_changes_nothing() {
    let text = sample(5);
    assert_is_the_sample(read(format!("\u{feff}{}", text.replace('\n', "\r\n"))));
    assert_is_the_sample(read(text.replace("\n\n", "\n").trim_end()));
    assert_is_the_sample(read(text.replace(" \n", "\n").replace(" R", "\t R")));
    assert_is_the_sample(read(format!(
        "# größe\n{}",
        text.replace('\n', "\n# a note\n")
    )));
    let name = "KERNEL-1.TRACEG";
    assert_is_the_sample(read_files(&[
        ("list.g", name.as_bytes()),
        (name, text.as_bytes()),
    ]));
    assert_is_the_sample(read_files(&[("k.traceg.xz", &packed(&text))]));
    // Parallel packers write several streams.
    let (first, second) = text.split_at(text.len() / 2);
    let streams = [packed(first), packed(second)].concat();
    assert_is_the_sample(read_files(&[("K.TRACEG.XZ", &streams)]));
    let parts: Vec<&str> = text.split("#BEGIN_TB").collect();
    assert_is_the_sample(read([parts[0], parts[2], parts[1]].join("#BEGIN_TB")));
}

#[test]
fn a_list_launches_its_kernels_in_order_on_the_same_memory() {
    let (one, two) = ("kernel-1.traceg", "kernel-2-ctx_0x5.traceg.xz");
    let list = format!(
        "\u{feff}MemcpyHtoD,0x00007f0000000000,512\r\n{two}\r\n\r\n{one}\r\ncudaFree,0x7f00\r\n{two}"
    );
    let folder = folder(&[
        ("kernelslist.g", list.as_bytes()),
        (one, sample(5).as_bytes()),
        (two, &packed(&sample(4).replace("_Z4workPf", "other"))),
    ]);
    let replay = Replay::from_trace(&folder.path().join("kernelslist.g")).unwrap();
    let program = replay.program();
    let names = program.steps.iter().map(|step| match step {
        Step::Launch(launch) => &program.kernels[launch.kernel.index()].name,
        other => panic!("{other:?}"),
    });
    assert_eq!(Vec::from_iter(names), ["other", "_Z4workPf", "other"]);
    assert_eq!(program.kernels.len(), 2);
    let traffic = Traffic::of(&replay);
    assert_eq!(
        [traffic.loaded, traffic.footprint],
        [3 * 512, 768].map(Bytes)
    );
    let files = [one, two].map(|name| folder.path().join(name));
    assert_eq!(replay.further_files(), files);
}

#[test]
fn a_fault_is_named_with_its_file_and_line() {
    for (from, to, words) in [
        (
            "version = 5",
            "version = 1.2",
            "12: the tracer has version 1.2",
        ),
        ("version = 5", "version = 7", "12: the tracer has version 7"),
        (
            "version = 5",
            "version = 6",
            "22: `Val` or `NoVal` is missing",
        ),
        ("-nregs = 24\n", "", "15: the header ends without `-nregs`"),
        (
            "nregs = 24",
            "nregs = 256",
            "6: there are over 255 registers",
        ),
        ("(1,2,1)", "(1,0,1)", "3: a launch has no blocks"),
        ("(1,2,1)", "(1,2)", "3: expected x,y,z"),
        (
            "(1,2,1)",
            "(4294967295,4294967295,9)",
            "16: there are over 67108864 warps",
        ),
        (
            "(1,2,1)",
            "(1,3,1)",
            "55: the file ends after 2 of the grid's 3 blocks",
        ),
        ("(40,1,1)", "(1025,1,1)", "4: there are over 1024 threads"),
        ("(40,1,1)", "(0,1,1)", "4: a block has no threads"),
        (
            "(40,1,1)",
            "(32,1,1)",
            "27: a block of 1 warps has no warp 1",
        ),
        ("(40,1,1)", "(65,1,1)", "34: the block lacks warp 2"),
        ("= 0,1,0", "= 0,0,0", "38: block 0,0,0 comes twice"),
        (
            "= 0,1,0",
            "= 1,0,0",
            "38: the grid (1,2,1) has no block 1,0,0",
        ),
        ("warp = 1", "warp = 0", "27: warp 0 comes twice"),
        (
            "insts = 4",
            "insts = 5",
            "27: the warp ends after 4 of its 5",
        ),
        (
            "insts = 4",
            "insts = 3",
            "25: expected `warp = …` or `#END_TB`",
        ),
        (
            "#BEGIN_TB",
            "0 0 0 0 0000",
            "16: the instructions are not grouped",
        ),
        ("MOV", "MOVE", "22: `MOVE` is no instruction"),
        ("MOV", "TEX.LZ", "22: `TEX.LZ` cannot be replayed"),
        ("4 1 0x7f", "4 3 0x7f", "23: expected the address mode"),
        (
            "4 1 0x7f0000000000 4",
            "0",
            "23: the access has no addresses",
        ),
        (
            "0x7f0000000000 4",
            "0x7f0000000002 4",
            "23: no GPU accesses 4 bytes",
        ),
        ("00000005", "00000007", "24: an immediate is missing"),
        ("00000005", "00000001", "24: expected the end of the line"),
        (
            "4 2 0x7f",
            "4 1 0x7f",
            "24: a stride needs neighboring lanes",
        ),
    ] {
        let refusal = read(sample(5).replacen(from, to, 1));
        assert_refused(refusal, &format!("kernel-1.traceg:{words}"));
    }
}

#[test]
fn a_file_that_is_cut_short_is_never_taken_for_whole() {
    let text = sample(5);
    for length in 0..text.trim_end().len() {
        assert_refused(read(&text[..length]), "kernel-1.traceg:");
    }
    let bytes = packed(&text);
    for length in 0..bytes.len() {
        assert_refused(read_files(&[("k.xz", &bytes[..length])]), "k.xz:");
    }
}

#[test]
fn lists_and_other_files_are_refused_by_name() {
    let list = |text: &str| read_files(&[("list.g", text.as_bytes()), ("kernel-2.tracez", b"")]);
    assert_refused(
        list("MemcpyHtoD,0x10,4\n"),
        "list.g:1: the file names no kernel",
    );
    assert_refused(list("\nsaxpy\n"), "list.g:2: expected a kernel's file");
    assert_refused(list("kernel-1.traceg"), "list.g:1: ");
    assert_refused(list("kernel-1.traceg"), "kernel-1.traceg: ");
    assert_refused(list("kernel-2.tracez"), "`traceDsm` converts it");
    assert_refused(read(packed(&sample(5))), ":1: it cannot be read");
    assert_refused(read(sample(5).replace('\n', "\r")), "end in CR alone");
}
