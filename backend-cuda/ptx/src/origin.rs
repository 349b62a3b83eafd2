//! Leads from a line of PTX back to the source that it was compiled from.

/// The file and the line behind PTX line `line`, if the compiler left line information.
pub fn origin(ptx: &str, line: usize) -> Option<(&str, usize)> {
    let before: Vec<&str> = ptx.lines().take(line).collect();
    let starts_function = |text: &&&str| text.contains(".entry") || text.contains(".func");
    let mut in_function = before.iter().rev().take_while(|it| !starts_function(it));
    let mut place = in_function
        .find_map(|text| after(".loc", text))?
        .split_whitespace();
    let (file, line) = (place.next()?, place.next()?.parse().ok()?);
    let mut files = ptx.lines().filter_map(|text| after(".file", text));
    let path = files
        .find_map(|text| after(file, text))?
        .split('"')
        .nth(1)?;
    // Line 0 marks code that the compiler made up.
    (line > 0).then_some((path, line))
}

/// What follows `word`, if `text` starts with that.
fn after<'a>(word: &str, text: &'a str) -> Option<&'a str> {
    let rest = text.trim_start().strip_prefix(word)?;
    rest.starts_with(char::is_whitespace).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_location_in_the_same_function_counts() {
        let ptx = ".entry a() {\n.loc 12 7 3\n.local .b8 x;\nret; }\n.entry b() {\nret; }\n\
                   .file 1 \"other.h\"\n\t.file\t12 \"my kernel.cu\", 0, 0";
        assert_eq!(origin(ptx, 4), Some(("my kernel.cu", 7)));
        assert_eq!(origin(ptx, 6), None);
    }
}
