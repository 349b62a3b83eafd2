//! What the owner of a plan does with a manager's clients: it moves them, and takes their reports.

use super::{Holding, LeaseManager, OrderChannel, State};
use crate::linux::compiler::Passes;
use crate::linux::protocol::{Assignment, LeaseTerms, Order};

impl LeaseManager {
    /// What the partition's next client would get.
    pub fn terms(&self, partition: usize) -> &LeaseTerms {
        &self.terms[partition]
    }

    pub fn holding(&mut self, partition: usize) -> Option<&mut Holding> {
        self.table.holding(partition)
    }

    pub fn order_channels(&mut self) -> impl Iterator<Item = &mut OrderChannel> {
        (self.table.holdings()).filter_map(|(_, holding)| holding.orders.as_mut())
    }

    /// Changes the partition that `assignment` names. Its holder, if it has one, gets the `order`.
    pub fn assign(&mut self, assignment: Assignment, order: fn(Assignment) -> Order) {
        let partition = assignment.lease.partition;
        self.terms[partition].assignment = assignment.clone();
        if let Some(orders) = self.holding(partition).and_then(|it| it.orders.as_mut()) {
            orders.send(&order(assignment));
        }
    }

    /// Sets the passes of a partition's next holder.
    pub fn set_passes(&mut self, partition: usize, passes: Passes) {
        self.terms[partition].passes = passes;
    }

    /// A partition whose holder has yet to make its last move.
    pub fn moving_partition(&mut self) -> Option<usize> {
        let is_moving =
            |holding: &Holding| holding.orders.as_ref().is_some_and(|it| it.is_moving());
        let mut holdings = self.table.holdings();
        holdings.find_map(|(partition, holding)| is_moving(holding).then_some(partition))
    }

    /// Whether a client has gone whose work may still be on the card.
    pub fn is_reclaiming(&self) -> bool {
        (self.table.slots.iter()).any(|slot| matches!(slot.state, State::Returning(..)))
    }

    pub fn has_pin_request(&mut self) -> bool {
        self.table
            .holdings()
            .any(|(_, it)| it.pin_request.is_some())
    }

    /// Says whether the partitions may stay as they are now, and if so grants the pins that wait.
    pub fn allow_pins(&mut self, can_pin: bool) {
        self.can_pin = can_pin;
        for (_, holding) in self.table.holdings().filter(|_| can_pin) {
            holding.pin = holding.pin.or(holding.pin_request.take());
        }
    }

    pub fn refuse_pins(&mut self, cause: &str) {
        for (_, holding) in self.table.holdings() {
            if holding.pin_request.take().is_some() {
                holding.pin_refusal = Some(cause.to_owned());
            }
        }
    }

    /// Shows in the status why the policy's latest plan is not in force, and logs each new cause.
    pub fn set_plan_refusal(&mut self, refusal: Option<String>) {
        if let Some(cause) = refusal
            .as_ref()
            .filter(|_| refusal != self.base_status.plan_refusal)
        {
            self.note(format!("The plan stays as it is: {cause}"));
        }
        self.base_status.plan_refusal = refusal;
    }

    /// Adds a line to what the next step says has happened.
    pub fn note(&mut self, line: String) {
        self.events.push(line);
    }
}
