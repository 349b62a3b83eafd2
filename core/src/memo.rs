//! Results that are costly to get, and that several threads want.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// Works out each key's value once, also when threads ask for it at the same time.
#[derive(Debug)]
pub struct Memo<V>(Mutex<HashMap<String, Arc<OnceLock<V>>>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Memo<V> {
    /// The value of `key`, from `work` if it is new.
    pub fn get(&self, key: String, work: impl FnOnce() -> V) -> V {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = Arc::clone(known.entry(key).or_default());
        drop(known);
        slot.get_or_init(work).clone()
    }
}
