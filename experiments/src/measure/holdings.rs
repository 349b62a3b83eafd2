//! What a run's plans let one tenant use, over time.

use fgpu_analysis::Holding;
use fgpu_core::{Grant, Interval, Mechanism, Nanos, Partition};

/// The holdings of a tenant while it is `present`, from its partition in each plan and the time
/// from which that held. The backend gave it `grant` for the first.
pub fn holdings(
    partitions: &[(Nanos, &Partition)],
    grant: &Grant,
    mechanism: Mechanism,
    present: Interval,
) -> Vec<Holding> {
    let ends = partitions
        .iter()
        .skip(1)
        .map(|it| it.0)
        .chain([present.end]);
    let mut holdings: Vec<Holding> = Vec::new();
    for (&(start, partition), end) in partitions.iter().zip(ends) {
        let (start, end) = (start.max(present.start), end.min(present.end));
        if start >= end || partition.paused {
            continue;
        }
        let has_moved = mechanism.limits_sms() && partition.sms != partitions[0].1.sms;
        let next = Holding {
            during: Interval { start, end },
            sm_count: if has_moved {
                partition.sms.len()
            } else {
                grant.sm_count
            },
            sms: match has_moved {
                true => grant.sms.as_ref().map(|_| partition.sms.clone()),
                false => grant.sms.clone(),
            },
            colors: grant.colors.as_ref().map(|_| partition.colors.clone()),
        };
        let goes_on = |last: &&mut Holding| {
            (last.during.end, last.sm_count, &last.sms, &last.colors)
                == (start, next.sm_count, &next.sms, &next.colors)
        };
        match holdings.last_mut().filter(goes_on) {
            Some(last) => last.during.end = end,
            None => holdings.push(next),
        }
    }
    holdings
}

#[cfg(test)]
mod tests {
    use fgpu_core::Bytes;

    use super::*;

    #[test]
    fn a_holding_lasts_until_the_tenant_moves_pauses_or_leaves() {
        let with = |sms: &str, paused| {
            let mut partition =
                Partition::new(sms.parse().unwrap(), "0".parse().unwrap(), Bytes::mib(1));
            partition.paused = paused;
            partition
        };
        let (small, large, paused) = (with("0-3", false), with("0-7", false), with("0-7", true));
        let plans = [
            (0, &small),
            (10, &small),
            (20, &large),
            (30, &paused),
            (40, &large),
            (60, &small),
        ];
        let grant = Grant {
            sm_count: 4,
            ..Grant::default()
        };
        let present = Interval {
            start: Nanos(5),
            end: Nanos(50),
        };
        let found = holdings(
            &plans.map(|it| (Nanos(it.0), it.1)),
            &grant,
            Mechanism::MpsQos,
            present,
        );
        let found = found
            .iter()
            .map(|it| (it.during.start.0, it.during.end.0, it.sm_count));
        assert_eq!(
            Vec::from_iter(found),
            [(5, 20, 4), (20, 30, 8), (40, 50, 8)]
        );
    }
}
