//! What is simulated of a job: all of its steps, or a sample that stands for them.
//!
//! A sample keeps the same part of each kind of launch, so neighbors meet the same mix of traffic
//! as from the whole job, in less time. Launches of one kind are merged, a long one loses whole
//! waves of blocks, and long loops lose rounds.

mod survey;

use fgpu_core::{SmProfile, Workload};

use crate::grid::Grid;
pub(crate) use survey::Survey;
use survey::{Kind, Rounds};

/// One simulated launch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scene {
    /// The steps that it stands for. Each gives an equal run of its blocks.
    pub steps: Vec<usize>,
    pub grid: Grid,
    /// The blocks of each of those launches.
    pub whole_blocks: u64,
    /// How many blocks are resident at once.
    pub wave: u64,
    /// A warp exits after this many.
    pub rounds: u32,
    /// The part of its rounds that a warp runs.
    pub kept_rounds: f64,
    /// What is left out of each step would push the tenant's lines out of the L2.
    pub sweeps_l2: bool,
    /// What is left out before it would have.
    pub starts_cold: bool,
}

impl Scene {
    /// The step that its `block` belongs to.
    #[inline]
    pub fn step_of(&self, block: u64) -> usize {
        self.steps[self.run_of(block)]
    }

    /// Whether the tenant's lines should have left the L2 by the time that `block` starts.
    #[inline]
    pub fn finds_l2_cold(&self, block: u64) -> bool {
        match block.checked_sub(1) {
            None => self.starts_cold,
            Some(last) => self.sweeps_l2 && self.run_of(last) != self.run_of(block),
        }
    }

    #[inline]
    fn run_of(&self, block: u64) -> usize {
        (u128::from(block) * self.steps.len() as u128 / u128::from(self.grid.blocks)) as usize
    }

    /// Leaves each SM fewer blocks than it could hold, if even one wave is more than `part` of the
    /// steps' work.
    fn thin_to(&mut self, part: f64, sms: u64) {
        let due = self.grid.blocks as f64 * part * self.steps.len() as f64 / self.kept();
        if 2.0 * due < self.grid.blocks as f64 {
            let by_sm = (due / sms as f64).round().max(1.0) as u64;
            self.grid.blocks = self.grid.blocks.min(by_sm * sms);
        }
    }

    /// The part of one launch that it runs.
    pub fn kept(&self) -> f64 {
        self.grid.blocks as f64 / self.whole_blocks as f64 * self.kept_rounds
    }
}

/// The scenes of a job, in their order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Script {
    pub scenes: Vec<Scene>,
    /// How many times more work the job is.
    pub reduction: f64,
}

/// How much of a job a sample may keep.
#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    /// How many times less work it should be.
    pub reduction: f64,
    /// What it takes to warm the L2.
    pub least_requests: f64,
    /// The tenant's part of the L2, if the job overflows it.
    pub l2_lines: Option<f64>,
    /// A launch is cut to no fewer waves of blocks.
    pub least_waves: u64,
    /// A loop is cut to no fewer.
    pub least_rounds: u32,
    /// The share of its time that each kind of launch has matters more than their sum.
    pub keeps_mix: bool,
}

impl Script {
    pub fn whole(workload: &dyn Workload) -> Self {
        let program = workload.program();
        let scene = |(index, step)| {
            let grid = Grid::of(program, step);
            Scene {
                steps: vec![index],
                sweeps_l2: false,
                grid,
                whole_blocks: grid.blocks,
                wave: grid.blocks,
                rounds: u32::MAX,
                kept_rounds: 1.0,
                starts_cold: false,
            }
        };
        Self {
            scenes: program.steps.iter().enumerate().map(scene).collect(),
            reduction: 1.0,
        }
    }

    /// A sample of a job that runs on `sms` SMs.
    pub fn sample(survey: &Survey, allowance: Allowance, sm: &SmProfile, sms: usize) -> Self {
        let wanted = allowance
            .reduction
            .min(survey.requests() / allowance.least_requests)
            .max(1.0);
        let cut = |kind: &Kind, by| scenes_of(kind, by, kind.wave(sm, sms), allowance);
        let (mut scenes, mut ops) = (Vec::new(), 0.0);
        let leader = survey.heaviest().filter(|_| allowance.keeps_mix);
        let leading_part = leader.map(|kind| part_kept(&cut(kind, wanted)));
        for kind in &survey.kinds {
            let own = match leading_part {
                Some(part) if !leader.is_some_and(|leader| std::ptr::eq(leader, kind)) => {
                    let mut own = cut(kind, 1.0 / part);
                    if let (true, [scene]) = (kind.is_even, &mut own[..]) {
                        scene.thin_to(part, sms as u64);
                    }
                    own
                }
                _ => cut(kind, wanted),
            };
            for scene in own {
                ops += kind.work.ops * kind.grid.blocks as f64 * scene.kept();
                scenes.push(scene);
            }
        }
        scenes.sort_by_key(|scene| scene.steps[scene.steps.len() / 2]);
        let reduction = if ops > 0.0 { survey.ops() / ops } else { 1.0 };
        // A shortened sweep neither meets what the whole one would, nor leaves it behind.
        let mut follows_sweep = allowance.l2_lines.is_some() && reduction >= 2.0;
        follows_sweep |= scenes.last().is_some_and(|last| last.sweeps_l2);
        for scene in &mut scenes {
            scene.starts_cold = follows_sweep || scene.sweeps_l2;
            follows_sweep = scene.sweeps_l2;
        }
        Self { scenes, reduction }
    }
}

