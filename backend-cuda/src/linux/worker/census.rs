//! Measures which SMs a context really got. The driver gives counts at best, never identities.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context as _, Result};
use fgpu_core::{PAGE, group_by_counter};

use super::{Census, WorkerConfig};
use crate::linux::driver::{AddressRange, Page};
use crate::linux::labeler::SideReference;
use crate::linux::probe::{Kind, Timer};
use crate::linux::protocol::SmLimit;
use crate::linux::runtime::Runtime;
use crate::linux::sm_position::positions;

/// Takes the census of the runtime's assignment. Also returns the `%smid` of every SM of its context.
pub fn take(
    runtime: &Runtime,
    config: &WorkerConfig,
    reference_page: Option<&OwnedFd>,
) -> Result<(Census, Vec<u32>)> {
    let (context, assignment) = (runtime.context(), runtime.assignment());
    let map = |reference: SideReference| {
        let page = reference_page.context("the reference page did not arrive")?;
        let mut window = AddressRange::reserve(context, PAGE)?;
        window.map(window.start(), &[Page::import(context, page.as_fd())?])?;
        anyhow::Ok((reference, window))
    };
    let reference = config.side_reference.map(map).transpose()?;
    // The probe is submitted in the same way as jobs, since either way of launching could escape a
    // limit.
    let mut timer = Timer::new(context, &config.probe_ptx, config.submission)?;
    let sms = timer.smids.len();

    let (mut sm_sides, mut gpcs) = (vec![0; sms], vec![0; sms]);
    if let Some((SideReference { sides, first_side }, window)) = &reference {
        let page = window.start();
        let offsets = sides.sample_offsets().into_iter();
        let orders: Vec<_> = offsets.map(|at| Kind::Atomic.on(page + at)).collect();
        // The SMs take turns, because all of them time the same lines.
        for (sm, side) in sm_sides.iter_mut().enumerate() {
            let mut orders_by_sm = vec![Vec::new(); sms];
            orders_by_sm[sm].clone_from(&orders);
            *side = first_side ^ sides.near_parity(&timer.time(&orders_by_sm)?[sm])?;
        }
        gpcs = group_by_counter(&timer.counters()?, &sm_sides);
    }
    let locations: Vec<_> = sm_sides.into_iter().zip(gpcs).collect();
    let Some(SmLimit::Persistent(own)) = &assignment.sm_limit else {
        return Ok((
            Census {
                locations,
                numbering: None,
            },
            timer.smids,
        ));
    };
    let numbering = positions(&locations);
    let own_sms = (0..sms).filter(|&sm| own.contains(&numbering[sm]));
    let locations = own_sms.map(|sm| locations[sm]).collect();
    let numbering = Some(numbering);
    Ok((
        Census {
            locations,
            numbering,
        },
        timer.smids,
    ))
}
