//! Finds places for labels among the marks and lines of a plot.

use crate::draw::{MARKER, Point};

const LABEL_HEIGHT: i32 = 32;

/// The part of a plot that is still free for labels.
pub struct Room {
    bounds: [Point; 2],
    /// By markers and labels.
    taken: Vec<[Point; 2]>,
    /// By lines, which a label crosses only if it must.
    crossed: Vec<[Point; 2]>,
}

impl Room {
    pub fn inside(bounds: [Point; 2]) -> Self {
        Self {
            bounds,
            taken: Vec::new(),
            crossed: Vec::new(),
        }
    }

    pub fn take_line(&mut self, points: &[Point]) {
        let markers = points.iter().map(|&at| around(at, (MARKER, MARKER)));
        self.taken.extend(markers);
        for (&(x0, y0), &(x1, y1)) in points.iter().zip(points.iter().skip(1)) {
            let steps = (x1 - x0).abs().max((y1 - y0).abs()) / MARKER + 1;
            let along = |step| (x0 + (x1 - x0) * step / steps, y0 + (y1 - y0) * step / steps);
            let dots = (0..steps).map(|step| around(along(step), (2, 2)));
            self.crossed.extend(dots);
        }
    }

    /// The center of a free place for a label of `width` next to a marker, and no nearer to
    /// another of its `line`.
    pub fn take_near(&mut self, (x, y): Point, width: i32, line: &[Point]) -> Option<Point> {
        let half = (width / 2 + 2, LABEL_HEIGHT / 2);
        let (dx, dy) = (half.0 + MARKER + 3, half.1 + MARKER + 3);
        let directions = [
            (0, -1),
            (-1, -1),
            (-1, 0),
            (1, 0),
            (1, 1),
            (0, 1),
            (1, -1),
            (-1, 1),
        ];
        let places = directions.map(|(right, down)| (x + right * dx, y + down * dy));
        let is_clear_of = |boxes: &[[Point; 2]], place: Point| {
            let [from, to] = around(place, half);
            let misses =
                |[a, b]: &[Point; 2]| to.0 < a.0 || b.0 < from.0 || to.1 < a.1 || b.1 < from.1;
            boxes.iter().all(misses)
        };
        let is_free = |place: &Point| {
            let ([from, to], [first, last]) = (around(*place, half), self.bounds);
            let is_inside = first.0 < from.0 && first.1 < from.1 && to.0 < last.0 && to.1 < last.1;
            let distance = |(x, y): Point| (x - place.0).pow(2) + (y - place.1).pow(2);
            let is_nearest = || {
                line.iter()
                    .all(|&other| distance(other) >= distance((x, y)))
            };
            is_inside && is_nearest() && is_clear_of(&self.taken, *place)
        };
        let free = places.into_iter().filter(is_free);
        let place = free.min_by_key(|&place| !is_clear_of(&self.crossed, place))?;
        self.taken.push(around(place, half));
        Some(place)
    }
}

fn around((x, y): Point, (dx, dy): Point) -> [Point; 2] {
    [(x - dx, y - dy), (x + dx, y + dy)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_is_nearest_to_its_own_marker() {
        let line = [(100, 100), (150, 100)];
        let mut room = Room::inside([(0, 0), (300, 300)]);
        room.take_line(&line);
        // Another line's marker is in the best place, and the next best is over the neighbor.
        room.take_line(&[(170, 70)]);
        assert_eq!(room.take_near(line[1], 50, &line), Some((191, 100)));
    }
}
