//! The instances into which MIG (Multi-Instance GPU) cuts a card. fgpu only models them.
//!
//! The shapes and their placements are those of NVIDIA's MIG User Guide, as `nvidia-smi mig -lgip`
//! and `-lgipp` list them. A color stands for each of the eight memory slices.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::{ColorSet, Layout, Partition, SmSet};

const MEMORY_SLICES: usize = 8;
const MOST_INSTANCES: usize = 7;

/// A profile of a GPU instance, on any card.
struct Shape {
    name: &'static str,
    memory_slices: usize,
    /// The memory slices at which it may begin. `3g` leaves more room for others at the far end.
    starts: &'static [usize],
}

#[rustfmt::skip]
const SHAPES: [Shape; 5] = [
    Shape { name: "1g", memory_slices: 1, starts: &[0, 1, 2, 3, 4, 5, 6] },
    Shape { name: "2g", memory_slices: 2, starts: &[0, 2, 4] },
    Shape { name: "3g", memory_slices: 4, starts: &[4, 0] },
    Shape { name: "4g", memory_slices: 4, starts: &[0] },
    Shape { name: "7g", memory_slices: 8, starts: &[0] },
];

/// By card, the SMs of each shape.
const CARDS: [(&str, [usize; SHAPES.len()]); 2] = [
    ("a100", [14, 28, 42, 56, 98]),
    ("h100", [16, 32, 60, 64, 132]),
];

/// The instances that one device offers.
pub struct Mig<'a> {
    layout: &'a Layout,
    sms: [usize; SHAPES.len()],
}

impl<'a> Mig<'a> {
    /// Those of `layout`, or why it has none.
    pub fn of(layout: &'a Layout) -> Result<Self, String> {
        let card = CARDS.iter().find(|(name, _)| *name == layout.name);
        let mig = card.map(|&(_, sms)| Self { layout, sms });
        // A variant of a card's profile may lack the SMs or the colors for its instances.
        let has_room = |mig: &Self| {
            layout.color_count() == MEMORY_SLICES && mig.place(&[SHAPES.len() - 1]).is_some()
        };
        mig.filter(has_room).ok_or_else(|| {
            format!(
                "mig is modeled for the a100 and the h100, with their SMs and eight colors, and \
                 not for this {}",
                layout.name
            )
        })
    }

    /// The SMs and colors of the instances whose SMs come nearest to `weights`.
    pub(crate) fn split(&self, weights: &[usize]) -> Result<Vec<(SmSet, ColorSet)>, String> {
        if weights.len() > MOST_INSTANCES {
            let count = weights.len();
            return Err(format!(
                "MIG has at most {MOST_INSTANCES} instances, not {count}"
            ));
        }
        let per_weight = self.layout.sm_count() as f64 / weights.iter().sum::<usize>() as f64;
        let distance = |shapes: &Vec<usize>| -> f64 {
            let gap = |(&shape, &weight)| self.gap(shape, per_weight * f64::from(weight as u32));
            shapes.iter().zip(weights).map(gap).sum()
        };
        // Equal weights get equal instances, as they get equal shares under other mechanisms.
        let classes = Vec::from_iter(weights.iter().unique());
        let choices = classes.iter().map(|_| 0..SHAPES.len());
        let of_tenants = |choice: Vec<usize>| {
            let class = |weight| classes.iter().position(|&it| it == weight);
            Vec::from_iter(weights.iter().filter_map(|it| Some(choice[class(it)?])))
        };
        (choices.multi_cartesian_product().map(of_tenants))
            .filter(|shapes| starts(shapes).is_some())
            .sorted_by(|a, b| distance(a).total_cmp(&distance(b)))
            .find_map(|shapes| self.place(&shapes))
            .ok_or_else(|| format!("{} has too few SMs for them", self.layout.name))
    }

    fn gap(&self, shape: usize, wanted: f64) -> f64 {
        (self.sms[shape] as f64 - wanted).powi(2)
    }

    fn shape_of(&self, partition: &Partition) -> Option<usize> {
        let size = (partition.sms.len(), partition.colors.len());
        (0..SHAPES.len()).find(|&it| (self.sms[it], SHAPES[it].memory_slices) == size)
    }

