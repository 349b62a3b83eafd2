//! SHA-256 in hexadecimal, by which a cell knows its inputs.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use fgpu_replay::open_regular;
use sha2::{Digest, Sha256};

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Traces can be larger than memory, so it reads a piece at a time.
pub fn sha256_of_file(path: &Path) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 16, open_regular(path)?);
    let mut hash = Sha256::new();
    while let piece @ [_, ..] = file.fill_buf()? {
        hash.update(piece);
        let length = piece.len();
        file.consume(length);
    }
    Ok(hex::encode(hash.finalize()))
}
