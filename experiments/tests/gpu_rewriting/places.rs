//! Where a job's blocks run: on any stream, in a graph or not, and after a change of plan.

use std::collections::BTreeSet;

use fgpu_core::*;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{card, registry};

const BLOCKS: u32 = 2048;
const SOURCE: &str = r#"
extern "C" __global__ void note(unsigned* smids, unsigned first) {
    unsigned smid;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(smid));
    const unsigned start = clock();
    while ((unsigned)clock() - start < 20000) {
    }
    if (threadIdx.x == 0) smids[first + blockIdx.x] = smid;
}"#;

pub fn kind() -> WorkloadKind {
    WorkloadKind::new("places", "counts the SMs of its last job", Places::new)
}

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    streams: u8,
    /// The number of SMs that all its streams together must use.
    sms: usize,
}

struct Places {
    program: Program,
    smids: BufferId,
    sms: usize,
}

impl Places {
    fn new(Settings { streams, sms }: Settings, _: Seed) -> Result<Self, ParamError> {
        let mut program = Program::new(SOURCE);
        let smids = program.buffer(
            "smids",
            Role::Output,
            Bytes(u64::from(4 * BLOCKS) * u64::from(streams)),
        );
        // A launch that did not wait for this, or was not waited for, would leave some of it.
        program.steps.push(Step::Fill {
            buffer: smids,
            byte: 0xFF,
        });
        let kernel = program.kernel("note", 32, Bytes(0));
        for stream in 0..streams {
            let args = [Arg::Buffer(smids), Arg::U32(u32::from(stream) * BLOCKS)];
            program.launch_on(stream, kernel, BLOCKS, 256, args);
        }
        Ok(Self {
            program,
            smids,
            sms,
        })
    }
}

impl Workload for Places {
    fn program(&self) -> &Program {
        &self.program
    }

    fn fill(&self, _: BufferId, _: &mut [u8]) {
        unreachable!("there is no input")
    }

    fn accesses(&self, _: Warp, _: u32, _: &mut WarpOps) -> Rounds {
        unreachable!("it is not simulated")
    }

    fn check(&self, outputs: &Outputs<'_>) -> Result<(), Mismatch> {
        let (smids, _) = outputs.get(self.smids)?.as_chunks::<4>();
        match BTreeSet::from_iter(smids).len() {
            used if used == self.sms => Ok(()),
            used => Err(Mismatch(format!(
                "it ran on {used} SMs, not on {}",
                self.sms
            ))),
        }
    }
}

fn tenant(kind: &str, params: serde_json::Value, arrivals: Arrivals) -> TenantSpec {
    let spec = registry()
        .spec(kind, params.as_object().unwrap(), Seed(7))
        .unwrap();
    TenantSpec {
        workload: registry().build(&spec).unwrap(),
        spec,
        arrivals,
    }
}

pub fn no_stream_escapes() {
    for &submission in Submission::ALL {
        let card = card(submission, None);
        for mechanism in [Mechanism::Sm, Mechanism::SmColor] {
            let plan = plan_for(&mut Equal, card.layout(), mechanism, 2).unwrap();
            let places = |(streams, partition): (u8, &Partition)| {
                let params = json!({ "streams": streams, "sms": partition.sms.len() });
                tenant("places", params, Arrivals::BackToBack)
            };
            let gemm = |(streams, graph): (u8, bool)| {
                tenant(
                    "tiled-gemm",
                    json!({ "streams": streams, "graph": graph }),
                    Arrivals::BackToBack,
                )
            };
            let graph = submission == Submission::Graph;
            for tenants in [
                Vec::from_iter([1, 8].into_iter().zip(plan.partitions()).map(places)),
                [(1, graph), (8, graph)].map(gemm).into(),
            ] {
                let mut run = card.open(mechanism, Seed(1)).unwrap();
                run.apply(&tenants, &plan).unwrap();
                let observed = run.advance(Nanos::millis(100)).unwrap();
                let times = Vec::from_iter(
                    observed
                        .tenants
                        .iter()
                        .map(|it| it.jobs.last().map(|job| job.duration())),
                );
                println!(
                    "{}, {mechanism}, {submission}: {times:?}",
                    tenants[0].spec.kind
                );
                assert_eq!(run.finish().unwrap(), OutputCheck::Correct);
            }
        }
    }
}

