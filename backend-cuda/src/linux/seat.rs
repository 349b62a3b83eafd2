//! Names an SM in a way that holds in every process. `%smid` does not: MPS renumbers the SMs.

use serde::{Deserialize, Serialize};

/// GPCs of one side and size cannot be told apart, so each numbering ranks them in its own way.
/// That is enough, as long as all tenants have the same numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    side: usize,
    gpc_size: usize,
    gpc_rank: usize,
    index_in_gpc: usize,
}

/// The seat of each SM of a whole card, from its side and GPC.
pub fn seats(places: &[(usize, usize)]) -> Vec<Seat> {
    let count = |among: &[(usize, usize)], place| among.iter().filter(|&&own| own == place).count();
    let mut gpcs = Vec::new();
    let seat = |(sm, &place): (usize, &(usize, usize))| {
        let (side, gpc_size) = (place.0, count(places, place));
        if !gpcs.contains(&(place, gpc_size)) {
            gpcs.push((place, gpc_size));
        }
        let earlier = gpcs.iter().take_while(|(other, _)| *other != place);
        let alike = earlier.filter(|(other, size)| (other.0, *size) == (side, gpc_size));
        Seat {
            side,
            gpc_size,
            gpc_rank: alike.count(),
            index_in_gpc: count(&places[..sm], place),
        }
    };
    places.iter().enumerate().map(seat).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_numbering_has_the_same_seats_in_gpcs_of_the_same_side_and_size() {
        let first = seats(&[(0, 0), (1, 1), (0, 2), (0, 0), (0, 3)]);
        let second = seats(&[(0, 7), (0, 5), (0, 5), (0, 6), (1, 4)]);
        let moved = first
            .iter()
            .map(|seat| second.iter().position(|own| own == seat));
        assert_eq!(moved.collect::<Vec<_>>(), [1, 4, 0, 2, 3].map(Some));
    }
}
