//! Tables III and IV: variation over the paper's workloads and interferers, in Markdown and LaTeX.

use fgpu_analysis::blocks::Table;
use fgpu_analysis::{CellRow, Column, Row, Summary, Tables};

use super::data::PAPER;
use super::differences;
use crate::latex::escape;
use crate::names::{Names, Role};
use crate::remarks::doubts;
use crate::{Facts, origin};

/// The partitions of each table's settings, its title, and the name of its files.
const TABLES: [(usize, &str, &str); 2] = [
    (
        2,
        "After Table III: variation in 2 partitions",
        "paper-table-3",
    ),
    (
        4,
        "After Table IV: variation in 4 partitions",
        "paper-table-4",
    ),
];

/// It holds no text of a user's: its names are the default ones.
pub struct PaperTable {
    /// A name for its files.
    pub name: &'static str,
    pub table: Table,
    pub note: String,
}

/// Each table of which the run has all pairs in some setting.
pub fn tables(tables: &Tables, facts: &Facts) -> Vec<PaperTable> {
    let table = |&(partitions, title, name): &(usize, _, _)| {
        let bars = &PAPER.benchmarks;
        let own = bars.repeated_in(tables, facts, |it| it.split.partitions == partitions);
        let mut summaries = own.summaries();
        summaries.retain(|summary| summary.rows.len() == bars.workloads.len());
        let origin = origin(summaries.first()?.worst.backend);
        let columns: [Column; 8] = [
            ("", "device", false),
            ("", "mechanism", false),
            (origin, "mean %", true),
            (origin, "max %", true),
            ("published", "mean %", true),
            ("published", "max %", true),
            (origin, "idle runtime", true),
            (origin, "throughput", true),
        ];
        let rows = summaries.iter().filter_map(line);
        Some(PaperTable {
            name,
            table: Table::new(title, CellRow::FILE, &columns, rows, &[])?,
            note: note(&summaries, facts),
        })
    };
    TABLES.iter().filter_map(table).collect()
}

fn line(summary: &Summary<'_>) -> Option<[String; 8]> {
    let (worst, names) = (summary.worst, Names::default());
    let published = PAPER.benchmarks.variation(summary.cells.first()?)?;
    let dagger = if summary.is_disturbed() { " †" } else { "" };
    Some([
        names.of(Role::Device, &worst.device),
        format!("{}{dagger}", names.of(Role::Mechanism, &worst.mechanism)),
        format!("{:.1}", summary.mean_variation_pct),
        format!("{:.1}", worst.variation_pct),
        format!("{:.1}", published.mean),
        format!("{:.1}", published.max),
        format!("{:.2}", summary.idle_runtime),
        format!("{:.2}", summary.throughput),
    ])
}

fn note(summaries: &[Summary<'_>], facts: &Facts) -> String {
    let names = Names::default();
    let list = |all: &[fgpu_analysis::Label]| {
        Vec::from_iter(all.iter().map(|it| names.of(Role::Workload, it))).join(", ")
    };
    let what = format!(
        "Variation is the largest slowdown of a workload beside {}; mean and max are over {}. Its \
         price is the normalized runtime beside idle neighbors and the total throughput.",
        list(&PAPER.benchmarks.interferers),
        list(&PAPER.benchmarks.workloads)
    );
    let cells = Vec::from_iter(summaries.iter().flat_map(|it| it.cells.clone()));
    [
        vec![what],
        differences(&cells, &names),
        doubts(&cells, facts),
    ]
    .concat()
    .join(" ")
}

impl PaperTable {
    /// The extension of each format, and the table in it.
    pub fn files(&self) -> [(&'static str, String); 2] {
        [("md", self.markdown()), ("tex", self.latex())]
    }

    fn markdown(&self) -> String {
        let (title, columns) = (self.table.title, &self.table.columns);
        let line = |fields: Vec<String>| format!("| {} |\n", fields.join(" | "));
        let head = columns
            .iter()
            .map(|it| format!("{} {}", it.0, it.1).trim().to_owned());
        let rule = columns
            .iter()
            .map(|it| if it.2 { "--:" } else { "---" }.to_owned());
        let lines = [head.collect(), rule.collect()]
            .into_iter()
            .chain(self.table.rows.clone());
        format!(
            "**{title}**\n\n{}\n{}\n",
            String::from_iter(lines.map(line)),
            self.note
        )
    }

    /// A float across both columns, which needs no package.
    fn latex(&self) -> String {
        let Table {
            title,
            columns,
            rows,
            ..
        } = &self.table;
        let line = |fields: &Vec<String>| {
            format!(
                "    {} \\\\\n",
                Vec::from_iter(fields.iter().map(|it| escape(it))).join(" & ")
            )
        };
        let head =
            |part: fn(&Column) -> &str| line(&columns.iter().map(|it| part(it).into()).collect());
        let alignment = String::from_iter(columns.iter().map(|it| if it.2 { 'r' } else { 'l' }));
        format!(
            "\\begin{{table*}}\n  \\centering\\footnotesize\n  \\setlength{{\\tabcolsep}}{{2.5pt}}\n  \
             \\caption{{{title}. {}}}\n  \\label{{tab:{}}}\\smallskip\n  \\begin{{tabular}}{{{alignment}}}\n    \
             \\hline\n{}{}    \\hline\n{}    \\hline\n  \\end{{tabular}}\n\\end{{table*}}\n",
            escape(&self.note),
            self.name,
            head(|it| it.0),
            head(|it| it.1),
            String::from_iter(rows.iter().map(line)),
        )
    }
}
