//! How far a prediction lies from a reference; `docs/reference/tables.md` defines the measures.
#![allow(missing_docs)]

mod choice;
mod curves;
mod deadlines;
mod deviation;
mod limit;
mod quantities;
mod report;
mod side;
mod verdict;

use std::collections::HashMap;
use std::hash::Hash;

use serde::{Deserialize, Serialize};
use statrs::statistics::Statistics;

use crate::tables::round;
use crate::{Estimate, Label, Row, distinct, grouped};
pub use choice::Choice;
pub use curves::{CurveErrorRow, CurvePair};
pub use limit::{IdleLimit, Limit, percentage};
pub use quantities::{Group, Quantity, QuantityErrorRow};
pub use side::{Conflicts, Curve, Intervals, Key, Origin, Runtime, Side, Split, Variation};
pub use verdict::{DEFAULT_THRESHOLD_PCT, Verdict};

/// Why two sides cannot be compared.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Incomparable {
    #[error("{0} with a time that is not positive, or not possible")]
    Impossible(String),
    #[error(
        "{prediction} and {reference} have nothing in common: cells match by device, partitions, \
         mechanism, workload and interferer, scenarios by device, name and policy, all with the \
         values of their axes, and row conflicts by `lines` if they are `contiguous`"
    )]
    Disjoint {
        prediction: String,
        reference: String,
    },
}

/// Something of a cell that is predicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    AloneUs,
    CoRunRatio,
    NormalizedRuntime,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::AloneUs => "runtime alone",
            Self::CoRunRatio => "co-run ratio",
            Self::NormalizedRuntime => "normalized runtime",
        }
    }

    /// As a limit names it.
    fn key(self) -> &'static str {
        match self {
            Self::AloneUs => "alone",
            Self::CoRunRatio => "ratio",
            Self::NormalizedRuntime => "normalized",
        }
    }

    /// What the prediction would be for `cell` if neighbors never interfered.
    fn guess(self, cell: &Runtime) -> Option<f64> {
        match self {
            Self::AloneUs => None,
            Self::CoRunRatio => Some(1.0),
            Self::NormalizedRuntime => Some(cell.normalized / cell.ratio),
        }
    }

    fn of(self, cell: &Runtime) -> Option<Estimate> {
        let (is_idle, intervals) = (cell.key.interferer.is_idle(), cell.intervals);
        let (value, interval) = match self {
            Self::AloneUs => (cell.mean_us.filter(|_| is_idle)?, intervals.mean_us),
            Self::CoRunRatio => ((!is_idle).then_some(cell.ratio)?, intervals.ratio),
            Self::NormalizedRuntime => (cell.normalized, intervals.normalized),
        };
        Some(Estimate { value, interval })
    }
}

/// What both sides say of one thing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Both<T> {
    pub predicted: T,
    pub reference: T,
}

impl Both<Runtime> {
    fn estimates(&self, measure: Measure) -> Option<Both<Estimate>> {
        Some(Both {
            predicted: measure.of(&self.predicted)?,
            reference: measure.of(&self.reference)?,
        })
    }

    fn values(&self, measure: Measure) -> Option<Both<f64>> {
        self.estimates(measure).map(Both::<Estimate>::values)
    }

    /// The same, with the guess of no interference in place of the prediction.
    fn guessed(&self, measure: Measure) -> Option<Both<f64>> {
        Some(Both {
            predicted: measure.guess(&self.predicted)?,
            ..self.values(measure)?
        })
    }
}

impl Both<Estimate> {
    fn values(self) -> Both<f64> {
        Both {
            predicted: self.predicted.value,
            reference: self.reference.value,
        }
    }
}

impl Both<f64> {
    /// Positive if the prediction is too high.
    pub fn error_pct(self) -> f64 {
        if self.predicted == self.reference {
            return 0.0;
        }
        (self.predicted / self.reference - 1.0) * 100.0
    }

    /// Of two co-run ratios, the difference of their slowdowns in percentage points.
    fn points(self) -> f64 {
        (self.predicted - self.reference) * 100.0
    }
}

/// Some absolute errors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Errors {
    pub mean_pct: f64,
    pub max_pct: f64,
}

impl Errors {
    fn of(errors: impl Iterator<Item = f64>) -> Option<Self> {
        let errors: Vec<f64> = errors.map(f64::abs).collect();
        Some(Self {
            max_pct: errors.iter().copied().reduce(f64::max)?,
            mean_pct: errors.mean(),
        })
    }
}

