//! A folder that holds a comparison's tables and figures.

use std::path::PathBuf;

use fgpu_analysis::Row;
use fgpu_analysis::comparison::{Comparison, CurveErrorRow, ErrorRow};

use super::figures::write_figure;
use super::{create_dir, read_table, remove_if_any, write};
use crate::error::{Error, Result};

const SCATTER: [&str; 2] = ["comparison.svg", "comparison.png"];
const CURVES: [&str; 2] = ["comparison-curves.svg", "comparison-curves.png"];

pub struct ComparisonDir(PathBuf);

impl ComparisonDir {
    /// Refuses `path` if saving there would replace anything but an earlier comparison.
    pub fn claim(path: PathBuf) -> Result<Self> {
        let names = [[ErrorRow::FILE, CurveErrorRow::FILE], SCATTER, CURVES];
        let has = |name: &&str| path.join(name).symlink_metadata().is_ok();
        let reason = match names.into_iter().flatten().find(has) {
            _ if path.exists() && !path.is_dir() => "is not a folder".into(),
            Some(name) if read_table::<ErrorRow>(&path).is_err() => {
                format!("already has `{name}`, which is part of no comparison")
            }
            _ => return Ok(Self(path)),
        };
        Err(Error::input(format!(
            "{} {reason}; choose another folder with --out",
            path.display()
        )))
    }

    /// Writes what `comparison` has, and removes the rest of an earlier one.
    pub fn save(&self, comparison: &Comparison) -> Result<()> {
        create_dir(&self.0)?;
        // This goes first, even with no rows, since it marks the folder as ours.
        let cells = ErrorRow::to_csv(&comparison.rows());
        write(&self.0.join(ErrorRow::FILE), &cells)?;
        let curves = self.0.join(CurveErrorRow::FILE);
        match &comparison.curve_rows()[..] {
            [] => remove_if_any(&curves)?,
            rows => write(&curves, &CurveErrorRow::to_csv(rows))?,
        }
        for (names, figure) in [
            (SCATTER, fgpu_figures::scatter(comparison)),
            (CURVES, fgpu_figures::curves(comparison)),
        ] {
            let paths = names.map(|name| self.0.join(name));
            match figure {
                Some(figure) => write_figure(&paths, &figure.map_err(Error::failed)?)?,
                None => paths.iter().try_for_each(|path| remove_if_any(path))?,
            }
        }
        Ok(())
    }
}
