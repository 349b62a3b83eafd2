//! Tables as CSV files, which may have been through a spreadsheet before they are read again.

mod column_type;
mod field;
mod reader;
mod writer;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use column_type::ColumnType;
use reader::Reader;
pub use reader::TableError;
pub use writer::NameColumns;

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

    /// Each column with its type.
    fn column_types() -> impl Iterator<Item = (&'static str, ColumnType)> {
        let columns = Self::HEADER.split(',');
        columns.map(|column| (column, ColumnType::of::<Self>(column)))
    }

    /// The rows as CSV, under a header. Text that a spreadsheet would run gets a leading `'`.
    fn to_csv(rows: &[Self]) -> Vec<u8> {
        let mut csv = Vec::new();
        (NameColumns::default().write::<Self>(rows, &mut csv)).expect("memory takes every write");
        csv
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