/// Prints what each kind of change costs, which is where the H100's profile has it from.
pub fn tenants_follow_a_change_of_plan() {
    const JOBS: u64 = 600;
    let (card, mechanism) = (card(Submission::Graph, None), Mechanism::SmColor);
    let layout = card.layout();
    let halves = plan_for(&mut Equal, layout, mechanism, 2).unwrap();
    for &confinement in Confinement::ALL {
        let plan = |change: &dyn Fn(&mut [Partition])| {
            let mut partitions = halves.partitions().to_vec();
            partitions
                .iter_mut()
                .for_each(|it| it.confinement = Some(confinement));
            change(&mut partitions);
            Plan::new(layout, partitions, Sharing::Nothing).unwrap()
        };
        let home = plan(&|_| {});
        let lent = plan(&|it| (it[0].sms, it[1].paused) = (layout.all_sms(), true));
        let paused = plan(&|it| it[1].paused = true);
        let paced = plan(&|it| it[0].budget = Some(Bandwidth::gb_per_s(200)));
        let shrink = |it: &mut [Partition]| it[0].sms = it[0].sms.iter().take(8).collect();
        let shrunk = plan(&shrink);
        let recolored = plan(&|it| {
            shrink(it);
            (it[0].colors, it[1].colors) = (it[1].colors.clone(), it[0].colors.clone());
        });
        // Outputs are checked before the restart and at the end, both times on 8 SMs.
        let tenants = [
            tenant(
                "places",
                json!({ "streams": 1, "sms": 8 }),
                Arrivals::BackToBack,
            ),
            tenant(
                "va",
                json!({}),
                Arrivals::At((0..JOBS).map(Nanos::millis).collect()),
            ),
        ];
        let mut run = card.open(mechanism, Seed(1)).unwrap();
        run.apply(&tenants, &home).unwrap();
        let (mut now, mut jobs) = (Nanos(0), [Vec::new(), Vec::new()]);
        let mut observe = |run: &mut dyn Run, until| {
            let observed = run.advance(until).unwrap();
            jobs.iter_mut()
                .zip(observed.tenants)
                .for_each(|(jobs, it)| jobs.extend(it.jobs));
            observed.now
        };
        let mut changes = Vec::new();
        let mut steps = vec![
            ("first move", &lent),
            ("move", &home),
            ("move", &lent),
            ("move", &home),
        ];
        steps.extend([("pause", &paused), ("resume", &home)].repeat(3));
        steps.extend([
            ("first budget", &paced),
            ("move", &home),
            ("first move", &shrunk),
            ("restart", &recolored),
        ]);
        for (name, plan) in steps {
            let start = observe(&mut *run, now + Nanos::millis(30));
            let began = std::time::Instant::now();
            run.change(plan).unwrap();
            let took = began.elapsed();
            now = observe(&mut *run, start);
            changes.push((name, start, now, took));
        }
        observe(&mut *run, now.max(Nanos::millis(JOBS)) + Nanos::millis(300));
        assert_eq!(run.finish().unwrap(), OutputCheck::Correct);
        for (name, start, end, took) in changes {
            let near = jobs[0]
                .windows(2)
                .filter(|it| it[1].end > start && it[0].start < end);
            let pause = near.map(|it| it[1].start - it[0].end).max().unwrap();
            println!("{confinement}, {name}: took {took:?}, the first tenant paused for {pause}");
        }
        assert_eq!(jobs[1].len() as u64, JOBS, "no job is lost or run twice");
        assert!(
            (0..)
                .zip(&jobs[1])
                .all(|(job, it)| it.start >= Nanos::millis(job))
        );
    }
}
