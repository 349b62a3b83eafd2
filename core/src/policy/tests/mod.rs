//! Plans on small chips, which can be worked out by hand.

mod any_device;
mod scenarios;

use std::iter::repeat_n;

use super::*;
use crate::layout::tests::two_sided;
use crate::{Bytes, Partition, Profile, XorHash};

/// A device, a mechanism and a number of tenants.
type Case<'a> = (&'a Layout, Mechanism, usize);

/// Each partition as `show` has it, or the refusal.
fn outcome(mut policy: impl Policy, case: Case<'_>, show: fn(&Partition) -> String) -> String {
    match plan_for(&mut policy, case.0, case.1, case.2) {
        Ok(plan) => Vec::from_iter(plan.partitions().iter().map(show)).join(" "),
        Err(reason) => reason.0,
    }
}

/// `SMs/colors` on the toy chip.
fn shares(policy: impl Policy, mechanism: Mechanism, tenants: usize) -> String {
    let show = |p: &Partition| format!("{}/{}", p.sms, p.colors);
    outcome(policy, (&two_sided(), mechanism, tenants), show)
}

/// `number of SMs/colors`.
fn sizes(layout: &Layout, mechanism: Mechanism, weights: &[u8]) -> String {
    let show = |p: &Partition| format!("{}/{}", p.sms.len(), p.colors);
    let case = (layout, mechanism, weights.len());
    outcome(Weighted::new(weights.to_vec()), case, show)
}

/// A chip with these GPC sizes on its two sides, and colors 0 to 3 on the first.
fn card(sides: [&[usize]; 2]) -> Layout {
    let gpcs = (0..2).flat_map(|side| sides[side].iter().map(move |&size| (side, size)));
    let sms = gpcs
        .zip(0..)
        .flat_map(|((side, size), gpc)| repeat_n((side, gpc), size));
    let (sm_sides, sm_gpcs) = sms.unzip();
    Layout {
        name: "card".into(),
        sm_sides,
        sm_gpcs,
        sm_grain: 2,
        color_masks: XorHash::new([0x1000, 0x2000, 0x4000]),
        color_sides: vec![0, 0, 0, 0, 1, 1, 1, 1],
        memory: Bytes::gib(80),
    }
}

fn built_in(name: &str) -> Layout {
    Profile::built_in(name).unwrap().layout()
}

#[test]
fn halves_follow_the_sides() {
    assert_eq!(
        shares(Equal, Mechanism::SmColor, 2),
        "0-1,6-7,10-11/0,3 2-5,8-9/1-2"
    );
    assert_eq!(
        shares(Equal, Mechanism::Sm, 2),
        "0-1,6-7,10-11/0-3 2-5,8-9/0-3"
    );
}

#[test]
fn quarters_get_whole_gpcs_and_the_later_one_the_larger() {
    assert_eq!(
        shares(Equal, Mechanism::SmColor, 4),
        "0-1/0 6-7,10-11/3 2-3/1 4-5,8-9/2"
    );
}

#[test]
fn one_tenant_gets_everything() {
    assert_eq!(shares(Equal, Mechanism::SmColor, 1), "0-11/0-3");
}

#[test]
fn uneven_gpcs_are_dealt_as_evenly_as_they_can_be() {
    // Dealing the second side's largest first, each to whoever has least, would give 28 and 38.
    let card = card([&[18, 18, 12, 16], &[16, 16, 12, 12, 10]]);
    assert_eq!(
        sizes(&card, Mechanism::SmColor, &[1; 4]),
        "30/0-1 34/2-3 32/4-5 34/6-7"
    );
    assert_eq!(
        sizes(&card, Mechanism::SmColor, &[1; 8]),
        "12/0 16/1 18/2 18/3 12/4 16/5 16/6 22/7"
    );
}

#[test]
fn a_side_of_very_many_gpcs_is_dealt_too() {
    let sizes = sizes(&card([&[2; 64], &[2; 64]]), Mechanism::Sm, &[1; 16]);
    assert_eq!(sizes, ["16/0-7"; 16].join(" "));
}

#[test]
fn a_gpc_is_never_split() {
    let card = card([&[16, 16, 16, 18], &[22, 22, 22]]);
    assert_eq!(
        sizes(&card, Mechanism::Sm, &[1; 8]),
        "tenants that share a GPC are not isolated, and side 1 of card has 3 for 4 partitions"
    );
    assert_eq!(
        sizes(&card, Mechanism::MpsQos, &[1; 8]),
        ["16/0-7"; 8].join(" ")
    );
}

#[test]
fn weights_decide_sms_colors_and_memory() {
    let mut h100 = Profile::built_in("h100").unwrap();
    h100.gpcs = vec![vec![16, 16, 16, 18]; 2];
    let h100 = h100.layout();
    let colored = |weights: &[u8]| sizes(&h100, Mechanism::SmColor, weights);
    assert_eq!(colored(&[4, 2, 1, 1]), "66/0,3-4,7 34/1-2 16/5 16/6");
    assert_eq!(colored(&[3, 1, 2, 2]), "50/3-4,7 16/0 32/1-2 34/5-6");
    assert_eq!(colored(&[2, 3, 2, 1]), "32/0,3 50/2,5-6 34/4,7 16/1");
    let limits = outcome(Weighted::new([2, 1, 1]), (&h100, Mechanism::Sm, 3), |p| {
        p.memory_limit.to_string()
    });
    assert_eq!(limits, "40.0 GiB 20.0 GiB 20.0 GiB");
}

