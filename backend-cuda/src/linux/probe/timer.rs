//! Has chosen SMs of a context time accesses. The host's half of `kernels.cu`.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use fgpu_core::{Bytes, Cycles, Reader, Submission};

use crate::linux::driver::{Context, DeviceBuffer, Module, Param, PinnedBuffer, Stream};
use crate::linux::runtime::{Command, PreparedJob, Step};

/// Every `%smid` is below this.
const SM_IDS: usize = 512;
/// Blocks are dealt out across SMs before any SM gets a second, so this many reach them all.
const BLOCKS: u32 = SM_IDS as u32;
const STAGING_THREADS: u32 = 128;
const MAX_READERS_AN_SM: u32 = 16;
const MAX_LAP: usize = 256;
const FLUSH_THREADS: u32 = 256;
/// A ticket for each SM, and two words of progress.
const TICKETS: Bytes = Bytes(4 * (SM_IDS as u64 + 2));
const UNREACHED: &str = "no block of the probe ran on one of the SMs; is another program using it?";

/// What an SM does with a line.
#[derive(Clone, Copy)]
pub enum Kind {
    Touch,
    Atomic,
    Load,
    FirstOfPair,
    SecondOfPair,
}

/// A line's address with a [`Kind`] in its low bits.
#[derive(Clone, Copy)]
pub struct Order(u64);

impl Kind {
    pub fn on(self, line: u64) -> Order {
        Order(line | self as u64)
    }
}

pub struct Timer {
    stream: Stream,
    /// The `%smid` of each SM, rising. Under MPS they are relative to the context.
    pub smids: Vec<u32>,
    module: Arc<Module>,
    words: PinnedBuffer,
    tickets: DeviceBuffer,
    submission: Submission,
    context: Arc<Context>,
}

impl Timer {
    pub fn new(context: &Arc<Context>, ptx: &str, submission: Submission) -> Result<Self> {
        let mut timer = Self {
            stream: Stream::new(context)?,
            smids: Vec::new(),
            module: Module::load(context, &fgpu_ptx::Module::parse(ptx)?)?,
            words: PinnedBuffer::new(context, Bytes(0))?,
            tickets: DeviceBuffer::new(context, TICKETS)?,
            submission,
            context: context.clone(),
        };
        timer.smids = timer.counters_by_smid()?.into_keys().collect();
        let is_known = |&smid: &u32| (smid as usize) < SM_IDS;
        ensure!(
            timer.smids.iter().all(is_known),
            "the GPU has over {SM_IDS} SMs"
        );
        Ok(timer)
    }

    /// What each SM's cycle counter read at one moment.
    pub fn counters(&mut self) -> Result<Vec<Cycles>> {
        let counters = self.counters_by_smid()?;
        ensure!(counters.keys().eq(&self.smids), UNREACHED);
        Ok(counters.into_values().collect())
    }

    /// The time of each order. The SMs work at once, and each does its orders in turn.
    pub fn time(&mut self, orders_by_sm: &[Vec<Order>]) -> Result<Vec<Vec<Cycles>>> {
        let mut words = vec![0; 2 * SM_IDS];
        let mut ranges = Vec::new();
        for (&smid, orders) in self.smids.iter().zip(orders_by_sm) {
            let begin = words.len();
            words.extend(orders.iter().map(|order| order.0));
            close_range(&mut words, smid, begin);
            ranges.push(begin..words.len());
        }
        let params = [self.tickets(), Param::Word(0)];
        let words = self.run("fgpu_time", BLOCKS, STAGING_THREADS, &words, &params)?;
        let is_done = |range: &[u64]| range[0] == range[1];
        ensure!(words[..2 * SM_IDS].chunks(2).all(is_done), UNREACHED);
        let times = |range| words[range..].iter().copied().map(Cycles);
        let times = ranges
            .iter()
            .map(|range| times(range.start).take(range.len()).collect());
        Ok(times.collect())
    }

