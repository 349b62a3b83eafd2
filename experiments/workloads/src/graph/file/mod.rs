//! Reads a graph from an edge list, or a file of Matrix Market, DIMACS or METIS.

mod columns;
mod dimacs;
mod edge_list;
mod lines;
mod matrix_market;
mod metis;

use std::path::Path;

use fgpu_core::{Bytes, decode_text};

use super::csr::{EdgeList, MAX_EDGES};
use crate::support::file;

const MAX_SIZE: Bytes = Bytes::gib(2);
const MAX_LINE: Bytes = Bytes::mib(1);

/// The graph, and what to tell the user of it.
pub fn read(path: &Path) -> Result<(EdgeList, String), String> {
    let bytes = file::read(
        path,
        MAX_SIZE,
        format_args!("a graph's file has at most {MAX_SIZE}"),
    )?;
    // Only comments can hold what is not ASCII, so their encoding does not matter.
    let text = decode_text(&bytes).text;
    let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
    let (list, format) = parse(&text, ending.to_str().unwrap_or_default())
        .map_err(|cause| format!("{}: {cause}", path.display()))?;
    let summary = format!(
        "{} vertices and {} edges from {}, {format}",
        list.vertices,
        list.edges.len(),
        path.file_name().unwrap_or_default().display()
    );
    Ok((list, summary))
}

/// The contents decide the format, whose name is returned too.
fn parse(text: &str, ending: &str) -> Result<(EdgeList, &'static str), String> {
    check_extent(text)?;
    let mut comments = lines::of(text).take_while(|line| line.is_comment());
    if let Some(banner) = comments.find(matrix_market::is_banner) {
        let data = lines::of(text).filter(|line| !line.is_comment());
        return Ok((matrix_market::parse(banner, data)?, "a Matrix Market file"));
    } else if ending == "mtx" {
        return Err(
            "it does not say whether its matrix is symmetric; add the first line `%%MatrixMarket \
             matrix coordinate pattern general`, or the same with `symmetric`. If it is an edge \
             list, give it another ending"
                .into(),
        );
    } else if let Some(list) = dimacs::parse(text) {
        return Ok((list?, "a DIMACS file"));
    } else if let Some(list) = metis::parse(text) {
        return Ok((list, "a METIS file"));
    }
    let is_named_metis = ["graph", "metis"].contains(&ending);
    match edge_list::parse(text, is_named_metis) {
        Ok(list) => Ok((list, "an edge list")),
        Err(cause) if is_named_metis => Err(format!(
            "it is no METIS file, whose first line counts the vertices and the edges and which \
             lists each edge from both ends, and no edge list: {cause}"
        )),
        Err(cause) => Err(cause),
    }
}

/// Refuses what is too large before any memory is taken for its edges.
fn check_extent(text: &str) -> Result<(), String> {
    let mut data = 0_u64;
    for line in lines::of(text) {
        if line.text.contains('\0') {
            return Err(line.error("this is not text; if it is compressed, unpack it"));
        }
        if line.text.len() as u64 > MAX_LINE.0 {
            return Err(line.error(format_args!("a line has at most {MAX_LINE}")));
        }
        data += u64::from(!line.is_comment());
        // One line may be a header, or a matrix's sizes.
        at_most(data.saturating_sub(1), MAX_EDGES, "edges")?;
    }
    Ok(())
}

fn at_most(count: u64, most: u32, what: &str) -> Result<u32, String> {
    let count = u32::try_from(count).ok().filter(|&count| count <= most);
    count.ok_or_else(|| format!("it has more {what} than the limit of {most}"))
}

#[cfg(test)]
mod tests;
