//! A sheet of a paper's width, filled from the top: a title, legends, rows of panels, and notes.
//! Plotters has no such flow: its legend is one column inside a plot, and its text never wraps.

use plotters::style::text_anchor::HPos;

use super::{Canvas, Figure, FigureError, Key, LINE, Pen};

const MARGIN: i32 = 10;
const PANEL_GAP: i32 = 30;
const HEAD_GAP: i32 = LINE / 3;
const KEY_GAP: i32 = 34;
/// Rows of panels end by 8 inches, which leaves a page room for the notes and a caption.
const HEIGHT: i32 = 2400;
/// A caption takes more room than notes, and the more the narrower it is.
const BARE_HEIGHTS: [i32; 2] = [1800, 2100];
/// The most parts in which a tall figure comes.
pub const MOST_PARTS: usize = 16;

/// How many of a paper's columns a figure spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Columns {
    /// 3.5 inches, or bare the 3.33 that fit the columns of IEEE, ACM and USENIX alike.
    One,
    /// 7 inches.
    #[default]
    Two,
}

/// How figures are drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// With no choice a figure spans two, and a bare one as few as suit it.
    pub columns: Option<Columns>,
    /// Whether the title and the notes are left to a caption.
    pub is_bare: bool,
}

/// What stands above a panel. A bare figure has the lines in its caption.
#[derive(Clone, Default)]
pub struct Head {
    pub title: String,
    pub lines: Vec<String>,
}

impl Head {
    pub fn titled(title: impl ToString) -> Self {
        Self {
            title: title.to_string(),
            lines: Vec::new(),
        }
    }

    fn texts(&self) -> impl Iterator<Item = (&String, Pen)> {
        let lines = self.lines.iter().map(|line| (line, Pen::NOTE));
        std::iter::once((&self.title, Pen::HEADING)).chain(lines)
    }

    /// How tall it is over a panel of `width`.
    pub fn height(&self, width: i32) -> i32 {
        let lines = self.texts().map(|(text, pen)| pen.wrap(text, width).len());
        HEAD_GAP + lines.sum::<usize>() as i32 * LINE
    }
}

/// The room of a panel, which is open at the bottom.
#[derive(Clone, Copy)]
pub struct Slot {
    pub left: i32,
    pub right: i32,
    pub top: i32,
    /// For the first of a row, where the gutter on its left begins.
    pub gutter: Option<i32>,
}

impl Slot {
    pub fn width(self) -> i32 {
        self.right - self.left
    }
}

pub struct Page {
    canvas: Canvas,
    columns: Columns,
    is_bare: bool,
    title: String,
    /// The width inside the margins.
    room: i32,
    /// How far it is filled.
    bottom: i32,
    /// The parts that are full, each with how far.
    earlier: Vec<(Canvas, i32)>,
    height: i32,
    most_parts: usize,
    notes: Vec<String>,
    left_out: Vec<String>,
}

impl Page {
    pub fn new(style: Style, title: &str) -> Self {
        let (columns, is_bare) = (style.columns.unwrap_or_default(), style.is_bare);
        let width = match columns {
            Columns::One if is_bare => 1000,
            Columns::One => 1050,
            Columns::Two => 2100,
        };
        let (mut canvas, room) = (Canvas::default(), width - 2 * MARGIN);
        let bottom = match is_bare {
            true => 0,
            false => canvas.paragraph(title, Pen::HEADING, HPos::Left, (MARGIN, MARGIN), room),
        };
        Self {
            canvas,
            columns,
            is_bare,
            title: title.into(),
            room,
            bottom: bottom + MARGIN,
            earlier: Vec::new(),
            height: if is_bare {
                BARE_HEIGHTS[columns as usize]
            } else {
                HEIGHT
            },
            most_parts: MOST_PARTS,
            notes: Vec::new(),
            left_out: Vec::new(),
        }
    }

    /// One that is never split, and so may be twice as tall.
    pub fn single(title: &str) -> Self {
        Self {
            height: 2 * HEIGHT,
            most_parts: 1,
            ..Self::new(Style::default(), title)
        }
    }

    /// The narrowest panel whose head still reads well.
    pub fn least_headed_width(&self) -> i32 {
        if self.is_bare { 240 } else { 420 }
    }

    pub fn room(&self) -> i32 {
        self.room
    }

    /// How tall a row of panels may be, with its heads.
    pub fn free_height(&self) -> i32 {
        self.height - self.bottom
    }

    /// Adds a sentence to those below the panels, unless it is there already.
    pub fn note(&mut self, text: impl Into<String>) {
        let text = text.into();
        if !self.notes.contains(&text) {
            self.notes.push(text);
        }
    }