    /// The cycles that the first reader takes for `laps`, while the others go round theirs.
    pub fn contend(&mut self, readers: &[Reader], laps: u32) -> Result<Cycles> {
        let mut words = vec![0; 2 * SM_IDS];
        let mut records = Vec::new();
        for (index, Reader { sm, lines }) in readers.iter().enumerate() {
            ensure!(lines.len() <= MAX_LAP, "a lap has at most {MAX_LAP} lines");
            let begin = words.len() as u64;
            words.extend(lines);
            let timed_laps = if index == 0 { laps.max(1) } else { 0 };
            records.push((*sm, [begin, words.len() as u64, timed_laps.into()]));
        }
        let mut first = None;
        for (sm, &smid) in self.smids.iter().enumerate() {
            let begin = words.len();
            let own = records.iter().filter(|(on, _)| *on == sm);
            words.extend(own.flat_map(|(_, record)| record));
            close_range(&mut words, smid, begin);
            first = first.or(readers
                .first()
                .filter(|first| first.sm == sm)
                .map(|_| begin));
        }
        let first = first.context("there is no reader on an SM of the GPU")?;
        let params = [
            self.tickets(),
            Param::DoubleWord(self.tickets.address() + 4 * SM_IDS as u64),
            Param::Word(readers.len().try_into()?),
        ];
        let blocks = MAX_READERS_AN_SM * self.smids.len() as u32;
        let words = self.run("fgpu_contend", blocks, 1, &words, &params)?;
        ensure!(
            words[first] == words[first + 1],
            "the readers did not all run at once, or not within their time limit"
        );
        Ok(Cycles(words[first + 2]))
    }

    /// Displaces all that the L2 holds by reading `size` bytes of zeros.
    pub fn flush(&self, zeros: &DeviceBuffer, size: Bytes) -> Result<()> {
        let blocks = u32::try_from(size.0 / 16)? / FLUSH_THREADS;
        let function = self.module.function("fgpu_flush")?;
        let params = [Param::DoubleWord(zeros.address())];
        Command::new(&function, blocks, FLUSH_THREADS, params).queue(&self.stream)
    }

    fn counters_by_smid(&mut self) -> Result<BTreeMap<u32, Cycles>> {
        let empty = [0; 5 * BLOCKS as usize];
        let words = self.run("fgpu_read_counters", BLOCKS, 1, &empty, &[])?;
        let mut rows = words.as_chunks::<5>().0.to_vec();
        // Of an SM's blocks the earliest counts, which is the nearest to the common moment.
        rows.sort_by_key(|&[_, time, ..]| std::cmp::Reverse(time));
        let moment = rows.last().map_or(0, |row| row[1]);
        let at_moment = |[smid, time, counter, later_time, later_counter]: [u64; 5]| {
            let elapsed = later_time.saturating_sub(time).max(1);
            let cycles = later_counter.saturating_sub(counter);
            let since = (time - moment).saturating_mul(cycles) / elapsed;
            (smid as u32, Cycles(counter.saturating_sub(since)))
        };
        Ok(rows.into_iter().map(at_moment).collect())
    }

    fn tickets(&self) -> Param {
        Param::DoubleWord(self.tickets.address())
    }

    /// Runs a kernel whose first argument is `words`, and returns what it has made of them.
    fn run(
        &mut self,
        kernel: &str,
        blocks: u32,
        threads: u32,
        words: &[u64],
        further: &[Param],
    ) -> Result<&[u64]> {
        let size = size_of_val(words);
        if self.words.size().0 < size as u64 {
            self.stream.synchronize()?;
            self.words = PinnedBuffer::new(&self.context, Bytes(size.next_power_of_two() as u64))?;
        }
        self.stream.wipe(self.tickets.address(), TICKETS)?;
        self.words.bytes(&self.stream)?[..size].copy_from_slice(bytemuck::cast_slice(words));
        let params = [&[Param::DoubleWord(self.words.address())], further].concat();
        let command = Command::new(&self.module.function(kernel)?, blocks, threads, params);
        let job = PreparedJob::new(
            vec![command],
            Step::serial(1),
            self.submission,
            &self.stream,
        )?;
        job.queue(&self.stream)?;
        Ok(bytemuck::cast_slice(
            &self.words.bytes(&self.stream)?[..size],
        ))
    }
}

/// Notes in an SM's place at the start of `words` that those from `begin` on are its own.
fn close_range(words: &mut [u64], smid: u32, begin: usize) {
    let range = [begin as u64, words.len() as u64];
    words[2 * smid as usize..][..2].copy_from_slice(&range);
}
