//! `fgpu figures`: the tables, figures and report of a run, from its record and CSV tables alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::ValueHint;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use fgpu_analysis::blocks::{Block, Notice};
use fgpu_analysis::{Overview, Selection, Setting, Tables, distinct};
use fgpu_figures::{Columns, Facts, Gallery, Report, Style};
use rayon::prelude::*;

use super::print;
use crate::Registry;
use crate::error::{Error, Result};
use crate::manifest::{KnownNames, read_figure_options};
use crate::note::note;
use crate::store::{Failure, Header, Inputs, ResultDir, TuningDir};
use crate::validated::hypothetical_colors;

#[derive(clap::Args)]
pub struct Args {
    /// A folder of `fgpu run` or `fgpu tune`
    dir: PathBuf,
    /// How many of a paper's columns a figure spans [default: 2, or with --bare as suits each]
    #[arg(long, value_name = "1|2", hide_possible_values = true, value_parser = columns())]
    columns: Option<Columns>,
    /// For a paper: no titles or notes, and beside each NAME.pdf a NAME.tex with its caption
    #[arg(long)]
    bare: bool,
    /// Take the [figures] table from this file, in place of the one that the run had
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    manifest: Option<PathBuf>,
}

fn columns() -> impl TypedValueParser<Value = Columns> {
    PossibleValuesParser::new(["1", "2"]).map(|count| match count.as_str() {
        "1" => Columns::One,
        _ => Columns::Two,
    })
}

pub fn figures(args: &Args, registry: &Registry) -> Result<()> {
    let style = Style {
        columns: args.columns,
        is_bare: args.bare,
    };
    if let Some(tuning) = TuningDir::open(&args.dir) {
        if args.manifest.is_some() {
            return Err(Error::input(
                "--manifest is for a run; to change the [figures] of a tuning, run `fgpu tune` again",
            ));
        }
        note_drawn(&tuning.redraw(style)?, tuning.path());
        return Ok(());
    }
    let dir = ResultDir::new(&args.dir);
    let _lock = dir.lock_to_read()?;
    let (header, tables, mut inputs) = (dir.finished_header()?, dir.tables()?, dir.inputs()?);
    if let Some(path) = &args.manifest {
        let known = KnownNames::of_tables(&tables, &header.devices);
        inputs.figures = read_figure_options(path, &known, &registry.policies)?;
    }
    present_in(style, &dir, &header, &tables, &inputs)
}

/// Prints the overview, draws the figures and writes the report.
pub fn present(dir: &ResultDir, header: &Header, tables: &Tables) -> Result<()> {
    present_in(Style::default(), dir, header, tables, &dir.inputs()?)
}

fn note_drawn(names: &[String], dir: &Path) {
    if !names.is_empty() {
        let folder = dir.join(ResultDir::FIGURES);
        note(format!("Drew {} in {}", names.join(", "), folder.display()));
    }
}

fn present_in(
    style: Style,
    dir: &ResultDir,
    header: &Header,
    tables: &Tables,
    inputs: &Inputs,
) -> Result<()> {
    let facts = inputs.facts(header, tables);
    let selected = facts.selection.apply(tables);
    let gallery = Gallery::of_selection(tables, &selected, &facts);
    let sampled = header.sampled.then(|| {
        let source = match header.measured_times {
            true => ", with kernel times that a card measured",
            false => "",
        };
        let text = format!("runtimes are estimates{source}; `--exact` follows every request");
        Block::Notice(Notice::new("estimated", text))
    });
    let mut blocks = Overview(tables).blocks();
    blocks.extend(notices(header, &gallery).map(Block::Notice));
    print(format_args!("{header}\n"))?;
    sampled.iter().try_for_each(print)?;
    (blocks.iter()).try_for_each(|block| print(format_args!("\n{block}")))?;

    if facts.selection != Selection::default() {
        let unselected = Facts {
            selection: Selection::default(),
            ..facts.clone()
        };
        dir.remove_unselected(&Gallery::new(tables, &unselected), &gallery)?;
    }
    let charts = gallery.charts.par_iter();
    let exhibits = charts.map(|chart| dir.write_chart(chart, style));
    let report = Report {
        title: header.to_string(),
        description: inputs.description.as_deref(),
        backend: header.backend,
        finding: tables.finding(),
        exhibits: exhibits.collect::<Result<_>>()?,
        paper_tables: &gallery.paper_tables,
        folder: ResultDir::FIGURES,
        blocks: blocks.into_iter().chain(sampled).collect(),
        command: header.command.as_deref(),
        provenance: provenance(header, inputs),
    };
    (gallery.paper_tables.iter()).try_for_each(|table| dir.write_paper_table(table))?;
    let names = gallery.charts.iter().map(|chart| chart.name());
    let names = names.chain(gallery.paper_tables.iter().map(|table| table.name));
    note_drawn(&Vec::from_iter(names.map(String::from)), dir.path());
    note(format!(
        "The report is {}",
        dir.write_report(&report)?.display()
    ));
    Ok(())
}

/// What the record and the gallery add to the overview.
fn notices(header: &Header, gallery: &Gallery<'_>) -> impl Iterator<Item = Notice> {
    let is_alike =
        |a: &Setting, b: &Setting| (&a.device, a.partitions) == (&b.device, b.partitions);
    let unvalidated = header.unvalidated.chunk_by(is_alike).map(|alike| {
        let mechanisms = Vec::from_iter(alike.iter().map(|it| it.mechanism.as_str())).join(", ");
        format!("{}/{}: {mechanisms}", alike[0].device, alike[0].partitions)
    });
    let failed = header
        .failed
        .iter()
        .map(|Failure { cell, cause }| format!("{cell}: {cause}"));
    let notices = [
        header.persistent_by_default.then(|| {
            Notice::new(
                "note",
                "persistent blocks kept kernels on their SMs, as is the default for this device \
                 and driver",
            )
        }),
        Notice::warning(
            "the simulator was never validated in these settings, so its error is unknown or large; \
             see docs/accuracy.md",
        )
        .listing(unvalidated.collect(), "`unvalidated` in run.json"),
        hypothetical_colors(&header.hypothetical_colors),
        Notice::warning("the table lacks each workload that depends on these failed cells")
            .listing(failed.collect(), "`failed` in run.json"),
        Notice::new(
            "note",
            "these figures were not drawn; the tables have their numbers",
        )
        .listing(gallery.left_out.clone(), "the tables"),
    ];
    notices.into_iter().flatten()
}

/// The seed, the build, and each driver or simulator once.
fn provenance(header: &Header, inputs: &Inputs) -> Vec<(String, String)> {
    let in_words = |facts: &BTreeMap<String, String>| {
        Vec::from_iter(facts.iter().map(|(key, value)| format!("{key} {value}"))).join(", ")
    };
    let axes = header.devices.iter().flat_map(|device| device.axes());
    let seeds = distinct(axes.filter_map(|(key, value)| (key == "seed").then_some(value)));
    let seeds = match seeds[..] {
        [] => header.seed.0.to_string(),
        _ => seeds.join(", "),
    };
    let own = [
        ("seed".into(), seeds),
        ("build".into(), in_words(&inputs.build)),
    ];
    let devices = inputs.hardware.iter();
    let devices = devices.map(|it| (it.name.base().to_string(), in_words(&it.provenance)));
    distinct(own.into_iter().chain(devices))
}
