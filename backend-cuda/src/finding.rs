//! What the backend needs and lacks, in the same words for a run and for `fgpu doctor`.

/// The state of one thing that the CUDA backend needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// What was checked.
    pub subject: &'static str,
    /// What was found.
    pub outcome: Result<String, Problem>,
}

/// Something that keeps the CUDA backend from working.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Problem {
    /// What is wrong.
    pub cause: String,
    /// What to try.
    pub remedy: &'static str,
}

impl Problem {
    /// A cause, and what to try about it.
    pub fn new(cause: impl Into<String>, remedy: &'static str) -> Self {
        let cause = cause.into();
        Self { cause, remedy }
    }
}
