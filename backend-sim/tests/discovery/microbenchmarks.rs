//! The paper's microbenchmarks show what the profile's banks and modules imply.

use fgpu_core::{BackendError, Cycles, row_conflicts, shared_resources};
use fgpu_sim::Noise;

use crate::{probe, profile, small_chip};

#[test]
fn the_slow_pairs_are_the_two_spikes_of_the_papers_figure_3() {
    let probe = &mut probe(&profile("gtx1080"), Noise::QUIET);
    let times = row_conflicts(probe, 3000).unwrap();
    let slow = (0..times.len()).filter(|&line| times[line] > Cycles(500));
    let spikes = [0x4_1c00 / 128, 0x4_5c00 / 128];
    assert!(slow.eq(spikes.into_iter().flat_map(|start| start..start + 8)));
    assert_eq!(row_conflicts(probe, 20_000).unwrap().len(), 20_000);
    assert_eq!(row_conflicts(probe, 0), Ok(Vec::new()));
}

#[test]
fn threads_delay_the_primary_in_its_bank_and_not_from_another_module() {
    for (mut chip, channels) in [(profile("gtx1080"), 1), (small_chip(), 3)] {
        chip.dram.channels_per_module = channels;
        let curves = shared_resources(&mut probe(&chip, Noise::NONE), 10).unwrap();
        for (resource, means) in curves {
            assert_eq!(means.len(), 10);
            assert!(
                (450.0..=460.0).contains(&means[0]),
                "{resource:?}: {means:?}"
            );
            // A bank opens a row every 90 cycles.
            let expected = match resource.name() {
                "SCSB" | "DCSB" => 890.0..=910.0,
                "DM" => 450.0..=460.0,
                _ => 450.0..=600.0,
            };
            assert!(expected.contains(&means[9]), "{resource:?}: {means:?}");
        }
    }
}

#[test]
fn impossible_numbers_of_threads_are_refused() {
    for threads in [0, usize::MAX] {
        let result = shared_resources(&mut probe(&small_chip(), Noise::NONE), threads);
        assert!(matches!(result, Err(BackendError::Unsupported(_))));
    }
}
