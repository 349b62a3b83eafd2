//! A finished drawing, and the files that it becomes. None needs a font of the system.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use font_subset::Font;
use plotters::style::FontStyle;
use resvg::{tiny_skia, usvg};

use super::Columns;
use super::pen::{FAMILY, faces};

const DOTS_PER_INCH: f32 = 300.0;
/// A larger drawing is scaled down to this many pixels a side.
const MAX_PIXELS: f32 = 8192.0;

/// Why a figure could not be made.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot draw a figure: {0}")]
pub struct FigureError(String);

impl FigureError {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

/// A kind of file that a figure becomes, at its size in print.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With the glyphs that it uses.
    Svg,
    /// At 300 dots an inch.
    Png,
    /// With the glyphs that it uses, and text that can be searched.
    Pdf,
}

impl Format {
    /// Every format.
    pub const ALL: [Self; 3] = [Self::Svg, Self::Png, Self::Pdf];

    /// How the name of its file ends.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Svg => "svg",
            Self::Png => "png",
            Self::Pdf => "pdf",
        }
    }
}

/// A finished drawing.
#[derive(Clone, Debug)]
pub struct Figure {
    size: (u32, u32),
    /// The children of the SVG's root.
    elements: String,
    pub(crate) columns: Columns,
    /// Its title and its notes, which a bare figure does not show.
    pub(crate) caption: String,
    /// With its fonts, which its file and the report share.
    svg: OnceLock<Result<String, FigureError>>,
    /// With its text set, which the PNG and the PDF share.
    tree: OnceLock<Result<usvg::Tree, FigureError>>,
}

impl Figure {
    pub(super) fn new(size: (u32, u32), elements: &str, columns: Columns, caption: String) -> Self {
        // The root gives the family, with a fallback for editors that ignore embedded fonts.
        let family = format!(" font-family=\"{FAMILY}\"");
        Self {
            size,
            elements: elements.replace(&family, "").replace(" opacity=\"1\"", ""),
            columns,
            caption,
            svg: OnceLock::new(),
            tree: OnceLock::new(),
        }
    }

    /// Its height in print.
    pub fn inches(&self) -> f32 {
        self.size.1 as f32 / DOTS_PER_INCH
    }

    /// The contents of its file in `format`.
    pub fn file(&self, format: Format) -> Result<Vec<u8>, FigureError> {
        match format {
            Format::Svg => self.svg().map(String::into_bytes),
            Format::Png => png(self.tree()?),
            Format::Pdf => pdf(self.tree()?),
        }
    }

    /// Its SVG.
    pub fn svg(&self) -> Result<String, FigureError> {
        self.svg.get_or_init(|| self.with_fonts()).clone()
    }

    fn with_fonts(&self) -> Result<String, FigureError> {
        static FONTS: LazyLock<[(FontStyle, Font<'static>); 2]> = LazyLock::new(|| {
            let parse = |face| Font::opentype(face).expect("the embedded fonts are valid");
            faces().map(|(weight, face)| (weight, parse(face)))
        });
        // Plotters puts each text on a line of its own, and markup in it as entities.
        let texts = self.elements.lines().filter(|line| !line.starts_with('<'));
        let letters = BTreeSet::from_iter(texts.chain([" <>\"'"]).flat_map(str::chars));
        let mut style = String::from("<style>\n");
        for (weight, font) in &*FONTS {
            let subset = font.subset(&letters).map_err(FigureError::new)?;
            style += &format!(
                "@font-face {{ font-family: \"{FAMILY}\"; font-weight: {}; \
                 src: url(data:font/ttf;base64,{}); }}\n",
                weight.as_str(),
                BASE64_STANDARD.encode(subset.to_opentype())
            );
        }
        Ok(self.document(&(style + "</style>\n")))
    }

    fn tree(&self) -> Result<&usvg::Tree, FigureError> {
        static OPTIONS: LazyLock<usvg::Options<'static>> = LazyLock::new(|| {
            let mut options = usvg::Options {
                dpi: DOTS_PER_INCH,
                ..Default::default()
            };
            for (_, face) in faces() {
                options.fontdb_mut().load_font_data(face.to_vec());
            }
            options
        });
        let parse = || usvg::Tree::from_str(&self.document(""), &OPTIONS).map_err(FigureError::new);
        self.tree.get_or_init(parse).as_ref().map_err(Clone::clone)
    }

    fn document(&self, style: &str) -> String {
        let (width, height) = self.size;
        let inches = |dots: u32| dots as f32 / DOTS_PER_INCH;
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{:.4}in\" height=\"{:.4}in\" \
             viewBox=\"0 0 {width} {height}\" font-family=\"{FAMILY}, sans-serif\">\n{style}\
             <rect width=\"{width}\" height=\"{height}\" fill=\"#FFFFFF\"/>\n{}</svg>\n",
            inches(width),
            inches(height),
            self.elements
        )
    }
}

fn pdf(tree: &usvg::Tree) -> Result<Vec<u8>, FigureError> {
    let page = svg2pdf::PageOptions { dpi: DOTS_PER_INCH };
    let mut pdf = svg2pdf::to_pdf(tree, Default::default(), page).map_err(FigureError::new)?;
    // pdfLaTeX warns of a version above its own 1.5, and of two transparency groups on a page. A
    // figure needs neither. Both edits keep the offsets that the file lists.
    if pdf.starts_with(b"%PDF-1.7") {
        pdf[..8].copy_from_slice(b"%PDF-1.5");
    }
    if let Some(group) = page_group(&pdf) {
        pdf[group].fill(b' ');
    }
    Ok(pdf)
}

/// Where the page's dictionary has its `/Group`.
fn page_group(pdf: &[u8]) -> Option<Range<usize>> {
    let find = |text: &[u8], from: usize| {
        Some(from + pdf[from..].windows(text.len()).position(|it| it == text)?)
    };
    let page = find(b"/MediaBox", 0)?;
    let start = find(b"/Group <<", page).filter(|&it| Some(it) < find(b"endobj", page))?;
    Some(start..find(b">>", start)? + 2)
}

fn png(tree: &usvg::Tree) -> Result<Vec<u8>, FigureError> {
    let (width, height) = (tree.size().width(), tree.size().height());
    let scale = (MAX_PIXELS / width.max(height)).min(1.0);
    let pixels = |length: f32| ((length * scale).round() as u32).max(1);
    let mut image = tiny_skia::Pixmap::new(pixels(width), pixels(height))
        .ok_or_else(|| FigureError::new("it is too large"))?;
    let transform = tiny_skia::Transform::from_scale(scale, scale);
    resvg::render(tree, transform, &mut image.as_mut());
    encode(&image, DOTS_PER_INCH * scale).map_err(FigureError::new)
}

/// The renderer's own encoder gives files many times as large, with no size in print.
fn encode(opaque: &tiny_skia::Pixmap, dots_per_inch: f32) -> Result<Vec<u8>, png::EncodingError> {
    let dots_per_meter = (dots_per_inch / 0.0254).round() as u32;
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, opaque.width(), opaque.height());
    encoder.set_color(png::ColorType::Rgba);
    encoder.set_compression(png::Compression::Default);
    // Flat colors compress better, and sooner, as they are.
    encoder.set_filter(png::FilterType::NoFilter);
    encoder.set_pixel_dims(Some(png::PixelDimensions {
        xppu: dots_per_meter,
        yppu: dots_per_meter,
        unit: png::Unit::Meter,
    }));
    let mut writer = encoder.write_header()?;
    writer.write_image_data(opaque.data())?;
    writer.finish()?;
    Ok(bytes)
}
