//! A folder that holds what `fgpu tune` found.

use std::path::{Path, PathBuf};

use fgpu_analysis::{CapacityRow, LoadRow, Row};
use fgpu_figures::{Chart, Columns, capacity_charts};
use same_file::is_same_file;

use super::figures::{figure_paths, write_figure};
use super::{FIGURES, create_dir, read_table, remove_if_any, write};
use crate::error::{Error, Result};

const MANIFEST: &str = "tuned.toml";
/// A manifest without this first line is the user's own, and is never replaced.
const MARK: &str = "# `fgpu tune` wrote this, and replaces it for as long as this line stands.\n";

pub struct TuningDir(PathBuf);

impl TuningDir {
    /// Refuses `path` if saving there would replace anything but an earlier tuning, or its `source`.
    pub fn claim(path: PathBuf, source: &Path) -> Result<Self> {
        let dir = Self(path);
        let has = |name: &&str| dir.0.join(name).symlink_metadata().is_ok();
        let is_marked =
            std::fs::read_to_string(dir.manifest()).is_ok_and(|it| it.starts_with(MARK));
        let reason = match [CapacityRow::FILE, LoadRow::FILE, FIGURES]
            .into_iter()
            .find(has)
        {
            _ if dir.0.exists() && !dir.0.is_dir() => "is not a folder".into(),
            _ if has(&MANIFEST) && !is_marked => format!("already has a `{MANIFEST}` of your own"),
            _ if is_same_file(source, dir.manifest()).unwrap_or(false) => {
                "holds the manifest that is being tuned".into()
            }
            Some(name) if read_table::<CapacityRow>(&dir.0).is_err() => {
                format!("already has `{name}`, which `fgpu tune` did not put there")
            }
            _ => return Ok(dir),
        };
        let path = dir.0.display();
        Err(Error::input(format!(
            "{path} {reason}; choose another folder with --out"
        )))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join(MANIFEST)
    }

    /// Writes the tables and their figures, in place of earlier ones.
    pub fn save(&self, capacities: &[CapacityRow], loads: &[LoadRow]) -> Result<()> {
        let (earlier, figures) = (
            read_table::<LoadRow>(&self.0).unwrap_or_default(),
            self.0.join(FIGURES),
        );
        for name in capacity_charts(&earlier).iter().flat_map(Chart::part_names) {
            (figure_paths(&figures, &name).iter()).try_for_each(|it| remove_if_any(it))?;
        }
        create_dir(&self.0)?;
        // This goes first, since it marks the folder as ours.
        write(
            &self.0.join(CapacityRow::FILE),
            &CapacityRow::to_csv(capacities),
        )?;
        write(&self.0.join(LoadRow::FILE), &LoadRow::to_csv(loads))?;
        for chart in capacity_charts(loads) {
            let parts = chart.draw(Columns::default()).map_err(Error::failed)?;
            let mut named = chart.part_names().zip(&parts);
            named.try_for_each(|(name, part)| write_figure(&figures, &name, part))?;
        }
        Ok(())
    }

    /// With no `text`, an earlier manifest is removed.
    pub fn save_manifest(&self, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => write(&self.manifest(), format!("{MARK}{text}").as_bytes()),
            None => remove_if_any(&self.manifest()),
        }
    }
}
