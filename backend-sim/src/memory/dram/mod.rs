//! A DRAM channel: banks with an open row each, one data bus, and an FR-FCFS scheduler.

use std::collections::VecDeque;

use fgpu_core::{Cycles, DramProfile};

use super::Fetch;
use crate::engine::{Clock, Port};

/// Some sectors of one line, on their way to or from DRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub row: u32,
    pub sector_count: u8,
    /// Where the data of a read goes. A write has none.
    pub fetch: Option<Fetch>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

impl Direction {
    fn of(access: &Access) -> Self {
        match access.fetch {
            Some(_) => Self::Read,
            None => Self::Write,
        }
    }

    fn opposite(self) -> Self {
        match self {
            Self::Read => Self::Write,
            Self::Write => Self::Read,
        }
    }
}

/// [`fgpu_core::DramTiming`] in cycles.
#[derive(Clone, Copy, Debug)]
struct Timing {
    rcd: Cycles,
    rp: Cycles,
    ras: Cycles,
    wr: Cycles,
    rrd: Cycles,
    faw: Cycles,
    rtw: Cycles,
    wtr: Cycles,
}

#[derive(Clone, Copy)]
struct Queued {
    arrival: u64,
    access: Access,
}

#[derive(Clone, Default)]
struct Bank {
    open_row: Option<u32>,
    /// Accesses to the open row, by direction.
    hits: [VecDeque<Queued>; 2],
    /// Accesses to other rows.
    misses: Vec<Queued>,
    activate_at: Cycles,
    column_at: Cycles,
    precharge_at: Cycles,
}

/// Row hits go first, the oldest among them first. A row stays open until another is wanted.
pub(super) struct Channel {
    timing: Timing,
    capacity: u32,
    queued: u32,
    arrivals: u64,
    banks: Vec<Bank>,
    /// A bit for each bank that has hits, by direction.
    with_hits: [u64; 2],
    /// A bit for each bank that is precharged and has accesses.
    to_activate: u64,
    /// When each of the last four activates stops counting against `faw`, the oldest first.
    window: [Cycles; 4],
    activate_at: Cycles,
    bus: Port,
    last_direction: Direction,
    /// Accesses that have passed waiting hits of the other direction.
    streak: u32,
}

