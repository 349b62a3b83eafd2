//! Tables whose numbers follow a simple rule.

use fgpu_analysis::{CellRow, Label, Microbenchmarks, Row, Scenarios, Tables};
use fgpu_core::Profile;
use fgpu_figures::Facts;

pub fn rows<R: Row>(header: &str, lines: impl IntoIterator<Item = String>) -> Vec<R> {
    let lines = Vec::from_iter(lines).join("\n");
    R::from_csv(&format!("{header}\n{lines}")).unwrap()
}

fn full_rows<R: Row>(lines: impl IntoIterator<Item = String>) -> Vec<R> {
    rows(R::HEADER, lines)
}

pub fn label(name: &str) -> Label {
    name.to_owned().try_into().unwrap()
}

pub fn list(names: &str) -> Vec<String> {
    names.split(',').map(String::from).collect()
}

/// `count` names of `bytes` of the widest letter.
pub fn wide(count: usize, bytes: usize) -> Vec<String> {
    Vec::from_iter((10..10 + count).map(|n| format!("{}{n}", "W".repeat(bytes - 2))))
}

/// Idle cells have a normalized runtime of 0.5, and each further interferer adds `rise`.
#[derive(Clone)]
pub struct Sweep {
    pub backend: &'static str,
    pub devices: Vec<String>,
    pub partitions: usize,
    pub mechanisms: Vec<String>,
    pub workloads: Vec<String>,
    pub interferers: Vec<String>,
    pub rise: f64,
    /// With none, there are no intervals.
    pub repeats: Option<usize>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self {
            backend: "sim",
            devices: list("v100"),
            partitions: 2,
            mechanisms: list("sm"),
            workloads: list("mm,sp"),
            interferers: list("va"),
            rise: 0.75,
            repeats: None,
        }
    }
}

impl Sweep {
    pub fn tables(&self) -> Tables {
        // Copying rows is far quicker than reading them.
        let mut tables = Tables::default();
        let workloads = Vec::from_iter(self.workloads.iter().map(|it| label(it)));
        let settings = Vec::from_iter(self.mechanisms.iter().zip(1..).map(|it| self.setting(it)));
        for device in self.devices.iter().map(|it| label(it)) {
            for setting in &settings {
                macro_rules! copy {
                    ($table:ident $(, $workload:ident)?) => {
                        for mut row in setting.$table.iter().cloned() {
                            row.device = device.clone();
                            $(row.workload = $workload.clone();)?
                            tables.$table.push(row);
                        }
                    };
                }
                copy!(partitions);
                for workload in &workloads {
                    copy!(cells, workload);
                    copy!(variation, workload);
                    copy!(runtimes, workload);
                }
            }
        }
        tables
    }

    /// The rows of one workload on one device.
    fn setting(&self, (mechanism, steadiness): (&String, u32)) -> Tables {
        let setting = format!("{},device,{},{mechanism}", self.backend, self.partitions);
        let rise = self.rise / f64::from(steadiness);
        let grant = |it| format!("{setting},{it},{}-{},{}", it * 10, it * 10 + 9, it % 8);
        let grants = (0..self.partitions).map(grant);
        let (id, idle) = (format!("{setting},workload"), "idle".to_owned());
        let (mut cells, mut runtimes) = (vec![], vec![]);
        for (index, interferer) in (0..).zip([&idle].into_iter().chain(&self.interferers)) {
            let (id, runtime) = (format!("{id},{interferer}"), 0.5 + f64::from(index) * rise);
            cells.push(self.cell(&id, runtime, mechanism.starts_with("sm")));
            let point = |it| format!("{id},{it},{}", runtime * f64::from(150 + it));
            runtimes.extend([25, 50, 100].map(point));
        }
        let most = rise * self.interferers.len() as f64 * 200.0;
        let variation = (self.interferers.last()).map(|worst| format!("{id},{most},{worst},0.5,1"));
        let columns = CellRow::HEADER
            .split_inclusive(',')
            .take_while(|it| !it.starts_with("foreign"));
        Tables {
            cells: rows(String::from_iter(columns).trim_end_matches(','), cells),
            variation: full_rows(variation),
            runtimes: full_rows(runtimes),
            partitions: full_rows(grants),
            ..Tables::default()
        }
    }

    fn cell(&self, id: &str, runtime: f64, is_confined: bool) -> String {
        let quantities: [fn(f64) -> f64; 3] = [|it| it * 200.0, |it| it, |it| it * 200.0 - 100.0];
        let [mean, _, slowdown] = quantities.map(|of| of(runtime));
        let intervals = quantities.map(|of| match self.repeats {
            Some(_) => format!("{},{}", of(runtime * 0.9), of(runtime * 1.1)),
            None => ",".into(),
        });
        format!(
            "{id},4,{mean},1,1,1,100,{runtime},{slowdown},{},,stream,,,1,0,correct,,false,false,,,,\
             false,{},{}",
            if is_confined { "persistent" } else { "" },
            self.repeats.unwrap_or(1),
            intervals.join(",")
        )
    }

