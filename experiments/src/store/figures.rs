//! What is drawn from a run's tables.

use std::fs;
use std::path::PathBuf;

use fgpu_figures::Figure;

use super::{FIGURES, ResultDir, create_dir, write};
use crate::error::{Error, Result};

impl ResultDir {
    /// Writes `figure` in each format, and returns where.
    pub fn write_figure(&self, name: &str, figure: &Figure) -> Result<[PathBuf; 2]> {
        create_dir(&self.path.join(FIGURES))?;
        let paths = self.figure_paths(name);
        write_figure(&paths, figure)?;
        Ok(paths)
    }

    fn figure_paths(&self, name: &str) -> [PathBuf; 2] {
        ["svg", "png"].map(|format| self.path.join(FIGURES).join(format!("{name}.{format}")))
    }

    /// Removes the figures of the present tables, if there are any, and no other file.
    pub(super) fn remove_figures(&self) {
        for chart in fgpu_figures::charts(&self.tables().unwrap_or_default()) {
            for path in self.figure_paths(&chart.name()) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

pub(super) fn write_figure([svg, png]: &[PathBuf; 2], figure: &Figure) -> Result<()> {
    write(svg, figure.svg().map_err(Error::failed)?.as_bytes())?;
    write(png, &figure.png().map_err(Error::failed)?)
}
