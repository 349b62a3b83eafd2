//! Finds the arguments from which kernels can take the high word of every address.
//!
//! The word is no constant of the PTX, because the driver's cache of compiled kernels would then
//! miss in each new process.

use std::collections::BTreeMap;
use std::ops::Range;

use fgpu_core::{Arg, Program, Step};
use fgpu_ptx::Module;

/// The anchors of a program whose buffers all have one high word; see [`Module::anchor`].
#[derive(Clone, Debug)]
pub struct Anchors {
    word: u64,
    /// For each kernel that has one, the first parameter that points into a buffer in every launch.
    parameters: Vec<(String, usize)>,
}

impl Anchors {
    /// `symbols` are those of the program's kernels, and `buffers` the addresses of all its buffers.
    pub fn find(
        program: &Program,
        symbols: &[String],
        buffers: impl IntoIterator<Item = Range<u64>>,
    ) -> Option<Self> {
        let launches = program.steps.iter().filter_map(|step| match step {
            Step::Launch(launch) => Some(launch),
            _ => None,
        });
        let is_in_buffer = |arg: &Arg| match arg {
            Arg::Buffer(_) => true,
            Arg::Within(buffer, offset) => *offset <= program.buffers[buffer.index()].size.0,
            _ => false,
        };
        let pointers = launches.map(|launch| {
            let is_pointer = launch.args.iter().map(is_in_buffer);
            (&*symbols[launch.kernel.index()], is_pointer.collect())
        });
        Self::of_launches(pointers, buffers)
    }

    /// Each launch is its kernel's symbol, and whether each of its arguments points into a buffer.
    pub fn of_launches<'a>(
        launches: impl Iterator<Item = (&'a str, Vec<bool>)>,
        buffers: impl IntoIterator<Item = Range<u64>>,
    ) -> Option<Self> {
        let mut always: BTreeMap<&str, Vec<bool>> = BTreeMap::new();
        for (symbol, now) in launches {
            let so_far = always.entry(symbol).or_insert_with(|| now.clone());
            *so_far = so_far
                .iter()
                .zip(now)
                .map(|(&so_far, now)| so_far && now)
                .collect();
        }
        let anchor = |(symbol, always): (&str, Vec<bool>)| {
            Some((symbol.to_owned(), always.iter().position(|&it| it)?))
        };
        let mut buffers = buffers.into_iter().peekable();
        let anchors = Self {
            word: high_word(buffers.peek()?.start),
            parameters: always.into_iter().filter_map(anchor).collect(),
        };
        buffers.all(|it| anchors.cover(it)).then_some(anchors)
    }

    /// Whether anchored kernels can reach these addresses. An argument may point just past a buffer,
    /// so the end counts too.
    pub fn cover(&self, addresses: Range<u64>) -> bool {
        [addresses.start, addresses.end].map(high_word) == [self.word; 2]
    }

    pub(super) fn apply(&self, module: &mut Module) {
        for (symbol, parameter) in &self.parameters {
            module.anchor(symbol, *parameter);
        }
    }
}

fn high_word(address: u64) -> u64 {
    address >> u32::BITS
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Bytes, Role};

    use super::*;

    const WORD: u64 = 1 << 32;

    #[test]
    fn an_anchor_points_into_a_buffer_in_every_launch_of_its_symbol() {
        let mut program = Program::new("");
        let buffer = program.buffer("b", Role::Output, Bytes(64));
        let (start, null) = (Arg::Buffer(buffer), Arg::Integer(0));
        let [end, beyond] = [64, 65].map(|offset| Arg::Within(buffer, offset));
        let launches = [
            ("twice", [start, start, start]),
            ("twice", [null, beyond, end]),
            ("numbers", [null, Arg::U64(WORD), null]),
        ];
        for (name, args) in launches {
            let kernel = program.kernel(name, 32, Bytes(0));
            program.launch(kernel, 1, 32, args);
        }
        program.kernel("unused", 32, Bytes(0));
        let symbols = Vec::from_iter(program.kernels.iter().map(|it| it.name.clone()));
        let anchors = Anchors::find(&program, &symbols, Some(WORD..WORD + 64));
        assert_eq!(anchors.unwrap().parameters, [("twice".to_owned(), 2)]);
    }

    #[test]
    fn all_buffers_and_their_ends_must_have_one_high_word() {
        let is_anchored =
            |second| Anchors::find(&Program::new(""), &[], [WORD..WORD + 64, second]).is_some();
        assert!(is_anchored(WORD + 64..2 * WORD - 1));
        assert!(!is_anchored(WORD + 64..2 * WORD));
        assert!(!is_anchored(WORD - 64..WORD));
        assert!(!is_anchored(2 * WORD..2 * WORD + 64));
    }
}
