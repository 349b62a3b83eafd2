//! Who holds which partition, and who may have one next.

use std::time::Instant;

use fgpu_core::{Bytes, PAGE};

use super::OrderChannel;
use crate::linux::process::Process;
use crate::linux::protocol::{JoinRequest, PinCause, PinReply, StatedDemand};
use crate::{Holder, Lease, PartitionState, PartitionStatus};

pub struct LeaseTable {
    pub slots: Vec<Slot>,
    /// No more leases are granted.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Slot {
    pub state: State,
    pub leases: u64,
}

#[derive(Default)]
pub enum State {
    #[default]
    Free,
    Held(Holding),
    /// The lease has ended, and the partition awaits its wipe. The time is when the holder was
    /// found dead, if it did not leave.
    Returning(Holding, Option<Instant>),
    Broken(String),
}

pub struct Holding {
    pub process: Process,
    since: Instant,
    /// How many logical pages, counted from the first, the holder may have written.
    pub pages: usize,
    pub is_uncolored: bool,
    pub demand: StatedDemand,
    /// The limit of its ordinary memory, which a later plan cannot change.
    ordinary_bytes: u64,
    /// This is `None` unless the holder is supervised.
    pub orders: Option<OrderChannel>,
    /// Why the holder has asked that its partition stay as it is.
    pub(super) pin_request: Option<PinCause>,
    /// The same, once that is granted.
    pub pin: Option<PinCause>,
    /// Why it was not, until the holder is told.
    pub(super) pin_refusal: Option<String>,
}

impl Holding {
    pub fn new(
        process: Process,
        lease: &Lease,
        demand: StatedDemand,
        orders: Option<OrderChannel>,
    ) -> Self {
        Self {
            process,
            since: Instant::now(),
            pages: 0,
            is_uncolored: false,
            demand,
            ordinary_bytes: lease.ordinary_bytes,
            orders,
            pin_request: None,
            pin: None,
            pin_refusal: None,
        }
    }

    /// Asks for a pin. If it `is_possible` now, it is granted.
    pub(super) fn ask_for_pin(&mut self, cause: PinCause, is_possible: bool) -> PinReply {
        if let Some(refusal) = self.pin_refusal.take() {
            return PinReply::Refused(refusal);
        }
        self.pin = self.pin.or(is_possible.then_some(cause));
        self.pin_request = self.pin.is_none().then_some(cause);
        self.pin.map_or(PinReply::Later, |_| PinReply::Granted)
    }

    pub fn mapped(&self) -> Bytes {
        Bytes(self.pages as u64 * PAGE.0)
    }
}

impl LeaseTable {
    pub fn new(partitions: usize) -> Self {
        Self {
            slots: (0..partitions).map(|_| Slot::default()).collect(),
            is_closed: false,
        }
    }

    /// The partition to grant now, none if the client is to wait, or why it gets none.
    pub fn choose(&self, join_request: JoinRequest) -> Result<Option<usize>, String> {
        let count = self.slots.len();
        let candidates = match join_request.partition {
            _ if self.is_closed => return Err("the server is stopping".into()),
            None => 0..count,
            Some(index) if index < count => index..index + 1,
            Some(index) => {
                return Err(format!(
                    "there is no partition {index}, only 0 to {}",
                    count - 1
                ));
            }
        };
        let (mut obstacles, mut is_worth_waiting) = (Vec::new(), join_request.wait);
        for index in candidates {
            match &self.slots[index].state {
                State::Free => return Ok(Some(index)),
                // This wait is short, and a program expects to get the partition of one that has
                // just exited.
                State::Returning(..) => is_worth_waiting = true,
                State::Held(it) => obstacles.push(format!("{index} is held by {}", it.process)),
                State::Broken(cause) => obstacles.push(format!("{index} is broken: {cause}")),
            }
        }
        if is_worth_waiting {
            return Ok(None);
        }
        Err(format!("partition {}", obstacles.join("; partition ")))
    }

    pub fn grant(&mut self, partition: usize, holding: Holding) {
        let slot = &mut self.slots[partition];
        slot.leases += 1;
        slot.state = State::Held(holding);
    }

    pub fn holding(&mut self, partition: usize) -> Option<&mut Holding> {
        match &mut self.slots[partition].state {
            State::Held(holding) => Some(holding),
            _ => None,
        }
    }

    pub fn holdings(&mut self) -> impl Iterator<Item = (usize, &mut Holding)> {
        let slots = self.slots.iter_mut().enumerate();
        slots.filter_map(|(partition, slot)| match &mut slot.state {
            State::Held(holding) => Some((partition, holding)),
            _ => None,
        })
    }

    /// Ends a lease. `death` is when its holder was found dead, if it did not leave.
    pub fn end(&mut self, partition: usize, death: Option<Instant>) {
        let state = &mut self.slots[partition].state;
        *state = match std::mem::take(state) {
            State::Held(holding) => State::Returning(holding, death),
            other => other,
        };
    }

    /// Whether no client can have work on the card.
    pub fn is_quiet(&self) -> bool {
        let is_unused = |slot: &Slot| matches!(slot.state, State::Free | State::Broken(_));
        self.slots.iter().all(is_unused)
    }

    pub fn has_broken(&self) -> bool {
        (self.slots.iter()).any(|slot| matches!(slot.state, State::Broken(_)))
    }
}

impl Slot {
    pub fn status(&self, mut lease: Lease) -> PartitionStatus {
        let (state, holding, fault) = match &self.state {
            State::Free => (PartitionState::Free, None, None),
            State::Held(it) => (PartitionState::Held, Some(it), None),
            State::Returning(it, _) => (PartitionState::Returning, Some(it), None),
            State::Broken(cause) => (PartitionState::Broken, None, Some(cause.clone())),
        };
        let holder = holding.map(|it| Holder {
            pid: it.process.id,
            name: it.process.name.clone(),
            seconds: it.since.elapsed().as_secs(),
            mapped_bytes: it.mapped().0,
            uncolored: it.is_uncolored,
            pinned: it.pin.is_some(),
        });
        lease.ordinary_bytes = holding.map_or(lease.ordinary_bytes, |it| it.ordinary_bytes);
        PartitionStatus {
            lease,
            state,
            holder,
            leases: self.leases,
            fault,
        }
    }
}
