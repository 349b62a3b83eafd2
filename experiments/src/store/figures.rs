//! What is drawn from a run's tables.

use std::fs;
use std::path::{Path, PathBuf};

use fgpu_figures::{
    Chart, Exhibit, Figure, Format, Gallery, LATEX_MARK, PaperTable, Report, Style,
};

use super::commit::names_in;
use super::{FIGURES, MAX_FILE, REPORT, ResultDir, create_dir, remove_if_any, write};
use crate::error::{Error, Result};
use crate::note::note;
use crate::source::Source;

impl ResultDir {
    /// The folder of the figures, from that of the report.
    pub const FIGURES: &str = FIGURES;

    /// Writes `chart` in each format, and returns it as the report shows it.
    pub fn write_chart(&self, chart: &Chart<'_>, style: Style) -> Result<Exhibit> {
        let parts = write_parts(&self.path.join(FIGURES), chart, style)?;
        Exhibit::new(chart, FIGURES, style, parts).map_err(Error::failed)
    }

    /// Removes the figures of `all` that a selection leaves out of those `shown`.
    pub fn remove_unselected(&self, all: &Gallery<'_>, shown: &Gallery<'_>) -> Result<()> {
        let is_shown = |name| shown.charts.iter().any(|it| it.name() == name);
        let left_out = all.charts.iter().filter(|it| !is_shown(it.name()));
        let folder = self.path.join(FIGURES);
        (left_out.flat_map(Chart::part_names)).try_for_each(|name| remove_figure(&folder, &name))
    }

    pub fn write_paper_table(&self, table: &PaperTable) -> Result<()> {
        create_dir(&self.path.join(FIGURES))?;
        (self.paper_table_files(table).iter())
            .try_for_each(|(path, text)| write(path, text.as_bytes()))
    }

    fn paper_table_files(&self, table: &PaperTable) -> [(PathBuf, String); 2] {
        let folder = self.path.join(FIGURES);
        (table.files())
            .map(|(extension, text)| (folder.join(format!("{}.{extension}", table.name)), text))
    }

    /// Returns where it is.
    pub fn write_report(&self, report: &Report<'_>) -> Result<PathBuf> {
        let path = self.path.join(REPORT);
        write(&path, report.html().as_bytes())?;
        Ok(path)
    }

    /// The report and the figures, from this folder. A file of the user's among them is left out,
    /// unless a damaged run cannot tell.
    pub(super) fn drawn_files(&self) -> Vec<PathBuf> {
        let expected = self.figures_of_tables().ok();
        // The tables may have been edited since, or an earlier release had other figures.
        let report = fs::read_to_string(self.path.join(REPORT)).unwrap_or_default();
        let is_drawn = |name: &String| {
            let path = self.path.join(FIGURES).join(name);
            path.is_file()
                && (is_our_caption(&path)
                    || report.contains(&format!("\"{FIGURES}/{name}\""))
                    || expected.as_ref().is_none_or(|all| all.contains(&path)))
        };
        let figures = names_in(&self.path.join(FIGURES)).filter(is_drawn);
        let figures = figures.map(|name| Path::new(FIGURES).join(name));
        figures.chain([REPORT.into()]).collect()
    }

    fn figures_of_tables(&self) -> Result<Vec<PathBuf>> {
        let tables = self.tables()?;
        let facts = self.inputs()?.facts(&self.header()?, &tables);
        let (gallery, folder) = (Gallery::new(&tables, &facts), self.path.join(FIGURES));
        let charts = gallery.charts.iter().flat_map(Chart::part_names);
        let charts = charts.flat_map(|name| figure_paths(&folder, &name));
        let tables = gallery.paper_tables.iter();
        let tables = tables.flat_map(|it| self.paper_table_files(it));
        Ok(charts.chain(tables.map(|file| file.0)).collect())
    }
}

/// Writes each part of `chart` in each format, and if it is bare its LaTeX. Returns the parts.
pub(super) fn write_parts(folder: &Path, chart: &Chart<'_>, style: Style) -> Result<Vec<Figure>> {
    let parts = chart.draw_in(style).map_err(Error::failed)?;
    for (index, name) in chart.part_names().enumerate() {
        let Some(part) = parts.get(index) else {
            // In another style it may have had more.
            remove_figure(folder, &name)?;
            continue;
        };
        write_figure(folder, &name, part)?;
        let caption = caption_path(folder, &name);
        let is_users = caption.symlink_metadata().is_ok() && !is_our_caption(&caption);
        match (style.is_bare, is_users) {
            (true, false) => write(&caption, part.latex(&name).as_bytes())?,
            (true, true) => note(format!("Kept your own {}", caption.display())),
            (false, false) => remove_if_any(&caption)?,
            (false, true) => {}
        }
    }
    Ok(parts)
}

pub(super) fn remove_figure(folder: &Path, name: &str) -> Result<()> {
    let caption = Some(caption_path(folder, name)).filter(|it| is_our_caption(it));
    (figure_paths(folder, name).iter().chain(&caption)).try_for_each(|it| remove_if_any(it))
}

fn caption_path(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.tex"))
}

fn is_our_caption(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "tex")
        && Source::read(path, MAX_FILE).is_ok_and(|it| it.text.starts_with(LATEX_MARK.trim_end()))
}

/// The file of the figure `name` in each of [`Format::ALL`].
pub(super) fn figure_paths(folder: &Path, name: &str) -> [PathBuf; Format::ALL.len()] {
    Format::ALL.map(|format| folder.join(format!("{name}.{}", format.extension())))
}

pub(super) fn write_figure(folder: &Path, name: &str, figure: &Figure) -> Result<()> {
    create_dir(folder)?;
    let mut files = figure_paths(folder, name).into_iter().zip(Format::ALL);
    files.try_for_each(|(path, format)| write(&path, &figure.file(format).map_err(Error::failed)?))
}
