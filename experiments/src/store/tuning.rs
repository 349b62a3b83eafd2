//! A folder that holds what `fgpu tune` found.

use std::path::{Path, PathBuf};

use fgpu_analysis::{CapacityRow, Label, LoadRow, Row};
use fgpu_figures::{Chart, Facts, FigureOptions, Names, Style, capacity_charts};
use same_file::is_same_file;
use serde::{Deserialize, Serialize};

use super::figures::{remove_figure, write_parts};
use super::record::parse;
use super::{FIGURES, MAX_FILE, RECORD, create_dir, read_table, remove_if_any, write};
use crate::error::{Error, Result};
use crate::source::Source;

const MANIFEST: &str = "tuned.toml";
const TUNING: &str = "tuning.json";
/// A manifest without this first line is the user's own, and is never replaced.
const MARK: &str = "# `fgpu tune` wrote this, and replaces it for as long as this line stands.\n";

/// `tuning.json`: what the figures depend on besides the tables.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TuningRecord {
    pub figures: FigureOptions,
    /// The devices on which memory was colored by a hash that their card is not known to have.
    pub hypothetical_colors: Vec<Label>,
}

pub struct TuningDir(PathBuf);

impl TuningDir {
    /// The folder at `path`, if it holds a tuning and no run.
    pub fn open(path: &Path) -> Option<Self> {
        let has = |name| path.join(name).exists();
        (has(CapacityRow::FILE) && !has(RECORD)).then(|| Self(path.into()))
    }

    /// Refuses `path` if saving there would replace anything but an earlier tuning, or its `source`.
    pub fn claim(path: PathBuf, source: &Path) -> Result<Self> {
        let dir = Self(path);
        let has = |name: &&str| dir.0.join(name).symlink_metadata().is_ok();
        let is_marked =
            std::fs::read_to_string(dir.manifest()).is_ok_and(|it| it.starts_with(MARK));
        let reason = match [CapacityRow::FILE, LoadRow::FILE, TUNING, FIGURES]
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
    pub fn save(
        &self,
        capacities: &[CapacityRow],
        loads: &[LoadRow],
        record: &TuningRecord,
    ) -> Result<()> {
        let (earlier, figures) = (
            read_table::<LoadRow>(&self.0).unwrap_or_default(),
            self.0.join(FIGURES),
        );
        for name in capacity_charts(&earlier, &Facts::default())
            .iter()
            .flat_map(Chart::part_names)
        {
            remove_figure(&figures, &name)?;
        }
        create_dir(&self.0)?;
        // This goes first, since it marks the folder as ours.
        write(
            &self.0.join(CapacityRow::FILE),
            &CapacityRow::to_csv(capacities),
        )?;
        write(&self.0.join(LoadRow::FILE), &LoadRow::to_csv(loads))?;
        let json = serde_json::to_vec_pretty(record).map_err(Error::failed)?;
        write(&self.0.join(TUNING), &json)?;
        self.draw(loads, record, Style::default()).map(drop)
    }

    /// Draws the figures again from the folder alone. Returns their names.
    pub fn redraw(&self, style: Style) -> Result<Vec<String>> {
        let record = parse(&Source::read(&self.0.join(TUNING), MAX_FILE)?)?;
        self.draw(&read_table(&self.0)?, &record, style)
    }

    fn draw(&self, loads: &[LoadRow], record: &TuningRecord, style: Style) -> Result<Vec<String>> {
        let facts = Facts {
            hypothetical_colors: record.hypothetical_colors.iter().cloned().collect(),
            names: Names::new(&record.figures, &Default::default(), &[]),
            selection: record.figures.selection.clone(),
            ..Facts::default()
        };
        let write = |chart: &Chart<'_>| {
            write_parts(&self.0.join(FIGURES), chart, style).map(|_| chart.name().to_owned())
        };
        capacity_charts(loads, &facts).iter().map(write).collect()
    }

    /// With no `text`, an earlier manifest is removed.
    pub fn save_manifest(&self, text: Option<&str>) -> Result<()> {
        match text {
            Some(text) => write(&self.manifest(), format!("{MARK}{text}").as_bytes()),
            None => remove_if_any(&self.manifest()),
        }
    }
}
