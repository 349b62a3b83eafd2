//! Names for the files of figures, of which no two are one file on any file system.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

use crate::draw::MOST_PARTS;

/// File systems allow 255.
const MOST_BYTES: usize = 160;
const PART: &str = ".part";

/// A name for each part that the figure `name` may come in.
pub fn part_names(name: &str) -> impl Iterator<Item = String> {
    let later = (2..=MOST_PARTS).map(move |number| format!("{name}{PART}{number}"));
    [name.to_owned()].into_iter().chain(later)
}

/// Those that are taken, as [`folded`] gives them.
#[derive(Default)]
pub struct FileNames(HashSet<String>);

impl FileNames {
    /// `name` as one word, with a number if it or one of its parts' names is taken.
    pub fn take(&mut self, name: &str) -> String {
        let name = name[..name.floor_char_boundary(MOST_BYTES)].replace(' ', "_");
        let files = |name: &str| Vec::from_iter(part_names(&folded(name)));
        let (mut free, mut number) = (name.clone(), 1);
        while files(&free).iter().any(|file| self.0.contains(file)) {
            number += 1;
            free = format!("{name}_{number}");
        }
        self.0.extend(files(&free));
        free
    }
}

/// macOS and Windows ignore case, and macOS also how a letter is composed.
fn folded(name: &str) -> String {
    // Only the way through both cases joins `ς` with `σ`, and `ẞ` with `ss`.
    let caseless = name.to_lowercase().to_uppercase().to_lowercase();
    caseless.nfd().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_would_be_one_file_get_a_number() {
        let long = |end| "é".repeat(MOST_BYTES) + end;
        for [first, second] in [
            ["day", "DAY"],
            ["day", "day.part2"],
            ["day.Part16", "day"],
            ["οδος", "οδοσ"],
            ["straẞe", "strasse"],
            ["\u{d55c}", "\u{1112}\u{1161}\u{11ab}"],
            [&long("a"), &long("b")],
        ] {
            let mut names = FileNames::default();
            assert!(first.starts_with(&names.take(first)));
            assert!(names.take(second).ends_with("_2"), "{second}");
        }
    }
}