    /// The first `most` of `items`, which are `nouns`. A note owns up to the others.
    pub fn keep<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        most: usize,
        nouns: &str,
    ) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        self.leave_out(items.len().saturating_sub(most), items.len(), nouns);
        items.truncate(most);
        items
    }

    fn leave_out(&mut self, count: usize, all: usize, nouns: &str) {
        if count > 0 {
            self.left_out.push(format!("{count} of {all} {nouns}"));
        }
    }

    /// Keys with their names, in as many lines as they take.
    pub fn legend(&mut self, title: &str, entries: impl IntoIterator<Item = (Key, impl ToString)>) {
        let (canvas, end) = (&mut self.canvas, MARGIN + self.room);
        let (mut x, mut top) = (MARGIN, self.bottom);
        self.bottom = canvas.paragraph(title, Pen::TEXT, HPos::Left, (x, top), self.room);
        if !title.is_empty() {
            x += Pen::TEXT.width(title) + KEY_GAP / 2;
        }
        for (key, name) in entries {
            let (name, indent) = (name.to_string(), key.width() + 10);
            let width = indent + Pen::TEXT.width(&name);
            if x > MARGIN && x + width > end {
                (x, top) = (MARGIN, self.bottom);
            }
            let y = top + LINE / 2 + 1;
            key.connect(canvas, &[(x, y), (x + key.width(), y)]);
            key.mark(canvas, (x + key.width() / 2, y));
            let at = (x + indent, top);
            self.bottom = canvas.paragraph(&name, Pen::TEXT, HPos::Left, at, end - at.0);
            x += width + KEY_GAP;
        }
    }

    /// A panel for each of `items`, in even rows that each begin with a `gutter`.
    ///
    /// `body` draws one and returns where it ends. Rows that do not fit go on in another part.
    pub fn panels<T>(
        &mut self,
        items: &[T],
        widths: [i32; 2],
        head: impl Fn(&T) -> Head,
        body: impl FnMut(&mut Canvas, &T, Slot) -> i32,
    ) {
        self.panels_in_bands(items, items.len(), widths, head, body);
    }

    /// As [`Self::panels`], where each `band` of so many items begins a row.
    pub fn panels_in_bands<T>(
        &mut self,
        items: &[T],
        band: usize,
        [gutter, least_width]: [i32; 2],
        head: impl Fn(&T) -> Head,
        mut body: impl FnMut(&mut Canvas, &T, Slot) -> i32,
    ) {
        let room = self.room - gutter + PANEL_GAP;
        let fitting = (room / (least_width + PANEL_GAP)).max(1) as usize;
        let rows = band.div_ceil(fitting).max(1);
        let across = band.div_ceil(rows).max(1);
        let pitch = room / across as i32;
        let (heading, mut row_height) = ((self.canvas.clone(), self.bottom), 0);
        let mut drawn = 0;
        for row in items.chunks(band.max(1)).flat_map(|it| it.chunks(across)) {
            if drawn > 0 && self.bottom + row_height > self.height {
                if self.earlier.len() + 1 == self.most_parts {
                    return self.leave_out(items.len() - drawn, items.len(), "panels");
                }
                let full = std::mem::replace(&mut self.canvas, heading.0.clone());
                self.earlier
                    .push((full, std::mem::replace(&mut self.bottom, heading.1)));
            }
            let start = self.bottom;
            let left = |column: i32| MARGIN + gutter + column * pitch;
            let mut top = self.bottom;
            for (column, item) in (0..).zip(row) {
                top = top.max(self.draw_head(head(item), left(column), pitch - PANEL_GAP));
            }
            for (column, item) in (0..).zip(row) {
                let slot = Slot {
                    left: left(column),
                    right: left(column + 1) - PANEL_GAP,
                    top,
                    gutter: (column == 0).then_some(MARGIN),
                };
                self.bottom = self.bottom.max(body(&mut self.canvas, item, slot));
            }
            row_height = self.bottom - start;
            drawn += row.len();
        }
    }

    fn draw_head(&mut self, mut head: Head, left: i32, width: i32) -> i32 {
        if self.is_bare && !head.lines.is_empty() {
            let lines = std::mem::take(&mut head.lines).join("; ");
            self.note(format!("{}: {lines}.", head.title));
        }
        head.texts()
            .fold(self.bottom + HEAD_GAP, |top, (text, pen)| {
                (self.canvas).paragraph(text, pen, HPos::Left, (left, top), width)
            })
    }

    /// Its parts, of which there is at least one. Each has the title, the legends and the notes.
    pub fn finish(mut self) -> Result<Vec<Figure>, FigureError> {
        if !self.left_out.is_empty() {
            let left_out = self.left_out.join(", ");
            self.note(format!("Left out: {left_out}; the tables have all."));
        }
        self.earlier.push((self.canvas, self.bottom));
        let (notes, parts) = (self.notes.join(" "), self.earlier.len());
        let finish = |(number, (mut canvas, mut bottom)): (usize, (Canvas, i32))| {
            let notes = match parts {
                1 => notes.clone(),
                _ => format!("Part {number} of {parts}. {notes}"),
            };
            if !self.is_bare {
                let at = (MARGIN, bottom + LINE / 3);
                bottom = canvas.paragraph(&notes, Pen::NOTE, HPos::Left, at, self.room);
            }
            let size = [self.room + 2 * MARGIN, bottom + MARGIN].map(i32::unsigned_abs);
            let caption = format!("{}. {notes}", self.title);
            Ok(Figure::new(
                size.into(),
                &canvas.into_elements()?,
                self.columns,
                caption,
            ))
        };
        (1..).zip(self.earlier).map(finish).collect()
    }
}
