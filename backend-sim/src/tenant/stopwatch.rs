//! Times a job's scenes, and estimates from them what the whole job takes.

use fgpu_core::Cycles;

use crate::script::Scene;

/// The first waves of a kernel meet empty queues, so they do not give its pace.
const SETTLING_WAVES: u64 = 2;

#[derive(Default)]
pub(super) struct Stopwatch {
    /// The cycles that the job's finished scenes stand for.
    pub estimate: f64,
    /// When the running scene's reads of its launch began, and when its kernel did.
    pub launched_at: Cycles,
    pub started_at: Cycles,
    /// How many of the launch's reads each simulated one stands for.
    pub reads_per_read: f64,
    /// Requests and bursts of instructions that the running kernel has issued. They show its pace
    /// better than its blocks do, which end in clumps.
    pub progress: u64,
    /// When the first and the last block of its steady waves were placed, and its progress then.
    steady: [(Cycles, u64); 2],
}

impl Stopwatch {
    #[inline]
    pub fn note_block(&mut self, scene: &Scene, block: u64, now: Cycles) {
        match scene.grid.blocks - 1 - block {
            0 => self.steady[1] = (now, self.progress),
            to_come if to_come == steady_waves(scene) * scene.wave => {
                self.steady[0] = (now, self.progress)
            }
            _ => {}
        }
    }

    /// Adds a scene that ends `now`. Each of its launches also had a `delay` before it.
    pub fn note_end(&mut self, scene: &Scene, delay: Cycles, now: Cycles) {
        let kernel = (now - self.started_at).0 as f64;
        let left_out = scene.whole_blocks as f64 / scene.grid.blocks as f64 - 1.0;
        let progress = std::mem::take(&mut self.progress) as f64;
        let [(from, before), (to, after)] = std::mem::take(&mut self.steady);
        // What as many blocks again would take in the middle of the kernel.
        let steady_time = if steady_waves(scene) > 0 && after > before {
            (to - from).0 as f64 * progress / (after - before) as f64
        } else {
            kernel
        };
        let reads = (self.started_at - self.launched_at).0 as f64 * self.reads_per_read;
        let lead = delay.0 as f64 + reads;
        let launch = lead + (kernel + left_out * steady_time) / scene.kept_rounds;
        self.estimate += launch * scene.steps.len() as f64;
    }
}

#[inline]
fn steady_waves(scene: &Scene) -> u64 {
    (scene.grid.blocks / scene.wave).saturating_sub(SETTLING_WAVES)
}
