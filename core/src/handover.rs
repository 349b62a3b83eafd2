//! How a run gets from one plan to the next, on any backend.

use crate::{Mechanism, Partition, Plan};

/// What it takes to put one plan in place of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handover {
    /// Tenants move between two jobs. The second round starts when the first is over, so that no
    /// SM has two owners at any time.
    Moves([Vec<(usize, Partition)>; 2]),
    /// The tenants' memory, MPS settings or MIG instances change, which a process gets only as it
    /// starts.
    Restart,
}

impl Partition {
    /// This partition with all of `other` that a tenant can take on between two jobs.
    #[doc(hidden)]
    #[must_use]
    pub fn moved_to(&self, other: &Self) -> Self {
        Self {
            sms: other.sms.clone(),
            budget: other.budget,
            paused: other.paused,
            has_priority: other.has_priority,
            urgency: other.urgency,
            checkpoints: other.checkpoints,
            ..self.clone()
        }
    }
}

impl Handover {
    /// From `old` to `new`, which have as many partitions.
    pub fn between(old: &Plan, new: &Plan, mechanism: Mechanism) -> Self {
        let (mut leave, mut enter) = (Vec::new(), Vec::new());
        for (tenant, (old, new)) in old.partitions().iter().zip(new.partitions()).enumerate() {
            let moved = old.moved_to(new);
            let changes_client = mechanism.has_percentages()
                && (old.sms.len(), old.has_priority) != (new.sms.len(), new.has_priority);
            let changes_instance = mechanism == Mechanism::Mig && old.sms != new.sms;
            if moved != *new || changes_client || changes_instance {
                return Self::Restart;
            }
            let kept = old.sms.intersection(&new.sms);
            let gains = !new.paused && (old.paused || kept != new.sms);
            let loses = !old.paused && kept != old.sms;
            if gains && loses {
                let paused = Partition {
                    paused: true,
                    ..old.clone()
                };
                leave.push((tenant, paused));
            }
            if old != new {
                if gains { &mut enter } else { &mut leave }.push((tenant, moved));
            }
        }
        Self::Moves([leave, enter])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::tests::two_sided;
    use crate::{Bytes, Sharing};

    /// Two partitions, each as `SMs/colors` with `z` for a pause.
    fn plan(text: &str) -> Plan {
        let partition = |text: &str| {
            let (sms, colors) = text.trim_end_matches('z').split_once('/').unwrap();
            let mut partition =
                Partition::new(sms.parse().unwrap(), colors.parse().unwrap(), Bytes(1));
            partition.paused = text.ends_with('z');
            partition
        };
        Plan::new(
            &two_sided(),
            text.split(' ').map(partition).collect(),
            Sharing::Nothing,
        )
        .unwrap()
    }

    fn steps(old: &str, new: &str, mechanism: Mechanism) -> String {
        let Handover::Moves(rounds) = Handover::between(&plan(old), &plan(new), mechanism) else {
            return "restart".to_owned();
        };
        let one = |(tenant, to): (usize, Partition)| {
            format!("{tenant}:{}{}", to.sms, if to.paused { "z" } else { "" })
        };
        rounds
            .map(|round| Vec::from_iter(round.into_iter().map(one)).join(" "))
            .join(" | ")
    }

    #[test]
    fn an_sm_is_left_before_it_is_entered() {
        let moves = |old, new| steps(old, new, Mechanism::SmColor);
        assert_eq!(moves("0-1/0 2-5/1", "0-3/0 4-5/1"), "1:4-5 | 0:0-3");
        assert_eq!(moves("0-1/0 2-3/1", "0-1/0z 0-3/1"), "0:0-1z | 1:0-3");
        assert_eq!(moves("0-1/0z 0-3/1", "0-1/0 2-3/1"), "1:2-3 | 0:0-1");
        assert_eq!(
            moves("0-1/0 2-3/1", "2-3/0 0-1/1"),
            "0:0-1z 1:2-3z | 0:2-3 1:0-1"
        );
        assert_eq!(moves("0-1/0 2-3/1", "0-1/0 2-3/1"), " | ");
    }

    #[test]
    fn new_colors_and_new_percentages_need_a_restart() {
        assert_eq!(
            steps("0-1/0 2-3/1", "0-1/0 2-3/2", Mechanism::SmColor),
            "restart"
        );
        assert_eq!(
            steps("0-1/0 2-3/1", "0-1/0 2-5/1", Mechanism::MpsQos),
            "restart"
        );
    }
}
