//! The simulator's [`Probe`]: the memory system, behind scattered pages and shuffled SM numbers.

mod loads;
mod noise;

use fgpu_core::{
    Access, BackendError, Cycles, LINE_BYTES, Layout, PAGE, Probe, Profile, Reader, Seed, Trial,
};
use rand::seq::SliceRandom;

use crate::cache::Line;
use crate::pages::scattered;
use loads::{Chase, Loads, SECTOR};
pub use noise::Noise;

/// The virtual address of the first page.
const BASE: u64 = 1 << 44;
/// Measured on an H100: the least distance between two GPCs' counters, and a reading's error.
const LEAST_DRIFT: Cycles = Cycles(20_000);
const COUNTER_ERROR: Cycles = Cycles(100);

/// A [`Probe`] that also knows the answers. Discovery gets it as `dyn Probe`, which hides them.
pub struct SimulatedProbe {
    layout: Layout,
    loads: Loads,
    /// The profile's index for each of the probe's SM numbers.
    sms: Vec<u16>,
    /// The physical page behind each virtual one, of which the first `allocated` are mapped.
    pages: Vec<u32>,
    allocated: usize,
    /// How far each GPC's cycle counter is ahead of the simulation's clock.
    drifts: Vec<Cycles>,
    noise: Noise,
    noise_seed: Seed,
    draws: u64,
}

impl SimulatedProbe {
    pub(crate) fn new(profile: &Profile, seed: Seed, noise: Noise) -> Self {
        let layout = profile.layout();
        let in_order: Vec<u16> = (0..layout.sm_count() as u16).collect();
        let mut runs: Vec<&[u16]> = in_order.chunks(layout.sm_grain).collect();
        runs.shuffle(&mut seed.derive("SMs").rng());
        Self {
            loads: Loads::new(profile),
            sms: runs.concat(),
            pages: scattered(&layout, seed.derive("pages")),
            allocated: 0,
            noise,
            noise_seed: seed.derive("noise"),
            draws: 0,
            drifts: drifts(profile.gpcs.iter().flatten().count(), seed.derive("drifts")),
            layout,
        }
    }

    /// Hands out the physical pages in their order, from `first` on.
    pub(crate) fn contiguous_from(self, first: u32) -> Self {
        Self {
            pages: (first..self.pages.len() as u32).collect(),
            ..self
        }
    }

    /// The profile's color of a line, if it is mapped.
    pub fn true_color(&self, address: u64) -> Option<usize> {
        let physical = u64::from(self.line(address).ok()?) * LINE_BYTES;
        Some(self.layout.color_masks.index(physical))
    }

    /// The side of each SM, by the probe's numbers.
    pub fn true_sides(&self) -> Vec<usize> {
        self.renumbered(&self.layout.sm_sides)
    }

    /// The GPC of each SM, by the probe's numbers.
    pub fn true_gpcs(&self) -> Vec<usize> {
        self.renumbered(&self.layout.sm_gpcs)
    }

    /// Changes the noise, as another program does when it starts or ends.
    pub fn set_noise(&mut self, noise: Noise) {
        self.noise = noise;
    }

    fn renumbered(&self, by_index: &[usize]) -> Vec<usize> {
        let of_sm = |&sm: &u16| by_index[usize::from(sm)];
        self.sms.iter().map(of_sm).collect()
    }

    #[inline]
    fn line(&self, address: u64) -> Result<Line, BackendError> {
        let index = (address.wrapping_sub(BASE) / PAGE.0) as usize;
        match self.pages[..self.allocated].get(index) {
            Some(&page) if address.is_multiple_of(LINE_BYTES) => {
                Ok(((u64::from(page) * PAGE.0 + address % PAGE.0) / LINE_BYTES) as Line)
            }
            _ => Err(BackendError::Failed(format!(
                "{address:#x} starts no line of the probe's pages"
            ))),
        }
    }

    #[inline]
    fn sm(&self, number: usize) -> Result<u16, BackendError> {
        let missing = || format!("there is no SM {number} among {}", self.sms.len());
        (self.sms.get(number).copied()).ok_or_else(|| BackendError::Failed(missing()))
    }

