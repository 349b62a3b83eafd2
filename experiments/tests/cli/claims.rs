//! The main figures of the README and the manual, worked out again from the runtimes of a kept run.
//!
//! `cargo test --test cli claims -- --nocapture` prints them.

use std::collections::HashMap;
use std::fs;

use fgpu_analysis::comparison::{ErrorRow, Measure};
use fgpu_analysis::{CellRow, PolicyRow, Row, distinct};
use itertools::Itertools;

use crate::{Folder, Output, repository};

const SPLITS: [&str; 3] = ["h100-halves", "h100-quarters", "h100-eighths"];

#[track_caller]
fn claim(text: String) {
    println!("{text}");
    let pages = ["README.md", "docs/results.md", "docs/accuracy.md"];
    let pages = pages.map(|it| fs::read_to_string(repository().join(it)).unwrap());
    let is_made = pages.iter().any(|it| it.replace("**", "").contains(&text));
    assert!(is_made, "no page says: {text}");
}

fn kept(file: &str) -> String {
    fs::read_to_string(repository().join("docs/results").join(file)).unwrap()
}

fn table<R: Row>(run: &str) -> Vec<R> {
    R::from_csv(&kept(&format!("{run}/{}", R::FILE))).unwrap()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values = Vec::from_iter(values);
    values.iter().sum::<f64>() / values.len() as f64
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.reduce(f64::min).unwrap()
}

fn most(values: impl Iterator<Item = f64>) -> f64 {
    values.reduce(f64::max).unwrap()
}

fn percent(value: f64) -> String {
    format!("{value:.*}%", usize::from(value < 20.0))
}

/// The cells of one mechanism in a measured run.
struct Cells(Vec<CellRow>);

impl Cells {
    fn of(run: &str, mechanism: &str) -> Self {
        let mut rows: Vec<CellRow> = table(run);
        rows.retain(|row| row.mechanism.as_str() == mechanism);
        assert!(rows.iter().all(|row| row.backend.name() == "cuda"));
        Self(rows)
    }

    /// Of one split or of the short jobs, whose `sm-color` has a run of its own.
    fn by_default(run: &str, mechanism: &str) -> Self {
        let suffix = if mechanism.starts_with("sm-color") {
            "-color"
        } else {
            ""
        };
        Self::of(&format!("{run}{suffix}"), mechanism)
    }

    fn variation(&self) -> String {
        let [mean, most] = [mean(self.variations()), most(self.variations())].map(percent);
        format!("{mean} ({most})")
    }

    fn idle(&self) -> impl Iterator<Item = &CellRow> {
        self.0.iter().filter(|row| row.interferer.is_idle())
    }

    fn busy(&self) -> impl Iterator<Item = &CellRow> {
        self.0.iter().filter(|row| !row.interferer.is_idle())
    }

    fn slowdown_in(&self, row: &CellRow, runtime: fn(&CellRow) -> f64) -> f64 {
        let idle = self.idle().find(|it| it.workload == row.workload).unwrap();
        100.0 * (runtime(row) / runtime(idle) - 1.0)
    }

    fn slowdown(&self, row: &CellRow) -> f64 {
        self.slowdown_in(row, |it| it.mean_us)
    }

    fn variations(&self) -> impl Iterator<Item = f64> {
        self.idle().map(|idle| {
            let own = self.busy().filter(|row| row.workload == idle.workload);
            most(own.map(|row| self.slowdown(row)))
        })
    }

    fn idle_runtime(&self) -> f64 {
        mean(
            self.idle()
                .map(|row| row.mean_us / (row.partitions as f64 * row.baseline_us)),
        )
    }

    fn throughput(&self) -> f64 {
        mean(self.busy().map(|row| row.throughput))
    }
}

fn claim_row(head: &str, field: impl Fn(&str) -> String) {
    claim(format!("{head} | {} |", SPLITS.map(field).join(" | ")));
}

