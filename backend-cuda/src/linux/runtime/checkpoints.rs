//! A tenant's part in the mechanism `yield`: the checkpoints between its launches, and all SMs for
//! a job that is urgent.

use std::sync::Arc;

use anyhow::Result;
use fgpu_core::{Checkpoints, Nanos, PAGE};
use fgpu_ptx::Pointers;

use super::{KernelId, Launch, ModuleId, Runtime, Source, Step};
use crate::Lease;
use crate::linux::driver::{MappedPage, Param};
use crate::linux::protocol::Assignment;
use crate::linux::urgency_page::UrgencyPage;

/// A best-effort tenant goes on after so many intervals, even if a job is still urgent. So it has 2%
/// of the time at most, and yet no kernel spins for long.
const LONGEST_YIELD: u64 = 50;
const YIELD_LIMITS: [Nanos; 2] = [Nanos::millis(10), Nanos::millis(1000)];
/// Launches that nobody has timed have a checkpoint before each so many.
pub const UNTIMED_STRETCH: usize = 8;

const YIELD: &str = "fgpu_yield";
const REPORT: &str = "fgpu_report";

/// What checkpoints are made of.
pub struct CheckpointKernels {
    page: UrgencyPage,
    mapped: MappedPage,
    module: ModuleId,
}

impl Runtime {
    pub(super) fn start_yielding(&mut self, page: UrgencyPage) -> Result<()> {
        let source = Source {
            ptx: self.terms.own_ptx.clone(),
            kernels: vec![YIELD.into(), REPORT.into()],
            pointers: Pointers::Any,
            anchors: None,
            fills: Vec::new(),
        };
        self.checkpoint_kernels = Some(CheckpointKernels {
            mapped: MappedPage::new(self.primary_context(), Arc::clone(&page.0))?,
            module: self.add_module(source, PAGE)?,
            page,
        });
        Ok(())
    }

    /// The page that it shares with its neighbors, under `yield`.
    pub fn urgency_page(&self) -> Option<&UrgencyPage> {
        self.checkpoint_kernels.as_ref().map(|it| &it.page)
    }

    /// The launch at which it stops for urgent jobs, if it does so.
    pub fn yielding_checkpoint(&self) -> Option<Launch> {
        let kernels = self.checkpoint_kernels.as_ref()?;
        Some(kernels.launch(YIELD, UrgencyPage::URGENT_OFFSET, self.longest_yield()?.0))
    }

    /// The longest that it waits at a checkpoint, if it stops for urgent jobs.
    pub fn longest_yield(&self) -> Option<Nanos> {
        let (own, [least, most]) = (self.assignment(), YIELD_LIMITS);
        let interval = own.checkpoints.filter(|_| own.yields())?;
        Some(Nanos(interval.0.saturating_mul(LONGEST_YIELD)).clamp(least, most))
    }

    fn reporting_checkpoint(&self, left: f64) -> Option<Launch> {
        let (kernels, own) = (self.checkpoint_kernels.as_ref(), self.assignment());
        let offset = UrgencyPage::left_offset(own.lease.partition);
        Some((kernels.filter(|_| own.urgency.is_some())?).launch(REPORT, offset, left.to_bits()))
    }

    /// A job's launches and steps with the checkpoints of the assignment in force among them.
    /// `times` has those of the launches, or nothing.
    pub(super) fn with_checkpoints(
        &self,
        launches: &[Launch],
        steps: &[Step],
        times: &[Nanos],
    ) -> (Vec<Launch>, Vec<Step>) {
        let placed = self.checkpoints(times);
        let checkpoint = |index: usize, lane: usize| match placed.left.get(index) {
            None if index.is_multiple_of(UNTIMED_STRETCH) => self.yielding_checkpoint(),
            None | Some(None) => None,
            // Only in the first lane have all earlier launches ended.
            Some(&Some(left)) => (self.yielding_checkpoint())
                .or_else(|| self.reporting_checkpoint(left).filter(|_| lane == 0)),
        };
        let (mut all, mut own) = ((Vec::new(), Vec::new()), launches.iter().enumerate());
        for &step in steps {
            if let Step::Launch { lane } = step
                && let Some((index, launch)) = own.next()
            {
                all.extend(checkpoint(index, lane).map(|it| (it, step)));
                all.0.push(launch.clone());
            }
            all.1.push(step);
        }
        all
    }

    /// Where a job whose launches take these `times` has checkpoints now.
    pub(super) fn checkpoints(&self, times: &[Nanos]) -> Checkpoints {
        let interval = self.assignment().checkpoints;
        interval.map_or_else(Checkpoints::default, |it| Checkpoints::every(it, times))
    }

    /// Tells the neighbors how long it may take to stop, in a job of these `times`.
    pub fn announce_reaction(&self, times: &[Nanos]) {
        let own = self.assignment();
        let reaction = match own.checkpoints.filter(|_| own.yields()) {
            Some(interval) if times.is_empty() => interval,
            Some(_) => self.checkpoints(times).longest_stretch,
            None => Nanos(0),
        };
        self.urgency_page()
            .inspect(|page| page.set_reaction(own.lease.partition, reaction));
    }

    /// Does `work` with all SMs of the card, and then takes its own again.
    pub fn widened<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let own = self.assignment().clone();
        let lease = Lease {
            sm_count: self.limits.device_sms(),
            sms: Vec::new(),
            ..own.lease.clone()
        };
        self.move_to(Assignment {
            lease,
            sm_limit: None,
            ..own.clone()
        })?;
        let result = work(self);
        self.move_to(own).and(result)
    }
}

impl CheckpointKernels {
    fn launch(&self, symbol: &str, offset: u64, value: u64) -> Launch {
        let kernel = KernelId {
            module: self.module,
            symbol: symbol.into(),
        };
        let params = [self.mapped.address() + offset, value].map(Param::DoubleWord);
        Launch::new(kernel, 1, 1, params)
    }
}
