//! SHA-256 in hexadecimal, by which a cell knows its inputs.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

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

/// A pipe or a device might never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}
