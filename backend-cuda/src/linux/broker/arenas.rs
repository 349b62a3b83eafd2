//! Which pages a partition's colors call for, and how much memory a workload then takes.

use anyhow::{Result, bail, ensure};
use fgpu_core::{Bytes, ColorSet, Layout, Mechanism, PAGE, Partition, Program};

/// A tenant's logical page is one physical page in each arena.
///
/// A chunk's color is its parities under the masks XOR its page's label. The tenant sends the
/// chunk to the arena numbered by those parities, so that arena needs pages labeled `color ^ arena`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arenas {
    pub masks: Vec<u32>,
    color: usize,
}

impl Arenas {
    /// The arenas of a partition, if the mechanism colors memory.
    pub fn of(layout: &Layout, mechanism: Mechanism, colors: &ColorSet) -> Result<Option<Self>> {
        if !mechanism.colors_memory() {
            return Ok(None);
        }
        let (masks, color) = match colors.iter().collect::<Vec<_>>()[..] {
            _ if colors.len() == layout.color_count() => (Vec::new(), 0),
            [color] => {
                let masks = layout
                    .color_masks
                    .masks()
                    .iter()
                    .map(|&mask| mask.try_into());
                (masks.collect::<Result<_, _>>()?, color)
            }
            _ => bail!("on a card a partition has one color or all of them, not {colors}"),
        };
        Ok(Some(Self { masks, color }))
    }

    /// The label of each arena's pages.
    pub fn labels(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let color = self.color;
        (0..1 << self.masks.len()).map(move |arena| color ^ arena)
    }
}

/// The logical pages of a program's buffers, each of which starts a page.
pub fn pages_of(program: &Program) -> u64 {
    let pages = program
        .buffers
        .iter()
        .map(|buffer| buffer.size.0.div_ceil(PAGE.0));
    pages.fold(0, u64::saturating_add)
}

/// The physical memory that a program holds. A colored tenant's pages are private, so it also
/// holds the chunks of other colors in them.
pub fn held_by(program: &Program, arenas: Option<&Arenas>) -> Bytes {
    let copies = arenas.map_or(1, |arenas| arenas.labels().len()) as u64;
    Bytes(pages_of(program).saturating_mul(copies * PAGE.0))
}

/// Refuses a program that would exceed its partition's memory limit.
pub fn check_fit(
    layout: &Layout,
    mechanism: Mechanism,
    program: &Program,
    partition: &Partition,
) -> Result<()> {
    let arenas = Arenas::of(layout, mechanism, &partition.colors)?;
    let held = held_by(program, arenas.as_ref());
    ensure!(
        held <= partition.memory_limit,
        "buffers of {} take {held} of pages under {mechanism}, but the partition has {}",
        program.footprint(),
        partition.memory_limit
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Role, XorHash};

    use super::*;

    fn layout() -> Layout {
        Layout {
            name: "toy".into(),
            sm_sides: vec![0, 1],
            sm_gpcs: vec![0, 1],
            sm_grain: 1,
            color_masks: XorHash::new([0xB3000]),
            color_sides: vec![0, 1],
            memory: Bytes::gib(1),
        }
    }

    #[test]
    fn every_chunk_lands_in_the_partitions_color() {
        let layout = layout();
        for color in 0..2 {
            let arenas = Arenas::of(&layout, Mechanism::SmColor, &[color].into_iter().collect());
            let labels: Vec<_> = arenas.unwrap().unwrap().labels().collect();
            for offset in (0..PAGE.0).step_by(4096) {
                let parity = layout.color_masks.index(offset);
                assert_eq!(labels[parity] ^ parity, color);
            }
        }
    }

    #[test]
    fn the_limit_counts_the_unused_half_of_private_pages() {
        let mut program = Program::new("");
        program.buffer("a", Role::Input, Bytes::mib(5));
        let fit = |mechanism, colors: &str| {
            let partition = Partition::new(
                "0".parse().unwrap(),
                colors.parse().unwrap(),
                Bytes::mib(11),
            );
            check_fit(&layout(), mechanism, &program, &partition).map_err(|e| e.to_string())
        };
        assert_eq!(fit(Mechanism::Sm, "0"), Ok(()));
        assert_eq!(fit(Mechanism::SmColor, "0-1"), Ok(()));
        assert_eq!(
            fit(Mechanism::SmColor, "0").unwrap_err(),
            "buffers of 5.0 MiB take 12.0 MiB of pages under sm-color, but the partition has 11.0 MiB"
        );
    }
}