#[test]
fn the_heaviest_tenant_takes_what_the_others_leave_of_both_sides() {
    let card = card([&[16; 4], &[16; 4]]);
    let colored = |weights: &[u8]| sizes(&card, Mechanism::SmColor, weights);
    assert_eq!(colored(&[3, 1]), "96/0-5 32/6-7");
    assert_eq!(colored(&[1, 7]), "16/4 112/0-3,5-7");
    assert_eq!(colored(&[5, 2, 1]), "80/0-3,6 32/4-5 16/7");
    assert_eq!(sizes(&card, Mechanism::Sm, &[3, 1]), "96/0-7 32/0-7");
}

#[test]
fn under_mps_priority_all_have_all_sms_and_the_first_goes_first() {
    let show = |p: &Partition| format!("{}/{}", p.sms.len(), p.has_priority);
    let case = (&built_in("v100"), Mechanism::MpsPriority, 2);
    assert_eq!(outcome(Equal, case, show), "80/true 80/false");
}

#[test]
fn a_pair_of_colors_is_aligned_wherever_its_tenant_stands() {
    let card = card([&[16; 4], &[16; 4]]);
    assert_eq!(
        sizes(&card, Mechanism::SmColor, &[1, 2, 1, 4]),
        "16/2 32/0-1 16/3 64/4-7"
    );
}

#[test]
fn a_chip_without_sides_is_cut_into_runs() {
    let show = |p: &Partition| p.sms.to_string();
    let v100 = built_in("v100");
    let quarters = outcome(Equal, (&v100, Mechanism::SmColor, 4), show);
    assert_eq!(quarters, "0-19 20-39 40-59 60-79");
    let unequal = (&v100, Mechanism::SmColor, 2);
    assert_eq!(outcome(Weighted::new([6, 2]), unequal, show), "0-59 60-79");
    let gtx1070 = built_in("gtx1070");
    let halves = outcome(Equal, (&gtx1070, Mechanism::Sm, 2), show);
    assert_eq!(halves, "0-6 7-14");
}

#[test]
fn impossible_splits_say_why() {
    assert!(shares(Equal, Mechanism::Sm, 0).contains("at least one"));
    assert!(shares(Equal, Mechanism::Sm, 3).contains("2 sides"));
    assert!(shares(Equal, Mechanism::SmColor, 6).contains("cannot be split 6 ways"));
    assert!(shares(Equal, Mechanism::Mps, usize::MAX).contains("too few"));
    assert_eq!(
        shares(Equal, Mechanism::MpsQos, 3),
        "0-3/0-3 4-7/0-3 8-11/0-3"
    );
    let h100 = built_in("h100");
    let mut three_sided = card([&[16; 4], &[16; 4]]);
    three_sided.sm_sides[96..].fill(2);
    three_sided.color_sides[7] = 2;
    assert!(sizes(&three_sided, Mechanism::Sm, &[5, 4]).contains("[5, 4] do not fit"));
    assert!(sizes(&h100, Mechanism::SmColor, &[3, 2, 1]).contains("split as [3, 2, 1]"));
    assert!(sizes(&h100, Mechanism::MpsQos, &[255, 1]).contains("too few"));
    assert!(sizes(&h100, Mechanism::Sm, &[1, 0]).contains("a weight above 0"));
    assert!(shares(Weighted::new([1, 1]), Mechanism::Sm, 4).contains("each of 4 tenants"));
}

#[test]
fn the_control_keeps_the_sms_and_takes_the_first_tenants_colors() {
    assert_eq!(
        shares(SharedColors, Mechanism::SmColor, 2),
        "0-1,6-7,10-11/0,3 2-5,8-9/0,3"
    );
}

#[test]
fn a_pair_of_colors_gets_other_gpcs_on_their_own_sides() {
    let pair = |colors| shares(ColorPair(colors), Mechanism::SmColor, 2);
    assert_eq!(pair([0, 0]), "0-1/0 6-7,10-11/0");
    assert_eq!(pair([0, 1]), "0-1/0 4-5,8-9/1");
    assert_eq!(pair([2, 3]), "2-3/2 6-7,10-11/3");
    assert_eq!(pair([0, 4]), "toy has no color 4");
}

#[test]
fn without_known_gpcs_a_pair_of_colors_needs_a_chip_without_sides() {
    let pair = |layout: &Layout| {
        let case = (layout, Mechanism::SmColor, 2);
        outcome(ColorPair([0, 1]), case, |p| p.sms.to_string())
    };
    let mut gtx1080 = built_in("gtx1080");
    gtx1080.sm_gpcs.fill(0);
    assert_eq!(pair(&gtx1080), "0-9 10-19");
    assert!(pair(&card([&[66], &[66]])).contains("side 0 of card has one"));
}