impl Channel {
    pub fn new(dram: &DramProfile, clock: Clock) -> Self {
        let ns = &dram.timing_ns;
        Self {
            timing: Timing {
                rcd: clock.nearest(ns.rcd),
                rp: clock.nearest(ns.rp),
                ras: clock.nearest(ns.ras),
                wr: clock.nearest(ns.wr),
                rrd: clock.nearest(ns.rrd),
                faw: clock.nearest(ns.faw),
                rtw: clock.nearest(ns.rtw),
                wtr: clock.nearest(ns.wtr),
            },
            capacity: dram.queue,
            queued: 0,
            arrivals: 0,
            banks: vec![Bank::default(); 1 << dram.bank_masks.masks().len()],
            with_hits: [0; 2],
            to_activate: 0,
            window: [Cycles(0); 4],
            activate_at: Cycles(0),
            bus: Port::for_sectors(dram.gb_per_s / clock.ghz() / dram.channels() as f64),
            last_direction: Direction::Read,
            streak: 0,
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.queued >= self.capacity
    }

    /// Queues an access. No command that this makes possible comes before the returned cycle.
    #[inline]
    pub fn push(&mut self, now: Cycles, bank_index: u8, access: Access) -> Option<Cycles> {
        self.queued += 1;
        self.arrivals += 1;
        let queued = Queued {
            arrival: self.arrivals,
            access,
        };
        let index = usize::from(bank_index);
        let bank = &mut self.banks[index];
        if bank.open_row == Some(access.row) {
            let direction = Direction::of(&access) as usize;
            bank.hits[direction].push_back(queued);
            self.with_hits[direction] |= 1 << index;
            Some(bank.column_at.max(self.bus.free_at()))
        } else {
            bank.misses.push(queued);
            self.precharge(now, index)
        }
    }

    /// Opens the row of the oldest access whose bank is ready, if the timing allows it now.
    #[inline]
    pub fn activate(&mut self, now: Cycles) -> bool {
        if now < self.activate_at {
            return false;
        }
        let ready = members(self.to_activate).filter(|&bank| self.banks[bank].activate_at <= now);
        let Some(index) = ready.min_by_key(|&bank| self.banks[bank].misses[0].arrival) else {
            return false;
        };
        let bank = &mut self.banks[index];
        let row = bank.misses[0].access.row;
        bank.open_row = Some(row);
        bank.column_at = now + self.timing.rcd;
        bank.precharge_at = now + self.timing.ras;
        for hit in bank.misses.extract_if(.., |miss| miss.access.row == row) {
            let direction = Direction::of(&hit.access) as usize;
            bank.hits[direction].push_back(hit);
            self.with_hits[direction] |= 1 << index;
        }
        self.to_activate &= !(1 << index);
        let [_, second, third, fourth] = self.window;
        self.window = [second, third, fourth, now + self.timing.faw];
        self.activate_at = second.max(now + self.timing.rrd);
        true
    }

    /// Reads or writes for the oldest row hit whose bank is ready, if the timing allows it now.
    #[inline]
    pub fn column(&mut self, now: Cycles) -> Option<Access> {
        let (direction, bus_at) = self.next_direction();
        if now < bus_at {
            return None;
        }
        let lane = direction as usize;
        let ready = members(self.with_hits[lane]).filter(|&bank| self.banks[bank].column_at <= now);
        let index = ready.min_by_key(|&bank| self.banks[bank].hits[lane][0].arrival)?;
        let bank = &mut self.banks[index];
        let Queued { access, .. } = bank.hits[lane].pop_front()?;
        self.queued -= 1;

        let passes = direction == self.last_direction && self.with_hits[1 - lane] != 0;
        self.streak = if passes { self.streak + 1 } else { 0 };
        self.last_direction = direction;
        self.bus.reserve(now, access.sector_count.into());
        let recovery = match direction {
            Direction::Read => Cycles(0),
            Direction::Write => self.timing.wr,
        };
        bank.precharge_at = bank.precharge_at.max(self.bus.free_at() + recovery);
        if bank.hits[lane].is_empty() {
            self.with_hits[lane] &= !(1 << index);
            self.precharge(now, index);
        }
        Some(access)
    }

    /// The first cycle in which a command can issue, if any access waits.
    #[inline]
    pub fn next_command(&self) -> Option<Cycles> {
        let (direction, bus_at) = self.next_direction();
        let columns = members(self.with_hits[direction as usize]);
        let column = columns.map(|bank| self.banks[bank].column_at.max(bus_at));
        let activate = members(self.to_activate)
            .map(|bank| self.banks[bank].activate_at.max(self.activate_at));
        column.chain(activate).min()
    }

    /// Leaves an idle bank with a row open that nobody will ask for.
    pub fn open_unwanted_row(&mut self, bank: u8) {
        let bank = &mut self.banks[usize::from(bank)];
        bank.open_row = Some(u32::MAX);
        bank.precharge_at = Cycles(0);
    }

    /// Closes a bank's row if only other rows are wanted. Returns when the bank can activate.
    #[inline]
    fn precharge(&mut self, now: Cycles, index: usize) -> Option<Cycles> {
        let bank = &mut self.banks[index];
        let has_hits = (self.with_hits[0] | self.with_hits[1]) & 1 << index != 0;
        if has_hits || bank.misses.is_empty() {
            return None;
        }
        if bank.open_row.take().is_some() {
            bank.activate_at = bank.precharge_at.max(now) + self.timing.rp;
        }
        self.to_activate |= 1 << index;
        Some(bank.activate_at.max(self.activate_at))
    }

    /// The direction of the next access, and when the bus can take it.
    ///
    /// Turning the bus costs time, so it turns only when it runs out of hits, or when the other
    /// direction has waited for as many accesses as the queue holds.
    #[inline]
    fn next_direction(&self) -> (Direction, Cycles) {
        let (same, other) = (self.last_direction, self.last_direction.opposite());
        let must_yield = self.with_hits[same as usize] == 0 || self.streak >= self.capacity;
        if !must_yield || self.with_hits[other as usize] == 0 {
            return (same, self.bus.free_at());
        }
        let pause = match other {
            Direction::Read => self.timing.wtr,
            Direction::Write => self.timing.rtw,
        };
        (other, self.bus.free_at() + pause)
    }
}

/// The indices of the bits that are set.
#[inline]
fn members(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(index)
    })
}

#[cfg(test)]
mod tests;