    /// Refuses partitions that are no instances, or that the card could not hold together.
    pub fn check(&self, partitions: &[Partition]) -> Result<(), String> {
        let shapes: Option<Vec<_>> = partitions.iter().map(|it| self.shape_of(it)).collect();
        if shapes.and_then(|it| starts(&it)).is_some() {
            return Ok(());
        }
        let sizes = (SHAPES.iter().zip(self.sms))
            .map(|(shape, sms)| format!("{sms} and {} ({})", shape.memory_slices, shape.name));
        Err(format!(
            "the partitions are no set of MIG's instances, whose SMs and colors on {} are {}; \
             `equal` and `weighted` choose among those",
            self.layout.name,
            sizes.format(", ")
        ))
    }

    /// An instance has the colors of its memory slices, and SMs of their side.
    fn place(&self, shapes: &[usize]) -> Option<Vec<(SmSet, ColorSet)>> {
        let layout = self.layout;
        let slices = (0..layout.color_count()).sorted_by_key(|&it| layout.color_sides[it]);
        let (slices, mut free) = (Vec::from_iter(slices), Vec::from_iter(0..layout.sm_count()));
        let instance = |(&shape, start): (&usize, usize)| {
            let colors = &slices[start..start + SHAPES[shape].memory_slices];
            let is_near = |sm: &mut usize| {
                (colors.iter()).any(|&it| layout.color_sides[it] == layout.sm_sides[*sm])
            };
            let sms = SmSet::from_iter(free.extract_if(.., is_near).take(self.sms[shape]));
            (sms.len() == self.sms[shape]).then(|| (sms, colors.iter().copied().collect()))
        };
        shapes.iter().zip(starts(shapes)?).map(instance).collect()
    }
}

/// The first memory slice of each of `shapes`, if all fit on one card. The largest choose first.
fn starts(shapes: &[usize]) -> Option<Vec<usize>> {
    let (mut is_taken, mut starts) = ([false; MEMORY_SLICES], vec![0; shapes.len()]);
    for index in (0..shapes.len()).sorted_by_key(|&it| Reverse(shapes[it])) {
        let shape = &SHAPES[shapes[index]];
        let slices = |start: usize| start..start + shape.memory_slices;
        let is_free = |&start: &usize| !is_taken[slices(start)].contains(&true);
        starts[index] = shape.starts.iter().copied().find(is_free)?;
        is_taken[slices(starts[index])].fill(true);
    }
    Some(starts)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Profile;

    fn sizes(card: &str, weights: &[usize]) -> Result<Vec<(usize, usize)>, String> {
        let layout = Profile::built_in(card).unwrap().layout();
        let instances = Mig::of(&layout)?.split(weights)?;
        Ok(Vec::from_iter(
            instances.iter().map(|it| (it.0.len(), it.1.len())),
        ))
    }

    #[test]
    fn weights_get_the_nearest_instances_that_fit_together() {
        assert_eq!(sizes("h100", &[1]).unwrap(), [(132, 8)]);
        assert_eq!(sizes("h100", &[1, 1]).unwrap(), [(60, 4); 2]);
        assert_eq!(sizes("h100", &[1, 1, 1]).unwrap(), [(32, 2); 3]);
        assert_eq!(sizes("h100", &[1; 4]).unwrap(), [(16, 1); 4]);
        assert_eq!(sizes("h100", &[1; 7]).unwrap(), [(16, 1); 7]);
        assert_eq!(sizes("a100", &[3, 4]).unwrap(), [(42, 4), (56, 4)]);
        assert_eq!(
            sizes("a100", &[4, 2, 1]).unwrap(),
            [(56, 4), (28, 2), (14, 1)]
        );
    }

    #[test]
    fn what_mig_cannot_do_is_refused() {
        assert!(sizes("h100", &[1; 8]).unwrap_err().contains("at most 7"));
        assert!(sizes("v100", &[1, 1]).unwrap_err().contains("this v100"));
        let layout = Profile::built_in("h100").unwrap().layout();
        let of = |sms| Partition::new((0..sms).collect(), (0..4).collect(), layout.memory);
        let check = |partitions: &[Partition]| Mig::of(&layout).unwrap().check(partitions);
        assert_eq!(check(&[of(64), of(60)]), Ok(()));
        assert!(check(&[of(64), of(64)]).is_err() && check(&[of(66)]).is_err());
    }
}