/// The part of their steps' work that scenes run.
fn part_kept(scenes: &[Scene]) -> f64 {
    let steps: usize = scenes.iter().map(|scene| scene.steps.len()).sum();
    scenes.iter().map(Scene::kept).sum::<f64>() / steps as f64
}

/// About one in `reduction` of a kind's work.
fn scenes_of(kind: &Kind, reduction: f64, wave: u64, allowance: Allowance) -> Vec<Scene> {
    let (launches, whole_blocks) = (kind.steps.len(), kind.grid.blocks);
    let due = launches as f64 / reduction;
    let count = (due.round() as usize).clamp(1, launches);
    let (mut grid, mut rounds, mut kept_rounds) = (kind.grid, u32::MAX, 1.0);
    if kind.is_even && due < 1.0 {
        // Only whole waves go, so the last, partial one is the launch's own.
        let surplus = (whole_blocks as f64 * (1.0 - due) / wave as f64).round() as u64;
        grid.blocks -=
            wave * surplus.min((whole_blocks / wave).saturating_sub(allowance.least_waves));
        if let Rounds::Same(all) = kind.rounds {
            let still_due = due * whole_blocks as f64 / grid.blocks as f64;
            // A heavy round, such as the first or the last, is in the sample once or not at all.
            let least =
                f64::from(allowance.least_rounds) * ((kind.heaviest_round - 1.0) / 2.0).max(1.0);
            let kept = (f64::from(all) * still_due).max(least).round() as u32;
            // A small cut would save little, and lose whatever ends the loop.
            if kept <= all / 2 {
                (rounds, kept_rounds) = (kept, f64::from(kept) / f64::from(all));
            }
        }
    }
    let lines = kind.work.lines * whole_blocks as f64;
    let overflows_l2 = allowance.l2_lines.is_some_and(|l2| lines > l2);
    let scene = |index| {
        let group = &kind.steps[index * launches / count..(index + 1) * launches / count];
        Scene {
            steps: group.to_vec(),
            grid,
            whole_blocks,
            wave,
            rounds,
            kept_rounds,
            sweeps_l2: overflows_l2
                && (group.len() > 1 || kept_rounds < 1.0 || grid.blocks < whole_blocks),
            starts_cold: false,
        }
    };
    (0..count).map(scene).collect()
}

#[cfg(test)]
mod tests {
    use fgpu_core::{Params, Profile, Seed};

    use super::*;

    fn survey(kind: &str, param: &str, value: u64, seed: u64) -> Survey {
        let workloads = fgpu_workloads::registry();
        let params = Params::from_iter([(param.into(), value.into())]);
        let spec = workloads.spec(kind, &params, Seed(seed)).unwrap();
        Survey::of(&*workloads.build(&spec).unwrap())
    }

    #[test]
    fn a_neighbors_rare_kernel_keeps_its_share_though_that_is_less_than_a_wave() {
        let allowance = Allowance {
            reduction: 800.0,
            least_requests: 0.0,
            l2_lines: None,
            least_waves: 1,
            least_rounds: 4,
            keeps_mix: true,
        };
        let (sort, h100) = (
            survey("sn", "elements", 1 << 24, 1),
            Profile::built_in("h100").unwrap(),
        );
        let script = Script::sample(&sort, allowance, &h100.sm, 30);
        assert_eq!(script.scenes.len(), 3);
        for scene in script.scenes.chunks(1) {
            assert!(
                (0.5..2.0).contains(&(800.0 * part_kept(scene))),
                "{scene:?}"
            );
        }
    }

    #[test]
    fn light_blocks_at_the_borders_do_not_keep_a_launch_from_being_sampled() {
        for seed in 1..5 {
            let kinds = survey("cfd", "cells", 3_000_000, seed).kinds;
            assert!(kinds.iter().all(|kind| kind.is_even));
        }
    }
}
