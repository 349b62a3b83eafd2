//! The log of `va` after the record pass. The stand-in's PTX has one store, so that is all of it.

const SECTOR: usize = 32;
/// What one warp of `va` stores.
const WARP_BYTES: usize = 512;

/// Appends an entry for each warp that stores a part of `bytes` at `start`, as far as there is room.
pub fn log_stores(log: u64, capacity: u64, start: u64, bytes: u64) {
    // SAFETY: as on a GPU, the launch answers for its addresses.
    let log = unsafe { std::slice::from_raw_parts_mut(log as *mut u64, 1 + capacity as usize) };
    let sectors = Vec::from_iter((start..start + bytes).step_by(SECTOR));
    for (warp, values) in sectors.chunks(WARP_BYTES / SECTOR).enumerate().rev() {
        let (at, head) = (1 + log[0] as usize, (warp << 32 | values.len()) as u64);
        log[0] += 1 + values.len() as u64;
        if let Some(entry) = log.get_mut(at..=at + values.len()) {
            entry.copy_from_slice(&[&[head], values].concat());
        }
    }
}
