//! Tables for a terminal.

/// The two lines of its head, and whether it holds numbers.
pub type Column = (&'static str, &'static str, bool);

/// A table with as many of each line's fields as there are `columns`.
pub fn aligned(columns: &[Column], body: Vec<impl Into<Vec<String>>>) -> String {
    let head = |part: fn(&Column) -> &str| columns.iter().map(|c| part(c).to_owned()).collect();
    let mut lines: Vec<Vec<String>> = vec![head(|column| column.0), head(|column| column.1)];
    lines.extend(body.into_iter().map(Into::into));
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<usize> = (0..columns.len()).filter_map(width).collect();
    let pad = |((text, column), &width): ((&String, &Column), &usize)| match column {
        (_, _, true) => format!("{text:>width$}"),
        (_, _, false) => format!("{text:<width$}"),
    };
    let join = |line: &Vec<String>| {
        let fields: Vec<String> = line.iter().zip(columns).zip(&widths).map(pad).collect();
        format!("{}\n", fields.join("  ").trim_end())
    };
    lines.iter().map(join).collect()
}
