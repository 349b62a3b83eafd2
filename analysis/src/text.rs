//! Text for a terminal.

use unicode_width::UnicodeWidthStr;

/// The two lines of its head, and whether it holds numbers.
pub type Column = (&'static str, &'static str, bool);

/// A table with as many of each line's fields as there are `columns`.
pub fn aligned(columns: &[Column], body: Vec<impl Into<Vec<String>>>) -> String {
    let head = |part: fn(&Column) -> &str| columns.iter().map(|c| part(c).to_owned()).collect();
    let mut lines: Vec<Vec<String>> = vec![head(|column| column.0), head(|column| column.1)];
    lines.extend(body.into_iter().map(Into::into));
    let width = |column: usize| lines.iter().map(|line| line[column].width()).max();
    let widths: Vec<usize> = (0..columns.len()).filter_map(width).collect();
    let pad = |((text, column), &width): ((&String, &Column), &usize)| {
        let gap = " ".repeat(width - text.width());
        match column {
            (_, _, true) => gap + text,
            (_, _, false) => format!("{text}{gap}"),
        }
    };
    let join = |line: &Vec<String>| {
        let fields: Vec<String> = line.iter().zip(columns).zip(&widths).map(pad).collect();
        format!("{}\n", fields.join("  ").trim_end())
    };
    lines.iter().map(join).collect()
}

/// `text` with its control characters spelled out, which a terminal would obey. Lines and tabs stay.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => printable.extend(letter.escape_default()),
            false => printable.push(letter),
        }
    }
    printable
}

/// A percentage of missed deadlines. A rare miss must not read as none.
pub(crate) fn misses(percent: f64) -> String {
    let is_rare = percent > 0.0 && percent < 0.01;
    format!("{percent:.*}", if is_rare { 4 } else { 2 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_keep_columns_aligned() {
        let lines = [["行列", "1"], ["mm", "22"]].map(|line| line.map(String::from));
        let table = aligned(&[("", "name", false), ("", "n", true)], lines.into());
        assert_eq!(table, "\nname   n\n行列   1\nmm    22\n");
    }
}
