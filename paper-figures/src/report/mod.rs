//! `report.html`: one file that needs no network, with the finding first.

use base64::prelude::{BASE64_STANDARD, Engine};
use fgpu_analysis::blocks::{Block, Notice, Table, cut};
use fgpu_analysis::printable;
use fgpu_core::BackendKind;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::{Chart, Columns, Figure, FigureError, Format, PaperTable, Style};

/// On a narrower screen, a figure of two columns is too small to read.
const NARROW: &str = "(max-width: 40rem)";

/// A chart as the report shows it.
pub struct Exhibit(Markup);

impl Exhibit {
    /// Its own files, which are the `parts` in `style`, are in `folder` beside the report.
    pub fn new(
        chart: &Chart<'_>,
        folder: &str,
        style: Style,
        parts: Vec<Figure>,
    ) -> Result<Self, FigureError> {
        let names = chart.part_names().take(parts.len());
        // As images, the figures keep their fonts apart, of which each has another subset.
        let url = |part: &Figure| {
            let svg = BASE64_STANDARD.encode(part.svg()?);
            Ok(PreEscaped(format!("data:image/svg+xml;base64,{svg}")))
        };
        // The report has no captions, so its figures keep their titles and notes.
        let (wide, narrow) = match (style.is_bare, style.columns.unwrap_or_default()) {
            (true, _) => (chart.draw(Columns::Two)?, chart.draw(Columns::One)?),
            (false, Columns::One) => (chart.draw(Columns::Two)?, parts),
            (false, Columns::Two) => (parts, chart.draw(Columns::One)?),
        };
        Ok(Self(html! {
            figure {
                @for part in &wide {
                    picture {
                        @if let ([_], [whole]) = (&wide[..], &narrow[..]) {
                            source media=(NARROW) srcset=(url(whole)?);
                        }
                        img alt=(chart.title()) src=(url(part)?);
                    }
                }
                figcaption {
                    @for name in names {
                        (links(folder, &name, Format::ALL.map(Format::extension)))
                    }
                }
            }
        }))
    }
}

fn links<const N: usize>(folder: &str, name: &str, extensions: [&str; N]) -> Markup {
    html! {
        (name) ": "
        @for extension in extensions {
            a href={ (folder) "/" (name) "." (extension) } { (extension.to_uppercase()) } " "
        }
    }
}

pub struct Report<'a> {
    pub title: String,
    pub description: Option<&'a str>,
    pub backend: BackendKind,
    pub finding: Vec<String>,
    pub exhibits: Vec<Exhibit>,
    pub paper_tables: &'a [PaperTable],
    /// Where the files of the figures and of the paper's tables are, from the report.
    pub folder: &'a str,
    /// All that the terminal shows.
    pub blocks: Vec<Block>,
    /// The command that gave the results, if the run recorded it.
    pub command: Option<&'a str>,
    /// What else a rerun depends on, such as the seed.
    pub provenance: Vec<(String, String)>,
}

impl Report<'_> {
    pub fn html(&self) -> String {
        let notices = Vec::from_iter(self.blocks.iter().filter_map(|block| match block {
            Block::Notice(notice) => Some(notice),
            _ => None,
        }));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.title) }
                    @if let Some(description) = self.description { p.aside { (with_code(description)) } }
                    section #finding { (self.finding(&notices)) }
                    nav { p {
                        a href="#figures" { "Figures" } " " a href="#tables" { "Tables" } " "
                        a href="#warnings" { "Warnings" } " " a href="#rerun" { "How to rerun" }
                    } }
                    h2 #figures { "Figures" }
                    @for Exhibit(figure) in &self.exhibits { (figure) }
                    @if self.exhibits.is_empty() { p { "None." } }
                    h2 #tables { "Tables" }
                    (self.tables())
                    h2 #warnings { "Warnings and notes" }
                    @for it in &notices { (notice(it)) }
                    @if notices.is_empty() { p { "None." } }
                    h2 #rerun { "How to rerun" }
                    (self.rerun())
                }
            }
        };
        printable(&page.into_string()) + "\n"
    }

    fn finding(&self, notices: &[&Notice]) -> Markup {
        let warnings = notices.iter().filter(|it| it.is_warning()).count();
        html! {
            @for paragraph in &self.finding { p { (paragraph) } }
            @if self.finding.is_empty() { p { "This run has no complete result." } }
            @if self.backend == BackendKind::Sim { p.aside { "No GPU was measured for this report." } }
            @if warnings > 0 {
                p { "Read " a href="#warnings" {
                    @if warnings == 1 { "the warning" } @else { "the " (warnings) " warnings" }
                } " before you cite this." }
            }
        }
    }

    fn tables(&self) -> Markup {
        html! {
            @for it in self.paper_tables {
                (table(&it.table))
                p.aside { (it.note) " " (links(self.folder, it.name, it.files().map(|file| file.0))) }
            }
            @for block in &self.blocks {
                @match block {
                    Block::Table(it) => (table(it)),
                    Block::Lines(title, lines) => { h3 { (title) } pre { (lines.join("\n")) } }
                    Block::Notice(_) => {}
                }
            }
        }
    }

    fn rerun(&self) -> Markup {
        html! {
            @if let Some(command) = self.command {
                pre { (command) }
            } @else {
                p { "This run did not record its command. " code { "run.json" } " has its resolved manifest." }
            }
            p { "In this folder, " code { "fgpu figures ." } " redraws the figures and this report." }
            dl { @for (term, value) in &self.provenance { dt { (term) } dd { (value) } } }
        }
    }
}

fn table(table: &Table) -> Markup {
    let (rows, rest) = cut(&table.rows, table.source);
    html! {
        h3 { (table.title) }
        .scrolls { table {
            thead { tr { @for (first, second, is_number) in &table.columns {
                th.number[*is_number] { @if !first.is_empty() { (first) br; } (second) }
            } } }
            tbody { @for row in rows { tr {
                @for (field, column) in row.iter().zip(&table.columns) { td.number[column.2] { (field) } }
            } } }
        } }
        p.aside {
            @if let Some(rest) = rest { (rest) ". " }
            "From " a href=(table.source) { (table.source) } "."
        }
        dl { @for (term, meaning) in &table.legend { dt { (term) } dd { (meaning) } } }
    }
}

fn notice(notice: &Notice) -> Markup {
    let (details, rest) = cut(&notice.details, notice.source);
    html! {
        div.warning[notice.is_warning()] {
            p {
                @if let Some(kind) = notice.kind { b { (kind) ": " } }
                (with_code(&notice.text))
            }
            @if !details.is_empty() { ul { @for it in details.iter().chain(&rest) { li { (it) } } } }
        }
    }
}

/// `text`, of which what stands between backticks is code, if they come in pairs.
fn with_code(text: &str) -> Markup {
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
