//! Type: its size, and how much room a text takes.

use std::sync::Once;

use plotters::prelude::*;

use super::canvas::{FAINT_INK, INK};

pub const FAMILY: &str = "Noto Sans";
/// All type has 8 points.
const EM: f64 = 8.0 * 300.0 / 72.0;
/// From one line of text to the next.
pub const LINE: i32 = 40;

/// Plotters sizes a font by its line. In an SVG it takes a line to be this many ems...
const SVG_LINE: f64 = 1.24;
/// ...but it measures text by the font's own.
const FONT_LINE: f64 = 1.362;

pub fn faces() -> [(FontStyle, &'static [u8]); 2] {
    [
        (FontStyle::Normal, notosans::REGULAR_TTF),
        (FontStyle::Bold, notosans::BOLD_TTF),
    ]
}

/// A weight and color of text.
#[derive(Clone, Copy)]
pub struct Pen {
    weight: FontStyle,
    pub color: RGBColor,
}

impl Pen {
    pub const HEADING: Self = Self::new(FontStyle::Bold, INK);
    pub const TEXT: Self = Self::new(FontStyle::Normal, INK);
    pub const NOTE: Self = Self::new(FontStyle::Normal, FAINT_INK);

    const fn new(weight: FontStyle, color: RGBColor) -> Self {
        Self { weight, color }
    }

    pub const fn colored(self, color: RGBColor) -> Self {
        Self { color, ..self }
    }

    pub(super) fn style(self) -> TextStyle<'static> {
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            for (weight, face) in faces() {
                let is_valid = plotters::style::register_font(FAMILY, weight, face).is_ok();
                assert!(is_valid, "the embedded fonts are valid");
            }
        });
        FontDesc::new(FontFamily::Name(FAMILY), EM * SVG_LINE, self.weight).color(&self.color)
    }

    pub fn width(self, text: &str) -> i32 {
        let (width, _) = (self.style().font.box_size(text)).expect("the font is registered");
        (f64::from(width + 1) * FONT_LINE / SVG_LINE).ceil() as i32
    }

    /// The width of the widest of `texts`.
    pub fn widest(self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> i32 {
        let widths = texts.into_iter().map(|text| self.width(text.as_ref()));
        widths.max().unwrap_or(0)
    }

    /// `text` in one line of about `width`, with an ellipsis for the rest.
    pub fn shorten(self, text: &str, width: i32) -> String {
        match &self.wrap(text, width)[..] {
            [first, _, ..] => format!("{first}…"),
            _ => text.into(),
        }
    }

    /// `text` in lines of at most `width`. A word breaks only if it is longer than a line, and then
    /// after a `-`, `_` or `=` if it has one.
    pub fn wrap(self, text: &str, width: i32) -> Vec<String> {
        let fits = |text: &str| self.width(text.trim_end()) <= width;
        if fits(text) {
            let line = Some(text.trim()).filter(|line| !line.is_empty());
            return Vec::from_iter(line.map(String::from));
        }
        let mut pieces: Vec<&str> = text.split_inclusive(' ').collect();
        let finer: [fn(char) -> bool; 2] = [|c| "-_=".contains(c), |_| true];
        for ends_piece in finer {
            let split = |piece| match fits(piece) {
                true => vec![piece],
                false => piece.split_inclusive(ends_piece).collect(),
            };
            pieces = pieces.into_iter().flat_map(split).collect();
        }
        let mut lines: Vec<String> = Vec::new();
        for piece in pieces {
            match lines.last_mut() {
                Some(line) if fits(&format!("{line}{piece}")) => *line += piece,
                _ => lines.push(piece.into()),
            }
        }
        let lines = lines.iter().map(|line| line.trim().to_owned());
        lines.filter(|line| !line.is_empty()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_breaks_at_the_best_place_that_fits() {
        let wrap = |text, like| Pen::TEXT.wrap(text, Pen::TEXT.width(like));
        assert_eq!(wrap("va sm-color", "sm-color"), ["va", "sm-color"]);
        assert_eq!(wrap("elements=4096", "elements="), ["elements=", "4096"]);
        assert_eq!(wrap("WWWWW", "WW"), ["WW", "WW", "W"]);
    }
}
