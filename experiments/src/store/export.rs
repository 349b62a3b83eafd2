//! A folder's tables with the types of their columns, for the Python package.

use std::collections::BTreeMap;

use fgpu_analysis::{
    AcceptanceRow, CapacityRow, CauseRow, CellRow, ColorPairRow, ColumnType, HoldingRow, JobRow,
    LoadRow, PartitionRow, PolicyRow, ResponseRow, Row, RowConflictRow, RuntimeRow,
    SharedResourceRow, TenantRow, VariationRow,
};
use serde::Serialize;

use super::{Failure, MAX_FILE, RECORD, ResultDir, parse_table};
use crate::error::Result;
use crate::source::Source;

#[derive(Serialize)]
pub struct Export {
    failed: Vec<Failure>,
    tables: Vec<Table>,
}

#[derive(Serialize)]
struct Table {
    file: &'static str,
    types: BTreeMap<&'static str, ColumnType>,
    csv: String,
}

impl ResultDir {
    /// The tables of a finished run, or of a tuning.
    pub fn export(&self) -> Result<Export> {
        let _lock = self.lock_to_read()?;
        let has = |name| self.path.join(name).exists();
        let failed = match has(CapacityRow::FILE) && !has(RECORD) {
            true => Vec::new(),
            false => self.finished_header()?.failed,
        };
        let tables = [
            self.export_table::<CellRow>()?,
            self.export_table::<VariationRow>()?,
            self.export_table::<RuntimeRow>()?,
            self.export_table::<PartitionRow>()?,
            self.export_table::<CauseRow>()?,
            self.export_table::<RowConflictRow>()?,
            self.export_table::<SharedResourceRow>()?,
            self.export_table::<ColorPairRow>()?,
            self.export_table::<PolicyRow>()?,
            self.export_table::<TenantRow>()?,
            self.export_table::<ResponseRow>()?,
            self.export_table::<JobRow>()?,
            self.export_table::<HoldingRow>()?,
            self.export_table::<AcceptanceRow>()?,
            self.export_table::<CapacityRow>()?,
            self.export_table::<LoadRow>()?,
        ];
        let tables = tables.into_iter().flatten().collect();
        Ok(Export { failed, tables })
    }

    /// It is checked as for any command, and passed on as it stands, with the columns of axes.
    fn export_table<R: Row>(&self) -> Result<Option<Table>> {
        let path = self.path.join(R::FILE);
        if !path.exists() {
            return Ok(None);
        }
        let source = Source::read(&path, MAX_FILE)?;
        parse_table::<R>(&source)?;
        Ok(Some(Table {
            file: R::FILE,
            types: R::column_types().collect(),
            csv: source.text,
        }))
    }
}
