//! The form of the paper's Fig. 9: normalized runtime by mechanism, workload and interferer.

mod axis;
mod draw;

use std::collections::HashMap;

use fgpu_analysis::{CellRow, Label, Setting, Tables, distinct};

use crate::{Chart, Figure, FigureError};

const MAX_BARS: usize = 1_000_000;

/// The cells of one device at one number of partitions.
#[derive(Clone, Debug)]
pub struct BarChart<'a> {
    tables: &'a Tables,
    /// One for each panel; there is at least one.
    settings: Vec<Setting>,
    workloads: Vec<&'a Label>,
    interferers: Vec<&'a Label>,
    cells: Vec<&'a CellRow>,
}

/// A chart for each device and number of partitions in `tables`. The budgets of a setting are many,
/// so they get a chart of their own.
pub fn bar_charts(tables: &Tables) -> Vec<BarChart<'_>> {
    let place = |row: &CellRow| {
        let unbudgeted = row.setting().unbudgeted();
        (row.backend, row.device.clone(), row.partitions, unbudgeted)
    };
    let mut cells: HashMap<_, Vec<&CellRow>> = HashMap::new();
    for row in &tables.cells {
        cells.entry(place(row)).or_default().push(row);
    }
    let places = distinct(tables.cells.iter().map(place));
    let cells = places.iter().filter_map(|place| cells.remove(place));
    cells.map(|cells| BarChart::new(tables, cells)).collect()
}

impl<'a> BarChart<'a> {
    fn new(tables: &'a Tables, cells: Vec<&'a CellRow>) -> Self {
        let mut interferers = distinct(cells.iter().map(|row| &row.interferer));
        interferers.sort_by_key(|interferer| !interferer.is_idle());
        Self {
            tables,
            settings: distinct(cells.iter().map(|row| row.setting())),
            workloads: distinct(cells.iter().map(|row| &row.workload)),
            interferers,
            cells,
        }
    }
}

impl Chart for BarChart<'_> {
    fn name(&self) -> String {
        let setting = &self.settings[0];
        let name = format!("runtime-{}-{}", setting.device, setting.partitions);
        match setting.unbudgeted() {
            Some(unbudgeted) => format!("{name}-{}-budgets", unbudgeted.mechanism),
            None => name,
        }
    }

    fn draw(&self, failed_cells: usize) -> Result<Figure, FigureError> {
        let panel = self.workloads.len().saturating_mul(self.interferers.len());
        if panel.saturating_mul(self.settings.len()) > MAX_BARS {
            let cause = format!("{} would have over {MAX_BARS} bars", self.name());
            return Err(FigureError::new(cause));
        }
        draw::Sheet::new(self, failed_cells).draw()
    }
}
