//! The bandwidth and latency between an L2 slice and an SM, including the link between the sides.

use fgpu_core::{Cycles, Profile};

use super::address::Place;
use super::wires::Wires;
use super::{Origin, Purpose};
use crate::cache::count;
use crate::engine::{Event, Events, Port};

struct SmPort {
    side: u8,
    inbound: Port,
}

struct Link {
    /// By the side that the data moves to.
    directions: [Port; 2],
    latency: Cycles,
}

/// A request reaches its slice's queue at once, and its reply pays for the whole round trip.
/// That saves an event, and leaves every latency and every limit on requests in flight as it is.
pub(super) struct Crossbar {
    wires: Wires,
    sms: Vec<SmPort>,
    link: Option<Link>,
}

impl Crossbar {
    pub fn new(profile: &Profile, slices: usize) -> Self {
        let port = |&side: &usize| SmPort {
            side: side as u8,
            inbound: Port::for_sectors(profile.crossbar.bytes_per_cycle),
        };
        Self {
            wires: Wires::new(profile, slices),
            sms: profile.layout().sm_sides.iter().map(port).collect(),
            link: profile.crossbar.link.as_ref().map(|link| Link {
                directions: [Port::for_sectors(link.bytes_per_cycle); 2],
                latency: link.latency,
            }),
        }
    }

    /// The round trip of a request that meets no other.
    #[inline]
    pub fn idle_round_trip(&self, sm: u16, place: Place) -> Cycles {
        let is_far = self.sms[usize::from(sm)].side != place.side;
        let link = self.link.as_ref().filter(|_| is_far);
        self.wires.round_trip(sm, place.slice) + link.map_or(Cycles(0), |link| link.latency)
    }

    /// Answers a request that `slice`, on `side`, has served.
    #[inline]
    pub fn reply(&mut self, side: u8, slice: u16, origin: Origin, events: &mut Events) {
        let (now, sectors) = (events.now(), count(origin.sectors));
        let sm = &mut self.sms[usize::from(origin.sm)];
        let (mut start, data_goes_to) = match origin.purpose {
            Purpose::Store { .. } => (now, side),
            _ => (sm.inbound.reserve(now, sectors), sm.side),
        };
        if let Some(link) = self.link.as_mut().filter(|_| sm.side != side) {
            let crossing = link.directions[usize::from(data_goes_to)].reserve(now, sectors);
            start = start.max(crossing + link.latency);
        }
        let round_trip = self.wires.round_trip(origin.sm, slice);
        events.schedule(start + round_trip, Event::Reply(origin));
    }
}
