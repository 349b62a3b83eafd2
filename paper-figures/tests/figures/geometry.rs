//! Judges a figure by the shapes that a renderer finds in its SVG.

use std::sync::LazyLock;

use fgpu_figures::Figure;
use resvg::usvg;

fn label_boxes(group: &usvg::Group, boxes: &mut Vec<(String, usvg::Rect)>) {
    for node in group.children() {
        match node {
            usvg::Node::Group(group) => label_boxes(group, boxes),
            usvg::Node::Text(text) => {
                let glyphs = text
                    .flattened()
                    .bounding_box()
                    .transform(text.abs_transform());
                boxes.push((text.chunks()[0].text().to_owned(), glyphs.unwrap()));
            }
            _ => {}
        }
    }
}

pub fn assert_labels_are_apart(figure: &Figure) {
    static OPTIONS: LazyLock<usvg::Options<'static>> = LazyLock::new(|| {
        let mut options = usvg::Options::default();
        for face in [notosans::REGULAR_TTF, notosans::BOLD_TTF] {
            options.fontdb_mut().load_font_data(face.to_vec());
        }
        options
    });
    let svg = figure.svg().unwrap();
    let is_text = |line: &&str| {
        !["@font", "<poly", "<rect"]
            .iter()
            .any(|it| line.starts_with(it))
    };
    let svg = Vec::from_iter(svg.lines().filter(is_text)).join("\n");
    let tree = usvg::Tree::from_str(&svg, &OPTIONS).unwrap();
    let mut boxes = Vec::new();
    label_boxes(tree.root(), &mut boxes);
    assert_eq!(boxes.len(), svg.matches("<text").count());
    let sheet = tree.size();
    for (index, (text, place)) in boxes.iter().enumerate() {
        let is_inside = place.left().min(place.top()) >= 0.0
            && place.right() <= sheet.width()
            && place.bottom() <= sheet.height();
        assert!(is_inside, "`{text}` leaves the sheet");
        for (other, other_place) in &boxes[..index] {
            assert_eq!(
                place.intersect(other_place),
                None,
                "`{text}` meets `{other}`"
            );
        }
    }
}
