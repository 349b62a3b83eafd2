//! Takes a server's clients from one plan to the next, a step at a time, so that the server goes on
//! answering while they finish their jobs.

use std::collections::VecDeque;

use anyhow::{Error, Result, bail, ensure};
use fgpu_core::{Bytes, Handover, Partition, Plan, Sharing};

use crate::linux::broker::ServedPartitions;
use crate::linux::lease::LeaseManager;
use crate::linux::protocol::Order;

/// The steps that are left of a change of plan.
pub struct Change {
    steps: VecDeque<Step>,
    /// Why it has gone back to the earlier plan, if it has.
    pub failure: Option<String>,
}

enum Step {
    /// These partitions' clients move, all at once.
    Move(Vec<(usize, Partition)>),
    /// The partitions get new pages, which needs a quiet card. Then all clients move to them.
    Recolor {
        plan: Plan,
        /// The partitions to go back to if that turns out to be impossible.
        earlier: Vec<(usize, Partition)>,
    },
}

impl Change {
    /// The change from the plan in force to `plan`, or why the clients cannot follow that.
    pub fn to(plan: &Plan, served: &ServedPartitions, manager: &mut LeaseManager) -> Result<Self> {
        for partition in plan.partitions() {
            partition
                .check_under(served.mechanism)
                .map_err(Error::msg)?;
        }
        let pairs = || served.partitions().iter().zip(plan.partitions());
        if pairs().any(|(old, new)| old.colors != new.colors) && served.mechanism.colors_memory() {
            check_room(plan, served, manager)?;
            let earlier = Vec::from_iter(served.partitions().iter().cloned().enumerate());
            let (pauses, plan) = (earlier.iter().cloned().map(paused).collect(), plan.clone());
            let steps = [Step::Move(pauses), Step::Recolor { plan, earlier }];
            return Self::of(steps.into(), manager);
        }
        // A limit of memory is set as its client joins, so it changes only with the colors.
        let moved = pairs().map(|(old, new)| old.moved_to(new)).collect();
        let sharing = Sharing::most_under(served.mechanism);
        let [old, new] = [served.partitions().to_vec(), moved]
            .map(|partitions| Plan::new(served.layout(), partitions, sharing));
        match Handover::between(&old?, &new?, served.mechanism) {
            Handover::Moves(rounds) => {
                let rounds = rounds.into_iter().filter(|round| !round.is_empty());
                Self::of(rounds.map(Step::Move).collect(), manager)
            }
            Handover::Restart => bail!("it would restart the clients"),
        }
    }

    fn of(steps: VecDeque<Step>, manager: &mut LeaseManager) -> Result<Self> {
        for step in &steps {
            let Step::Move(moves) = step else { continue };
            for &(partition, _) in moves {
                if let Some(cause) = manager.holding(partition).and_then(|it| it.pin) {
                    bail!("it would change partition {partition}, which is pinned, since {cause}");
                }
            }
        }
        Ok(Self {
            steps,
            failure: None,
        })
    }

    /// Takes the next step, once the clients have made the last. Returns whether all are made.
    pub fn advance(
        &mut self,
        served: &mut ServedPartitions,
        manager: &mut LeaseManager,
    ) -> Result<bool> {
        // One who has gone may still have work on the card.
        let awaits_reclaim = manager.is_reclaiming() && !self.steps.is_empty();
        if manager.moving_partition().is_some() || awaits_reclaim {
            return Ok(false);
        }
        match self.steps.pop_front() {
            None => return Ok(true),
            Some(Step::Move(moves)) => {
                for (index, partition) in moves {
                    manager.set_passes(index, served.passes(&partition)?);
                    manager.assign(served.move_to(index, partition)?, Order::Move);
                }
            }
            // A client may have allocated more before it paused.
            Some(Step::Recolor { plan, earlier }) => match check_room(&plan, served, manager) {
                Ok(()) => {
                    for terms in served.build(plan)? {
                        manager.assign(terms.assignment, Order::Recolor);
                    }
                    manager.note("The partitions have new colors".into());
                }
                Err(cause) => {
                    self.failure = Some(format!("{cause:#}"));
                    self.steps.push_back(Step::Move(earlier));
                }
            },
        }
        Ok(false)
    }
}

fn paused((index, mut partition): (usize, Partition)) -> (usize, Partition) {
    partition.paused = true;
    (index, partition)
}

/// Refuses colors that would not hold what a client has, or whose pages the card has no room for.
fn check_room(plan: &Plan, served: &ServedPartitions, manager: &mut LeaseManager) -> Result<()> {
    let (mut needed, mut free) = (Bytes(0), served.free_memory()?);
    for (index, partition) in plan.partitions().iter().enumerate() {
        let room = served.room(partition)?;
        let mapped = manager.holding(index).map_or(Bytes(0), |it| it.mapped());
        ensure!(
            mapped <= room,
            "the client of partition {index} has {mapped} of colored memory, and would have room \
             for {room}"
        );
        // The old pages are freed, but for those that a client has mapped.
        let old = &served.partitions()[index];
        needed += served.pages_behind(partition, room);
        free += served.pages_behind(old, served.room(old)? - mapped);
    }
    ensure!(
        needed <= free,
        "new colors take {needed} of pages, and the card would have {free} for them"
    );
    Ok(())
}