#[test]
fn variation_and_its_price() {
    for mechanism in ["mps-qos", "sm", "sm-color"] {
        let splits = SPLITS.map(|run| Cells::by_default(run, mechanism).variation());
        claim(format!("(`{mechanism}`) | {} |", splits.join(" | ")));
    }
    for (head, run) in [("in halves", SPLITS[0]), ("in eighths", SPLITS[2])] {
        let [mps, own] = ["mps-qos", "sm-color"].map(|it| Cells::by_default(run, it).variation());
        claim(format!("{head} | {mps} | {own} |"));
    }
    let [mps, own] = ["mps-qos", "sm-color"].map(|it| Cells::of("h100-models", it).variation());
    claim(format!("an LLM, in halves | {mps} | {own} |"));
    for (head, measure) in [
        (
            "a fair share is 1",
            Cells::idle_runtime as fn(&Cells) -> f64,
        ),
        ("one tenant alone has 1", Cells::throughput),
    ] {
        claim_row(head, |run| {
            let [own, mps] = ["sm-color", "mps-qos"].map(|it| measure(&Cells::by_default(run, it)));
            format!("{own:.2} ({mps:.2})")
        });
    }
    let [own, mps] = ["sm-color", "mps-qos"].map(|it| Cells::of("h100-eighths-small-gpc", it));
    claim(format!(
        "{} SMs against {} under MPS QoS, and took {:.2}",
        own.0[0].sms.unwrap(),
        mps.0[0].sms.unwrap(),
        own.idle_runtime()
    ));
}

#[test]
fn the_worst_case() {
    let [own, mps, control] = ["sm-color", "mps-qos", "sm-color-shared"]
        .map(|it| [1, 2, 3].map(|run| Cells::of(&format!("h100-stress-{run}"), it)));
    let worst = |runs: &[Cells; 3]| runs.each_ref().map(|it| most(it.variations())).into_iter();
    let victims = distinct(own.iter().map(|cells| {
        let by_slowdown =
            |a: &&CellRow, b: &&CellRow| cells.slowdown(a).total_cmp(&cells.slowdown(b));
        cells.busy().max_by(by_slowdown).unwrap().workload.as_str()
    }));
    claim(format!(
        "was {:.1} to {}, each time of `{}`. MPS QoS reached {}, and a control that shares colors on purpose {}",
        least(worst(&own)),
        percent(most(worst(&own))),
        victims.join(" or "),
        percent(most(worst(&mps))),
        percent(most(worst(&control))),
    ));
}

#[test]
fn launches_and_short_jobs() {
    let stream = Cells::of("h100-stream", "sm-color");
    claim(format!(
        "a mean of {} and a maximum of {}",
        percent(mean(stream.variations())),
        percent(most(stream.variations()))
    ));
    let [own, persistent, mps] = ["sm-color", "sm-color-persistent", "mps-qos"].map(|mechanism| {
        let cells = Cells::by_default("h100-short-jobs", mechanism);
        format!(
            "{:.0} to {:.0}%",
            least(cells.variations()),
            most(cells.variations())
        )
    });
    claim(format!(
        "{own} under `sm-color` in green contexts, against {mps} under MPS QoS"
    ));
    claim(format!("those slow by {persistent}"));
    let quarters = Cells::of("h100-models-quarters", "sm-color");
    claim(format!(
        "`llm` slows by up to {}",
        percent(most(quarters.variations()))
    ));
}

#[test]
fn pytorch_models() {
    let text = kept("h100-pytorch/served.csv");
    let rows = csv::Reader::from_reader(text.as_bytes()).into_deserialize();
    let rows: Vec<HashMap<String, String>> = rows.try_collect().unwrap();
    let [own, mps] = ["fgpu", "stock"].map(|side| {
        let mut medians = Vec::new();
        for row in rows.iter().filter(|it| it["side"] == side) {
            let [idle, beside] = ["idle", "beside"].map(|neighbor| {
                ["p50", "p99"].map(|it| row[&format!("{neighbor}_{it}_us")].parse::<f64>().unwrap())
            });
            let [median, tail] = [0, 1].map(|at| 100.0 * (beside[at] / idle[at] - 1.0));
            let times = [idle, beside].map(|[median, tail]| format!("{median} ({tail})"));
            let slowdown = format!("{} ({})", percent(median), percent(tail));
            claim(format!("| {} | {slowdown} |", times.join(" | ")));
            // It has no counterpart under MPS.
            medians.extend((row["model"] != "large").then_some(median));
        }
        let each = || medians.iter().copied();
        format!("{} ({})", percent(mean(each())), percent(most(each())))
    });
    claim(format!("`fgpu.compile`, in halves | {mps} | {own} |"));
}

