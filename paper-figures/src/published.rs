//! The paper's numbers as a reference. `data/paper.toml` holds them, with their source.

use std::collections::BTreeMap;
use std::iter::once;

use fgpu_analysis::Label;
use fgpu_analysis::comparison::{Conflicts, Curve, Key, Origin, Runtime, Side, Split, Variation};
use fgpu_core::{Confinement, Mechanism};
use serde::Deserialize;

#[derive(Deserialize)]
struct Data {
    workloads: Vec<Label>,
    interferers: Vec<Label>,
    setting: Vec<Setting>,
    row_conflicts: Conflicts,
    curve: Vec<Cycles>,
}

#[derive(Deserialize)]
struct Setting {
    #[serde(flatten)]
    split: Split,
    variation_pct: MeanAndMax,
    #[serde(default)]
    bars: BTreeMap<Label, [f64; 4]>,
}

#[derive(Deserialize)]
struct MeanAndMax {
    mean: f64,
    max: f64,
}

#[derive(Deserialize)]
struct Cycles {
    device: Label,
    case: Label,
    cycles: Vec<f64>,
}

/// Figs. 4, 8, 9a and 9b, and Tables III and IV.
pub fn paper() -> Side {
    let data: Data = toml::from_str(include_str!("../data/paper.toml")).expect("it is well formed");
    let variation = |setting: &Setting| Variation {
        split: setting.split.clone(),
        workloads: data.workloads.clone(),
        interferers: data.interferers.clone(),
        mean_pct: setting.variation_pct.mean,
        max_pct: setting.variation_pct.max,
    };
    let curve = |curve: Cycles| Curve {
        device: curve.device,
        case: curve.case,
        points: (1..).zip(curve.cycles).collect(),
    };
    Side {
        name: "paper".parse().expect("this is a label"),
        origin: Origin::Published,
        cells: (data.setting.iter())
            .flat_map(|setting| setting.cells(&data.interferers))
            .collect(),
        variation: data.setting.iter().map(variation).collect(),
        curves: data.curve.into_iter().map(curve).collect(),
        conflicts: vec![data.row_conflicts],
    }
}

impl Setting {
    fn cells(&self, interferers: &[Label]) -> impl Iterator<Item = Runtime> {
        let is_confined = self.split.mechanism != Mechanism::MpsQos.into();
        self.bars.iter().flat_map(move |(workload, bars)| {
            let neighbors = once(Label::idle()).chain(interferers.iter().cloned());
            neighbors.zip(bars).map(move |(interferer, &bar)| Runtime {
                key: Key {
                    split: self.split.clone(),
                    workload: workload.clone(),
                    interferer,
                },
                mean_us: None,
                ratio: bar / bars[0],
                normalized: bar,
                confinement: is_confined.then_some(Confinement::Persistent),
                intervals: Default::default(),
            })
        })
    }
}
