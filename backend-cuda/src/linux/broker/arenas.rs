//! Which pages a partition's colors call for, and how much memory a workload then takes.

use anyhow::{Result, ensure};
use fgpu_core::{Bytes, Layout, Mechanism, PAGE, Pages, Partition, Program, XorHash};
use serde::{Deserialize, Serialize};

use crate::linux::compiler::Compiled;
use crate::linux::runtime::Variables;

/// A tenant's logical page is one physical page in each arena.
///
/// A chunk's color is its parities under the masks XOR its page's label. The tenant sends the chunk
/// to the arena that its parities number, so each arena needs pages of another label. Colors that
/// the tenant need not tell apart form a class, and the larger the classes, the fewer the arenas.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arenas {
    /// The address masks that number the arenas.
    pub masks: Vec<u32>,
    pub pages: Pages,
    /// A bit for each of the partition's colors.
    pub colors: u64,
    color_count: usize,
    /// The class of a color.
    class: XorHash,
    /// The classes that make up the partition's colors.
    own_classes: Vec<usize>,
}

impl Arenas {
    /// The arenas of a partition, if the mechanism colors memory.
    pub fn of(layout: &Layout, mechanism: Mechanism, partition: &Partition) -> Option<Self> {
        if !mechanism.colors_memory() {
            return None;
        }
        let (colors, all) = (&partition.colors, 0..layout.color_count());
        let keeps_colors = |&step: &usize| colors.iter().all(|own| colors.contains(own ^ step));
        let steps: Vec<usize> = all.clone().filter(keeps_colors).collect();
        let is_even = |bits: usize| bits.count_ones().is_multiple_of(2);
        let ignores_steps = |bits: &usize| steps.iter().all(|step| is_even(step & bits));
        let selectors = all.filter(ignores_steps).map(|bits| bits as u64);
        let class = XorHash::new(selectors.collect::<Vec<_>>()).canonical();

        let address_masks = class.after(&layout.color_masks);
        let mut own_classes: Vec<_> = colors.iter().map(|own| class.index(own as u64)).collect();
        own_classes.sort_unstable();
        own_classes.dedup();
        Some(Self {
            masks: address_masks
                .masks()
                .iter()
                .map(|&mask| mask as u32)
                .collect(),
            pages: partition.pages,
            colors: colors.iter().map(|color| 1 << color).sum(),
            color_count: layout.color_count(),
            class,
            own_classes,
        })
    }

    pub fn count(&self) -> usize {
        1 << self.masks.len()
    }

    /// Whether a page with `label` can be the one of `arena` behind the logical `page`.
    ///
    /// The partition's classes take turns, so that each gets its share of the chunks.
    pub fn suits(&self, arena: usize, page: usize, label: usize) -> bool {
        let wanted = self.own_classes[(arena + page) % self.own_classes.len()];
        self.class.index(label as u64) ^ arena == wanted
    }
}

/// The logical pages of a program's buffers, each of which starts a page, and of the variables that
/// coloring moves.
pub fn pages_of(mechanism: Mechanism, program: &Program, compiled: &Compiled) -> Result<u64> {
    let mut sizes = Vec::from_iter(program.buffers.iter().map(|buffer| buffer.size));
    if mechanism.colors_memory() {
        sizes.push(Variables::of(&compiled.ptx, &compiled.symbols)?.moved_size());
    }
    let pages = sizes.iter().map(|size| size.0.div_ceil(PAGE.0));
    Ok(pages.fold(0, u64::saturating_add))
}

/// The physical memory that `pages` logical pages keep from other tenants.
pub fn held_by(pages: u64, arenas: Option<&Arenas>) -> Bytes {
    let copies = arenas.map_or(1, |arenas| match arenas.pages {
        Pages::Private => arenas.count(),
        Pages::Shared => arenas.count() * arenas.colors.count_ones() as usize / arenas.color_count,
        Pages::Identity => 1,
    });
    Bytes(pages.saturating_mul(copies as u64 * PAGE.0))
}