/// A row of `comparison.csv`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ErrorRow {
    pub device: Label,
    pub partitions: usize,
    pub mechanism: Label,
    pub workload: Label,
    pub interferer: Label,
    pub measure: Measure,
    pub predicted: f64,
    pub reference: f64,
    pub error_pct: f64,
    pub predicted_origin: Origin,
    pub reference_origin: Origin,
    pub error_low_pct: Option<f64>,
    pub error_high_pct: Option<f64>,
    pub verdict: Option<Verdict>,
    pub guess: Option<f64>,
    pub guess_error_pct: Option<f64>,
    pub slowdown_points: Option<f64>,
}

impl Row for ErrorRow {
    const FILE: &str = "comparison.csv";
    const HEADER: &str = "device,partitions,mechanism,workload,interferer,measure,predicted,\
                          reference,error_pct,predicted_origin,reference_origin,error_low_pct,\
                          error_high_pct,verdict,guess,guess_error_pct,slowdown_points";
    const OPTIONAL: &[&str] = &[
        "error_low_pct",
        "error_high_pct",
        "verdict",
        "guess",
        "guess_error_pct",
        "slowdown_points",
    ];
}

/// All that two sides have in common. It displays as a report.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub prediction: Side,
    pub reference: Side,
    /// The two sides' only devices, if their names differ. All else has the prediction's name.
    pub devices: Option<Both<Label>>,
    pub cells: Vec<Both<Runtime>>,
    pub variation: Vec<Both<Variation>>,
    pub curves: Vec<CurvePair>,
    pub conflicts: Vec<Both<Conflicts>>,
    pub quantities: Vec<Both<Quantity>>,
    /// The scenarios and policies for which either side says what share of deadlines was missed.
    pub deadlines: Vec<Both<Quantity>>,
    /// The least effect that counts as better or worse.
    pub threshold_pct: f64,
}

impl Comparison {
    pub fn new(mut prediction: Side, mut reference: Side) -> Result<Self, Incomparable> {
        prediction.check()?;
        reference.check()?;
        let devices = rename_device(&mut prediction, &mut reference);
        let own: HashMap<&Key, &Runtime> = by_key(&prediction);
        let theirs = by_key(&reference);
        let cells = prediction.cells.iter().filter_map(|cell| {
            Some(Both {
                reference: Runtime::clone(theirs.get(&cell.key)?),
                predicted: cell.clone(),
            })
        });
        let variation = reference.variation.iter().filter_map(|published| {
            Some(Both {
                predicted: variation_like(published, &own)?,
                reference: published.clone(),
            })
        });
        let their_curves = reference
            .curves
            .iter()
            .map(|it| ((&it.device, &it.case), it));
        let their_curves: HashMap<_, _> = their_curves.collect();
        let curves = (prediction.curves.iter())
            .filter_map(|own| CurvePair::new(own, their_curves.get(&(&own.device, &own.case))?));
        let their_conflicts = reference
            .conflicts
            .iter()
            .map(|it| ((&it.device, it.lines), it));
        let their_conflicts: HashMap<_, _> = their_conflicts.collect();
        let conflicts = prediction.conflicts.iter().filter_map(|own| {
            Some(Both {
                reference: Conflicts::clone(their_conflicts.get(&(&own.device, own.lines))?),
                predicted: own.clone(),
            })
        });
        let mut deadlines = Quantity::pairs(&prediction.deadlines, &reference.deadlines);
        deadlines.retain(Both::has_a_value);
        let all = Self {
            devices,
            cells: cells.collect(),
            variation: variation.collect(),
            curves: curves.collect(),
            conflicts: conflicts.collect(),
            quantities: Quantity::pairs(&prediction.quantities, &reference.quantities),
            deadlines,
            threshold_pct: DEFAULT_THRESHOLD_PCT,
            prediction,
            reference,
        };
        let of_sweeps = all.cells.len() + all.variation.len();
        if of_sweeps + all.curves.len() + all.conflicts.len() + all.quantities.len() == 0 {
            return Err(Incomparable::Disjoint {
                prediction: all.prediction.to_string(),
                reference: all.reference.to_string(),
            });
        }
        Ok(all)
    }

    /// The workloads and interferers that both sides must mean the same by.
    pub fn workloads(&self) -> Vec<&Label> {
        let of_cells = self.keys().flat_map(|key| [&key.workload, &key.interferer]);
        let published = self.variation.iter().map(|both| &both.reference);
        let published = published.flat_map(|it| it.workloads.iter().chain(&it.interferers));
        let of_rows = self
            .quantities
            .iter()
            .flat_map(|it| &it.predicted.workloads);
        let all = of_cells.chain(published).chain(of_rows);
        distinct(all.filter(|name| !name.is_idle()))
    }

    pub fn mechanisms(&self) -> Vec<&Label> {
        distinct(self.keys().map(|key| &key.split.mechanism))
    }