    fn exact_time(&mut self, trial: &Trial) -> Result<Cycles, BackendError> {
        let sm = self.sm(trial.sm)?;
        Ok(match trial.access {
            Access::Atomic(line) => self.loads.memory.idle_hit(sm, self.line(line)?),
            Access::Miss(line) => self.time_misses(sm, &[self.line(line)?]),
            Access::MissPair(a, b) => self.time_misses(sm, &[self.line(a)?, self.line(b)?]),
            Access::Reload { line, ref others } => {
                let line = self.line(line)?;
                self.loads.memory.touch(line, SECTOR);
                for &other in others {
                    self.loads.memory.touch(self.line(other)?, SECTOR);
                }
                self.loads.time(sm, &[line])
            }
        })
    }

    fn time_misses(&mut self, sm: u16, lines: &[Line]) -> Cycles {
        lines.iter().for_each(|&line| self.loads.memory.flush(line));
        self.loads.time(sm, lines)
    }

    #[inline]
    fn delay(&mut self) -> Cycles {
        let draw = self.draw();
        self.noise.delay(draw)
    }

    #[inline]
    fn draw(&mut self) -> Seed {
        self.draws += 1;
        Seed(self.noise_seed.at(self.draws))
    }
}

impl Probe for SimulatedProbe {
    fn sm_count(&self) -> usize {
        self.sms.len()
    }

    fn allocate(&mut self, count: usize) -> Result<Vec<u64>, BackendError> {
        let (first, free) = (self.allocated, self.pages.len() - self.allocated);
        if count > free {
            return Err(BackendError::Unsupported(format!(
                "probing needs {count} more pages of {PAGE}, and {} has {free} left",
                self.layout.name
            )));
        }
        self.allocated += count;
        let address = |index| BASE + index as u64 * PAGE.0;
        Ok((first..self.allocated).map(address).collect())
    }

    fn counters(&mut self) -> Result<Vec<Cycles>, BackendError> {
        let (now, gpcs) = (self.loads.now(), self.true_gpcs());
        let read = |gpc: usize| {
            let error = Cycles(self.draw().0 % COUNTER_ERROR.0);
            now + self.drifts[gpc] + error
        };
        Ok(gpcs.into_iter().map(read).collect())
    }

    fn time(&mut self, batch: &[Trial]) -> Result<Vec<Cycles>, BackendError> {
        let time = |trial| Ok(self.exact_time(trial)? + self.delay());
        batch.iter().map(time).collect()
    }

    fn contend(&mut self, readers: &[Reader], laps: u32) -> Result<f64, BackendError> {
        let most = usize::from(u16::MAX);
        let has_lines = |reader: &Reader| !reader.lines.is_empty();
        if laps == 0 || !(1..=most).contains(&readers.len()) || !readers.iter().all(has_lines) {
            return Err(BackendError::Failed(format!(
                "contention takes 1 to {most} readers, each with a line, and at least one lap"
            )));
        }
        let chase = |reader: &Reader| {
            let lines = reader.lines.iter().map(|&line| self.line(line));
            Ok(Chase {
                sm: self.sm(reader.sm)?,
                lines: lines.collect::<Result<_, _>>()?,
            })
        };
        let threads = readers.iter().map(chase).collect::<Result<Vec<_>, _>>()?;
        let timed = readers[0].lines.len() * laps as usize;
        let delays: Cycles = (0..timed).map(|_| self.delay()).sum();
        Ok((self.loads.contend(&threads, laps) + delays).0 as f64 / timed as f64)
    }
}

/// A drift for each GPC, in an order that tells nothing.
fn drifts(gpcs: usize, seed: Seed) -> Vec<Cycles> {
    let least = LEAST_DRIFT.0;
    let drift = |gpc| Cycles(2 * least * gpc + seed.at(gpc) % least);
    let mut drifts: Vec<Cycles> = (0..gpcs as u64).map(drift).collect();
    drifts.shuffle(&mut seed.rng());
    drifts
}
