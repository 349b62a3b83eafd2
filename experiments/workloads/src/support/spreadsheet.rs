//! What spreadsheets leave in the files that they save.

/// Whether a line starts with `#` only because a spreadsheet has lost its first value.
pub fn is_lost_value(line: &str) -> bool {
    const ERRORS: [&str; 6] = ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!"];
    ERRORS.iter().any(|error| line.starts_with(error))
}
