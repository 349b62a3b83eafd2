//! Measures which SMs a context really got. The driver gives counts at best, never identities.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use anyhow::Result;
use fgpu_core::{PAGE, group_by_counter};

use crate::linux::driver::{AddressRange, Context, Page};
use crate::linux::probe::{Kind, Timer};
use crate::linux::protocol::{Census, Fence, Place, Share};
use crate::linux::seat::seats;

/// The census of `place`, whose context is current, and the `%smid` of every SM of that context.
pub fn take(
    context: &Arc<Context>,
    share: &Share,
    place: &Place,
    reference: &OwnedFd,
) -> Result<(Census, Vec<u32>)> {
    let mut window = AddressRange::reserve(context, PAGE)?;
    let page = window.start();
    window.map(page, &[Page::import(context, reference.as_fd())?])?;
    // Submitted as jobs will be, since each path of launching could escape a limit.
    let mut timer = Timer::new(context, &share.probe_ptx, share.submission)?;
    let sms = timer.smids.len();

    let (mut sm_sides, mut gpcs) = (vec![0; sms], vec![0; sms]);
    if let Some(sides) = share.sides {
        let offsets = sides.sample_offsets().into_iter();
        let orders: Vec<_> = offsets.map(|at| Kind::Atomic.on(page + at)).collect();
        // In turn, because all use the same lines.
        for (sm, side) in sm_sides.iter_mut().enumerate() {
            let mut orders_by_sm = vec![Vec::new(); sms];
            orders_by_sm[sm].clone_from(&orders);
            *side = share.reference_side ^ sides.near_parity(&timer.time(&orders_by_sm)?[sm])?;
        }
        gpcs = group_by_counter(&timer.counters()?, &sm_sides);
    }
    let places: Vec<_> = sm_sides.into_iter().zip(gpcs).collect();
    let Some(Fence::Persistent(own)) = &place.fence else {
        return Ok((
            Census {
                places,
                numbering: None,
            },
            timer.smids,
        ));
    };
    let numbering = seats(&places);
    let own_sms = (0..sms).filter(|&sm| own.contains(&numbering[sm]));
    let places = own_sms.map(|sm| places[sm]).collect();
    let numbering = Some(numbering);
    Ok((Census { places, numbering }, timer.smids))
}