    /// All its devices have the layout of a V100, and count as built in, as its workloads do.
    pub fn facts(&self) -> Facts {
        let layout = Profile::built_in("v100").unwrap().layout();
        let devices = self.devices.iter().map(|it| label(it));
        let workloads = self.workloads.iter().chain(&self.interferers);
        Facts {
            layouts: devices.clone().map(|it| (it, layout.clone())).collect(),
            stock_devices: devices.collect(),
            stock_workloads: workloads.map(|it| label(it)).collect(),
            ..Facts::default()
        }
    }
}

/// Each budget of `n` GB/s leaves the neighbors `n / 10` percent.
pub fn budgeted(interferers: Vec<String>, budgets: &[u32]) -> Tables {
    let paced = budgets.iter().map(|budget| format!("sm-{budget}GBps"));
    let sweep = Sweep {
        backend: "cuda",
        mechanisms: list("sm").into_iter().chain(paced).collect(),
        workloads: list("chase"),
        interferers,
        ..Sweep::default()
    };
    let mut tables = sweep.tables();
    for row in tables
        .cells
        .iter_mut()
        .filter(|row| !row.interferer.is_idle())
    {
        let place = sweep
            .mechanisms
            .iter()
            .position(|it| it == row.mechanism.as_str());
        row.budget_gb_per_s = place
            .unwrap()
            .checked_sub(1)
            .map(|it| f64::from(budgets[it]));
        row.least_kept_pct = row.budget_gb_per_s.map(|budget| budget / 10.0);
    }
    tables
}

/// With `size` pairs, threads and colors, whose numbers grow by `step`.
pub fn microbenchmarks(origin: &str, size: u64, step: u64) -> Tables {
    let pair = |line| format!("{origin},{},{}", line * 128, 1000 + line * step);
    let case = |case| (1..=size).map(move |n| format!("{origin},{case},{n},{}", n * step));
    let color = |own: u64| {
        (0..size).map(move |other| {
            let ([a, b], slowdown) = ([own % 2, other % 2], (own + other) * step);
            format!("{origin},a,b,{own},{a},{other},{b},1,1,1,{slowdown},0,,")
        })
    };
    Tables {
        microbenchmarks: Microbenchmarks {
            row_conflicts: full_rows((0..size).map(pair)),
            shared_resources: full_rows(["SCSB", "DM"].into_iter().flat_map(case)),
            color_matrix: full_rows((0..size).flat_map(color)),
        },
        ..Tables::default()
    }
}

/// On a V100, each policy misses 10% more than the one before, and leaves 0.1 more throughput.
pub fn scenario(name: &str, policies: &[String], tenants: &[String]) -> Tables {
    let (mut runs, mut own, mut responses, mut sets) = (vec![], vec![], vec![], vec![]);
    let mut holdings = vec![];
    for (rank, policy) in (0..).zip(policies) {
        let (id, left) = (
            format!("sim,v100,{name},{policy}"),
            f64::from(rank + 1) / 10.0,
        );
        runs.push(format!(
            "{id},sm-color,{},{left},1,1,0,,,,,false,,,1,,,,,,,",
            rank * 10
        ));
        for (index, tenant) in tenants.iter().enumerate() {
            let deadline = if index == 0 { "1500" } else { "" };
            let grant = format!("4,{}-{},{}", index * 4, index * 4 + 3, index % 8);
            own.push(format!(
                "{id},{tenant},va,{grant},{deadline},4,0,,,950,1100,1200,,1,1,1,,1,,,,,,,,,,,,"
            ));
            let spans = ["0,40", "40,3000", "5000,9000"];
            holdings.extend(spans.map(|span| format!("{id},{tenant},{span},{grant}")));
            let point = |percent| format!("{id},{tenant},{percent},{}", 900 + rank * 99 + percent);
            responses.extend([25, 50, 100].map(point));
        }
        sets.extend([0.2, 0.8].map(|load| format!("{id},4,{load},100,{},3,0,1", 90 - rank)));
    }
    Tables {
        scenarios: Scenarios {
            policies: full_rows(runs),
            tenants: full_rows(own),
            responses: full_rows(responses),
            holdings: full_rows(holdings),
            acceptance: full_rows(sets),
        },
        ..Tables::default()
    }
}

/// `name` at each of `values` of the axis `key`.
pub fn on_axis(
    name: &str,
    key: &str,
    values: impl IntoIterator<Item = impl ToString>,
) -> Vec<String> {
    Vec::from_iter(
        values
            .into_iter()
            .map(|it| format!("{name} {key}={}", it.to_string())),
    )
}