#[test]
fn a_service_beside_batch_work() {
    let keeping = |run| {
        let mut rows: Vec<PolicyRow> = table(run);
        rows.retain(|it| it.slo_met == Some(true));
        rows
    };
    let (rows, unseen) = (keeping("h100-slack"), keeping("h100-slack-unseen"));
    let is_slack = |it: &&PolicyRow| it.policy.as_str() == "slack";
    let kept = rows.iter().chain(&unseen).filter(is_slack);
    let neighbors = kept.filter(|it| it.scenario.as_str().starts_with("beside"));
    assert_eq!(neighbors.count(), 5);

    let left = |it: &PolicyRow| it.best_effort_throughput.unwrap();
    // Early launch is fgpu's own pass, and no setting of MPS.
    let is_mps = |it: &&PolicyRow| !is_slack(it) && !it.policy.as_str().ends_with("early");
    let mps = rows.iter().filter(is_mps);
    let by_neighbor = mps
        .clone()
        .into_group_map_by(|it| &it.scenario)
        .into_values();
    let by_setting = mps.into_group_map_by(|it| &it.policy).into_values();
    let for_all = by_setting.filter(|it| it.len() == 3);
    claim(format!(
        "kept {:.2} of the GPU, against {:.2} under the best setting of MPS for each neighbor and {:.2} under",
        mean(rows.iter().filter(is_slack).map(left)),
        mean(by_neighbor.map(|it| most(it.into_iter().map(left)))),
        most(for_all.map(|it| mean(it.into_iter().map(left))))
    ));
}

#[test]
fn joining() {
    let output = kept("h100-leases/output.txt");
    let longest = |phase: &str| {
        let line = output.lines().find(|it| it.starts_with(phase)).unwrap();
        let micros = line.trim_end_matches(']').rsplit(' ').next().unwrap();
        micros.parse::<f64>().unwrap() / 1000.0
    };
    claim(format!(
        "by up to {:.1} ms",
        longest("beside") - longest("alone")
    ));
}

/// The rows of `fgpu compare`, whose operands start from the kept runs.
fn errors(operands: &str) -> Vec<ErrorRow> {
    let folder = Folder::with("");
    let mut compare = folder.command(&format!("compare {operands} --out"));
    compare
        .arg(folder.path("out"))
        .current_dir(repository().join("docs/results"));
    assert_eq!(Output::of(compare).status, Some(0));
    ErrorRow::from_csv(&folder.read("out/comparison.csv")).unwrap()
}

fn mean_error(rows: &[ErrorRow], measure: Measure, mechanisms: &[&str]) -> f64 {
    let rows = rows.iter().filter(|it| it.measure == measure);
    let rows = rows.filter(|it| mechanisms.contains(&it.mechanism.as_str()));
    mean(rows.map(|it| 100.0 * (it.predicted / it.reference - 1.0).abs()))
}

#[test]
fn the_simulators_errors() {
    const MECHANISMS: [&str; 3] = ["mps-qos", "sm", "sm-color"];
    let paper = mean_error(
        &errors("paper-sim paper"),
        Measure::NormalizedRuntime,
        &MECHANISMS,
    );
    let blind = errors("h100-blind-sim h100-reference/blind");
    let range = |measure: Measure, mechanisms: &[&str]| {
        let each = || {
            mechanisms
                .iter()
                .map(|&it| mean_error(&blind, measure, &[it]))
        };
        format!("{:.0} to {:.0}%", least(each()), most(each()))
    };
    claim(format!(
        "off by {paper:.0}% on the paper's bars, and in a blind test on an H100, with real models, by {} for runtimes alone and, without colors, by {} for co-run ratios",
        range(Measure::AloneUs, &MECHANISMS),
        range(Measure::CoRunRatio, &MECHANISMS[..2])
    ));
}
