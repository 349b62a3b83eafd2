//! A kernel's trace, or a list and that kernel with a zero byte between them.

#![no_main]

mod replay;

use fgpu_replay::Replay;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut files = bytes.splitn(2, |&byte| byte == 0);
    let (first, kernel) = (files.next().unwrap(), files.next().unwrap_or_default());
    // A list could name any file of this machine.
    if !first.contains(&b'/') {
        replay::write("kernel-1.traceg", kernel);
        replay::assert_is_sound(Replay::from_trace(&replay::write("input", first)));
    }
});