    /// Those that both sides have for some cell.
    pub fn measures(&self) -> Vec<Measure> {
        use Measure::{AloneUs, CoRunRatio, NormalizedRuntime};
        let all = [AloneUs, CoRunRatio, NormalizedRuntime].into_iter();
        all.filter(|&it| self.values(it).next().is_some()).collect()
    }

    /// Each cell that has `measure` on both sides.
    pub fn values(&self, measure: Measure) -> impl Iterator<Item = (&Key, Both<f64>)> {
        self.estimates(measure)
            .map(|(key, both)| (key, both.values()))
    }

    fn estimates(&self, measure: Measure) -> impl Iterator<Item = (&Key, Both<Estimate>)> {
        let cells = self.cells.iter();
        cells.filter_map(move |cell| Some((&cell.predicted.key, cell.estimates(measure)?)))
    }

    /// The errors in `measure` over all cells.
    pub fn errors(&self, measure: Measure) -> Option<Errors> {
        Errors::of(self.values(measure).map(|(_, both)| both.error_pct()))
    }

    /// The cells of each `part` of their settings.
    fn cells_by<'a, K: Clone + Eq + Hash>(
        &'a self,
        part: fn(&'a Split) -> K,
    ) -> std::vec::IntoIter<(K, Vec<&'a Both<Runtime>>)> {
        grouped(&self.cells, |&cell| part(&cell.predicted.key.split))
    }

    /// One for each measure of each cell.
    pub fn rows(&self) -> Vec<ErrorRow> {
        let row = |measure, cell: &Both<Runtime>| {
            let (key, both) = (&cell.predicted.key, cell.estimates(measure)?);
            let guessed = cell.guessed(measure);
            Some(ErrorRow {
                device: key.split.device.clone(),
                partitions: key.split.partitions,
                mechanism: key.split.mechanism.clone(),
                workload: key.workload.clone(),
                interferer: key.interferer.clone(),
                measure,
                predicted: round(both.predicted.value, 4),
                reference: round(both.reference.value, 4),
                error_pct: round(both.values().error_pct(), 2),
                predicted_origin: self.prediction.origin,
                reference_origin: self.reference.origin,
                error_low_pct: both.effect().low().map(|low| round(low, 2)),
                error_high_pct: both.effect().high().map(|high| round(high, 2)),
                verdict: Some(Verdict::of(both.effect(), self.threshold_pct)),
                guess: guessed.map(|it| round(it.predicted, 4)),
                guess_error_pct: guessed.map(|it| round(it.error_pct(), 2)),
                slowdown_points: (measure == Measure::CoRunRatio)
                    .then(|| round(both.values().points(), 2)),
            })
        };
        let rows = |measure| self.cells.iter().filter_map(move |cell| row(measure, cell));
        self.measures().into_iter().flat_map(rows).collect()
    }

    fn keys(&self) -> impl Iterator<Item = &Key> {
        self.cells.iter().map(|cell| &cell.predicted.key)
    }
}

fn by_key(side: &Side) -> HashMap<&Key, &Runtime> {
    side.cells.iter().map(|cell| (&cell.key, cell)).collect()
}

/// Gives the reference's device the name of the prediction's, if each has one and they differ.
fn rename_device(prediction: &mut Side, reference: &mut Side) -> Option<Both<Label>> {
    let only_device = |side: &mut Side| {
        let names = distinct(side.devices_mut().map(|name| name.clone()));
        <[Label; 1]>::try_from(names).ok()
    };
    let ([own], [theirs]) = (only_device(prediction)?, only_device(reference)?);
    reference.devices_mut().for_each(|it| it.clone_from(&own));
    (own != theirs).then_some(Both {
        predicted: own,
        reference: theirs,
    })
}

/// The variation of `cells` over the same pairs as `published`, if they have them all.
fn variation_like(published: &Variation, cells: &HashMap<&Key, &Runtime>) -> Option<Variation> {
    let of_workload = |workload: &Label| {
        let mut interferers = published.interferers.iter();
        interferers.try_fold(f64::MIN, |worst, interferer| {
            let key = Key {
                split: published.split.clone(),
                workload: workload.clone(),
                interferer: interferer.clone(),
            };
            Some(worst.max((cells.get(&key)?.ratio - 1.0) * 100.0))
        })
    };
    let variations = published.workloads.iter().map(of_workload);
    let variations: Vec<f64> = variations.collect::<Option<_>>()?;
    Some(Variation {
        max_pct: variations.iter().copied().reduce(f64::max)?,
        mean_pct: variations.mean(),
        ..published.clone()
    })
}
