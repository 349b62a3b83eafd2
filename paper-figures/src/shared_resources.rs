//! The paper's Fig. 8: which shared resource slows a thread's reads.

use fgpu_analysis::{SharedResourceRow, distinct};

use crate::plot::{Legend, Plot, Series};
use crate::scale::Scale;
use crate::{Chart, Figure, FigureError, page};

pub const NOTE: &str = "The other threads' lines against the primary's: S same, D different; C cache \
                    set, B bank, all in its module. DM: a different module.";

/// The rows of one device; there is at least one.
pub struct SharedResources<'a>(pub &'a [SharedResourceRow]);

impl Chart for SharedResources<'_> {
    fn name(&self) -> String {
        format!("shared-resources-{}", self.0[0].device)
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let Self(rows) = self;
        let legend = Legend {
            title: "Case",
            names: distinct(rows.iter().map(|row| row.case.as_str())),
        };
        let threads = Scale::holding(rows.iter().map(|row| row.threads as f64));
        let cycles = Scale::holding(rows.iter().map(|row| row.cycles).chain([0.0]));
        let plot = Plot::beside(
            &legend,
            (threads, "Threads, the primary included"),
            (cycles, "The primary's cycles a read"),
        );
        let subject = format!("{}, shared resources", rows[0].device);
        let title = page::title(&subject, rows[0].backend, failed_cells);
        page::draw(&title, &[NOTE], legend.end(&plot), |canvas| {
            plot.draw_axes(canvas)?;
            for (index, case) in legend.names.iter().enumerate() {
                let own = rows.iter().filter(|row| row.case.as_str() == *case);
                let points = own.map(|row| plot.point(row.threads as f64, row.cycles));
                Series(index).draw(canvas, &Vec::from_iter(points))?;
            }
            legend.draw(canvas, &plot)
        })
    }
}
