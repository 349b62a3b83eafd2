//! Text and floats for LaTeX, which compile with pdfLaTeX and no package but `graphicx`.

use unicode_normalization::UnicodeNormalization;

use crate::{Columns, Figure};

/// The first line of a figure's `.tex`. A file without it is the user's own.
pub const LATEX_MARK: &str =
    "% `fgpu figures --bare` wrote this, and replaces it for as long as this line stands.\n";

/// Signs come from the math fonts, since a small TeX has them otherwise only as bitmaps, which
/// publishers refuse.
#[rustfmt::skip]
const SYMBOLS: [(char, &str); 32] = [
    ('\\', r"$\backslash$"), ('~', r"$\sim$"), ('^', r"\^{}"), ('<', "$<$"), ('>', "$>$"),
    ('|', "$|$"), ('{', r"$\{$"), ('}', r"$\}$"), ('"', "''"), ('`', r"\`{}"), ('†', r"$\dagger$"),
    ('×', r"$\times$"), ('÷', r"$\div$"), ('±', r"$\pm$"), ('−', "$-$"), ('≤', r"$\le$"),
    ('≥', r"$\ge$"), ('µ', r"$\mu$"), ('–', "--"), ('—', "---"), ('’', "'"), ('ß', r"\ss{}"),
    ('ø', r"\o{}"), ('Ø', r"\O{}"), ('æ', r"\ae{}"), ('Æ', r"\AE{}"), ('ł', r"\l{}"), ('Ł', r"\L{}"),
    ('“', "``"), ('”', "''"), ('\u{a0}', "~"), ('°', r"$^\circ$"),
];

#[rustfmt::skip]
const ACCENTS: [(char, char); 12] = [
    ('\u{300}', '`'), ('\u{301}', '\''), ('\u{302}', '^'), ('\u{303}', '~'), ('\u{304}', '='),
    ('\u{306}', 'u'), ('\u{307}', '.'), ('\u{308}', '"'), ('\u{30a}', 'r'), ('\u{30b}', 'H'),
    ('\u{30c}', 'v'), ('\u{327}', 'c'),
];

/// From α to ω. TeX has no command for an omicron.
const GREEK: &str = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi mathit{o} \
                     pi rho varsigma sigma tau upsilon phi chi psi omega";

/// `text` as LaTeX that prints it. A character that pdfLaTeX would stop at is given by its number.
pub fn escape(text: &str) -> String {
    text.nfc().map(escape_char).collect()
}

fn escape_char(c: char) -> String {
    let symbol = || Some(SYMBOLS.iter().find(|it| it.0 == c)?.1.to_owned());
    let greek = || {
        let index = u32::from(c).checked_sub('α'.into())?;
        Some(format!("$\\{}$", GREEK.split(' ').nth(index as usize)?))
    };
    let accented = || match Vec::from_iter(c.nfd())[..] {
        [letter, mark] if letter.is_ascii_alphabetic() => {
            let (_, command) = ACCENTS.iter().find(|it| it.0 == mark)?;
            Some(format!("\\{command}{{{letter}}}"))
        }
        _ => None,
    };
    symbol()
        .or_else(greek)
        .or_else(accented)
        .unwrap_or_else(|| match c {
            '#' | '$' | '%' | '&' | '_' => format!("\\{c}"),
            ' '..='~' => c.into(),
            _ => format!("[U+{:04X}]", u32::from(c)),
        })
}

impl Figure {
    /// The float with its caption, for the file beside `NAME.pdf`. The PDF keeps its size, so that
    /// its type has 8 points in any template.
    pub fn latex(&self, name: &str) -> String {
        let float = match self.columns {
            Columns::One => "figure",
            Columns::Two => "figure*",
        };
        let caption = escape(&self.caption);
        format!(
            "{LATEX_MARK}\\begin{{{float}}}[tp]\n  \\centering\n  \
             \\graphicspath{{{{\\CurrentFilePath/}}{{figures/}}}}%\n  \
             \\includegraphics{{{name}.pdf}}\n  \\caption{{{caption}}}\n  \
             \\label{{fig:{name}}}\n\\end{{{float}}}\n"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_and_foreign_letters_stay_text() {
        for (text, expected) in [
            (r"\input{a}", r"$\backslash$input$\{$a$\}$"),
            ("5% of a_b & #1 $", r"5\% of a\_b \& \#1 \$"),
            ("größe cafe\u{301}", r#"gr\"{o}\ss{}e caf\'{e}"#),
            ("α ω 2\u{a0}µs", r"$\alpha$ $\omega$ 2~$\mu$s"),
            ("行\n", "[U+884C][U+000A]"),
        ] {
            assert_eq!(escape(text), expected);
        }
    }
}
