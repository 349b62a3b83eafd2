//! The probe's times are those of the profile.

use fgpu_core::{Access, LINE_BYTES, PAGE, Probe, Reader, Trial};
use fgpu_sim::Noise;

use crate::{probe, profile};

fn time(probe: &mut dyn Probe, sm: usize, access: Access) -> u64 {
    probe.time(&[Trial { sm, access }]).unwrap()[0].0
}

fn reload(line: u64, others: Vec<u64>) -> Access {
    Access::Reload { line, others }
}

#[test]
fn hits_misses_and_conflicts_take_their_closed_forms() {
    let probe = &mut probe(&profile("gtx1080"), Noise::NONE);
    let line = probe.allocate(1).unwrap()[0];
    assert_eq!(time(probe, 0, Access::Atomic(line)), 216);
    assert_eq!(time(probe, 0, reload(line, vec![])), 216);
    // A precharge and an activate of 21 cycles each come on top of 416.
    assert_eq!(time(probe, 0, Access::Miss(line)), 458);
    assert_eq!(time(probe, 0, Access::Miss(line)), 458);
    // The paper's first conflict waits 69 cycles for the first row, and 21 for its precharge.
    assert_eq!(time(probe, 0, Access::MissPair(line, line + 0x4_1c00)), 548);
    // Two modules share only the SM's port, for a cycle.
    assert_eq!(time(probe, 0, Access::MissPair(line, line + 0x400)), 459);
}

#[test]
fn a_line_survives_one_line_fewer_than_its_set_has_ways() {
    let gtx1080 = profile("gtx1080");
    let probe = &mut probe(&gtx1080, Noise::NONE);
    let hashes = [
        &gtx1080.dram.module_masks,
        &gtx1080.l2.slice_masks,
        &gtx1080.l2.set_masks,
    ];
    let pages = probe.allocate(2).unwrap();
    let in_set = (0..PAGE.0)
        .step_by(LINE_BYTES as usize)
        .filter(|&offset| hashes.iter().all(|hash| hash.index(offset) == 0));
    let mates: Vec<u64> = in_set.skip(1).map(|offset| pages[0] + offset).collect();
    assert_eq!(mates.len(), 15);
    assert_eq!(time(probe, 0, reload(pages[0], mates.clone())), 216);
    let next_page = (pages[1]..pages[1] + PAGE.0).step_by(LINE_BYTES as usize);
    let more = mates.into_iter().chain(next_page).collect();
    assert!(time(probe, 0, reload(pages[0], more)) >= 416);
}

#[test]
fn atomics_show_the_side_of_shuffled_sms_and_loads_hide_it() {
    let h100 = profile("h100");
    let probe = &mut probe(&h100, Noise::NONE);
    let line = probe.allocate(1).unwrap()[0];
    let home = h100.color_sides[probe.true_color(line).unwrap()];
    let (near, link) = (h100.l2.latency.0, h100.crossbar.link.unwrap().latency.0);
    let sides = probe.true_sides();
    assert!(!sides.is_sorted());
    assert!(probe.true_gpcs().chunks(2).all(|run| run[0] == run[1]));
    for (sm, side) in sides.into_iter().enumerate() {
        let atomic = time(probe, sm, Access::Atomic(line));
        let mean = if side == home { near } else { near + link };
        assert!(atomic.abs_diff(mean) <= 22, "{atomic}");
        // A far SM's load leaves a copy on its side, and finds it the next time.
        let [_, load] = [(); 2].map(|()| time(probe, sm, reload(line, vec![])));
        assert!(
            load.abs_diff(near) <= 22 && (side != home || load == atomic),
            "{load}"
        );
    }
}

#[test]
fn counters_agree_within_a_gpc_and_nowhere_else() {
    let probe = &mut probe(&profile("h100"), Noise::NONE);
    let (counters, gpcs) = (probe.counters().unwrap(), probe.true_gpcs());
    let sms = || counters.iter().zip(&gpcs);
    for (a, b) in sms().flat_map(|a| sms().map(move |b| (a, b))) {
        let gap = a.0.0.abs_diff(b.0.0);
        assert!(if a.1 == b.1 { gap < 100 } else { gap > 19_900 }, "{gap}");
    }
}

#[test]
fn noise_only_adds_and_has_outliers() {
    let probe = &mut probe(&profile("v100"), Noise::QUIET);
    let line = probe.allocate(1).unwrap()[0];
    let times: Vec<u64> = (0..5000)
        .map(|_| time(probe, 0, Access::Atomic(line)))
        .collect();
    assert_eq!(times.iter().min(), Some(&193));
    let outliers = times.iter().filter(|&&time| time > 197).count();
    assert!((60..140).contains(&outliers), "{outliers}");
}

#[test]
fn a_lone_reader_hits_after_its_first_lap() {
    let probe = &mut probe(&profile("v100"), Noise::NONE);
    let lines = probe.allocate(3).unwrap();
    assert_eq!(probe.contend(&[Reader { sm: 5, lines }], 4), Ok(193.0));
}

#[test]
fn what_does_not_exist_is_refused() {
    let probe = &mut probe(&profile("gtx1080"), Noise::NONE);
    let page = probe.allocate(1).unwrap()[0];
    for (sm, line) in [(20, page), (0, page + 4), (0, page + PAGE.0), (0, 0)] {
        let access = Access::Miss(line);
        assert!(probe.time(&[Trial { sm, access }]).is_err());
    }
    assert!(probe.allocate(4096).is_err());
    assert!(probe.contend(&[], 1).is_err());
    let lines = Vec::new();
    assert!(probe.contend(&[Reader { sm: 0, lines }], 1).is_err());
}
