//! A recording, or what its gzip stream holds, which then gets a right checksum.

#![no_main]

mod replay;

use std::io::Write;

use fgpu_replay::Replay;
use flate2::Compression;
use flate2::write::GzEncoder;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = if bytes.starts_with(b"FGPU") {
        bytes.to_vec()
    } else {
        let mut file = GzEncoder::new(b"FGPU-REC\x01\0\0\0".to_vec(), Compression::none());
        file.write_all(bytes).unwrap();
        file.finish().unwrap()
    };
    replay::assert_is_sound(Replay::open(&replay::write("input", &file)));
});