/// Refuses a program of so many logical pages that would exceed its partition's memory limit.
pub fn check_fit(
    layout: &Layout,
    mechanism: Mechanism,
    (program, pages): (&Program, u64),
    partition: &Partition,
) -> Result<()> {
    let held = held_by(pages, Arenas::of(layout, mechanism, partition).as_ref());
    ensure!(
        held <= partition.memory_limit,
        "buffers of {} take {held} of pages under {mechanism}, but the partition has {}",
        program.footprint(),
        partition.memory_limit
    );
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use fgpu_core::{CHUNK, ColorSet, Role};

    use super::*;

    pub fn layout() -> Layout {
        Layout {
            name: "toy".into(),
            sm_sides: vec![0, 1],
            sm_gpcs: vec![0, 1],
            sm_grain: 1,
            color_masks: XorHash::new([0xC4000, 0x139000, 0xB3000]),
            color_sides: vec![0, 0, 0, 0, 1, 1, 1, 1],
            memory: Bytes::gib(1),
        }
    }

    pub fn partition(colors: ColorSet) -> Partition {
        Partition::new("0".parse().unwrap(), colors, Bytes::mib(11))
    }

    #[test]
    fn for_every_set_of_colors_the_chunks_fill_those_evenly_and_no_other() {
        let layout = layout();
        for bits in 1..256 {
            let colors: ColorSet = (0..8).filter(|color| bits >> color & 1 == 1).collect();
            let arenas = Arenas::of(&layout, Mechanism::SmColor, &partition(colors.clone()));
            let arenas = arenas.unwrap();
            let select = XorHash::new(arenas.masks.iter().map(|&m| m.into()).collect::<Vec<_>>());
            let mut chunks = [0; 8];
            for page in 0..colors.len() {
                for offset in (0..PAGE.0).step_by(CHUNK.0 as usize) {
                    let label =
                        (0..8).find(|&label| arenas.suits(select.index(offset), page, label));
                    chunks[label.unwrap() ^ layout.color_masks.index(offset)] += 1;
                }
            }
            let expected = std::array::from_fn(|color| 512 * usize::from(colors.contains(color)));
            assert_eq!(chunks, expected, "{colors}");
        }
    }

    #[test]
    fn colors_that_need_no_telling_apart_share_an_arena() {
        let masks = |colors: &str| {
            let partition = partition(colors.parse().unwrap());
            let arenas = Arenas::of(&layout(), Mechanism::SmColor, &partition);
            arenas.unwrap().masks
        };
        assert_eq!(masks("4-7"), [0xB3000]);
        let counts = ["0-7", "2-3", "0-5", "0-2", "6"].map(|colors| masks(colors).len());
        assert_eq!(counts, [0, 2, 2, 3, 3]);
    }

    fn compiled(variables: &str, body: &str) -> Compiled {
        Compiled {
            ptx: format!(".address_size 64 {variables} .entry k() {{ {body} }}"),
            symbols: vec!["k".into()],
            ..Compiled::default()
        }
    }

    #[test]
    fn variables_take_pages_only_where_they_move() {
        let compiled = compiled(".global .u8 v[3000000];", "st.global.u8 [v], 1;");
        let pages = |mechanism| pages_of(mechanism, &Program::new(""), &compiled).unwrap();
        assert_eq!([Mechanism::SmColor, Mechanism::Sm].map(pages), [2, 0]);
    }

    #[test]
    fn the_limit_counts_the_unused_chunks_of_private_pages() {
        let mut program = Program::new("");
        program.buffer("a", Role::Input, Bytes::mib(5));
        let fit = |mechanism, colors: &str, pages| {
            let mut partition = partition(colors.parse().unwrap());
            partition.pages = pages;
            let logical = pages_of(mechanism, &program, &compiled("", "")).unwrap();
            check_fit(&layout(), mechanism, (&program, logical), &partition)
                .map_err(|e| e.to_string())
        };
        assert_eq!(fit(Mechanism::Sm, "0", Pages::Private), Ok(()));
        assert_eq!(fit(Mechanism::SmColor, "0-7", Pages::Private), Ok(()));
        assert_eq!(fit(Mechanism::SmColor, "0", Pages::Shared), Ok(()));
        assert_eq!(
            fit(Mechanism::SmColor, "0-3", Pages::Private).unwrap_err(),
            "buffers of 5.0 MiB take 12.0 MiB of pages under sm-color, but the partition has 11.0 MiB"
        );
    }
}
