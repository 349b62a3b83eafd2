//! Tables as CSV files, which may have been through a spreadsheet before they are read again.

mod field;
mod reader;

use serde::Serialize;
use serde::de::DeserializeOwned;

use reader::Reader;
pub use reader::TableError;

/// A row of a CSV table.
pub trait Row: Serialize + DeserializeOwned {
    /// The table's file in a result folder.
    const FILE: &str;

    /// The names of the fields, between commas.
    const HEADER: &str;

    /// The fields that earlier runs lack.
    const OPTIONAL: &[&str] = &[];

    /// The fields, between commas, in which no two rows may agree. With none, rows may repeat.
    const KEY: &str = "";

    /// Why no run can have made this row, although each of its fields is possible.
    #[doc(hidden)]
    fn flaw(&self) -> Option<&'static str> {
        None
    }

    /// Undoes a sorting of the `rows`, where their order has a meaning.
    #[doc(hidden)]
    fn arranged(rows: Vec<Self>) -> Vec<Self> {
        rows
    }

    /// The rows as CSV, under a header. Text that a spreadsheet would run gets a leading `'`.
    fn to_csv(rows: &[Self]) -> Vec<u8> {
        // A table with no rows has its header too.
        let header = format!("{}\n", Self::HEADER).into_bytes();
        let mut writer = csv::WriterBuilder::new()
            .has_headers(false)
            .from_writer(header);
        for row in rows {
            writer.serialize(row).expect("rows are flat");
        }
        without_formulas(&writer.into_inner().expect(IN_MEMORY))
    }

    /// Reads what [`Row::to_csv`] wrote, in any order of rows and columns. Blank rows and unknown
    /// columns are ignored.
    fn from_csv(text: &str) -> Result<Vec<Self>, TableError> {
        let mut reader = Reader::new(text, Self::HEADER, Self::OPTIONAL, Self::KEY)?;
        let mut rows = Vec::new();
        while reader.advance()? {
            let row: Self = reader.row()?;
            if let Some(flaw) = row.flaw() {
                return Err(reader.error(flaw));
            }
            rows.push(row);
        }
        Ok(Self::arranged(rows))
    }
}

const IN_MEMORY: &str = "memory takes every write";

fn without_formulas(table: &[u8]) -> Vec<u8> {
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(table);
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in reader.records() {
        let record = record.expect("a row has a field for each column");
        let fields = record.iter().map(|field| {
            let is_formula = field.trim_start().starts_with(['=', '+', '-', '@'])
                && field.parse::<f64>().is_err();
            format!("{}{field}", if is_formula { "'" } else { "" })
        });
        writer.write_record(fields).expect(IN_MEMORY);
    }
    writer.into_inner().expect(IN_MEMORY)
}

/// `rows` with those of one `series` together, and each series rising by `place`.
pub(crate) fn in_series<R, K: Clone + Eq + std::hash::Hash>(
    rows: Vec<R>,
    series: fn(&R) -> K,
    place: fn(&R) -> f64,
) -> Vec<R> {
    let rising = |(_, mut rows): (K, Vec<R>)| {
        rows.sort_by(|a, b| place(a).total_cmp(&place(b)));
        rows
    };
    crate::grouped(rows, series).flat_map(rising).collect()
}

/// `rows` with those of one `group` together, and otherwise in their order.
pub(crate) fn in_groups<R, K: Clone + Eq + std::hash::Hash>(
    rows: Vec<R>,
    group: fn(&R) -> K,
) -> Vec<R> {
    let groups = crate::grouped(rows, group);
    groups.flat_map(|(_, rows)| rows).collect()
}
