use std::fmt::Display;
use std::path::Path;

/// Why a recording or a trace cannot be used, in words for its user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A result whose error is an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self(format!("{}: {self}", path.display()))
    }

    pub(crate) fn at_line(self, path: &Path, line: u64) -> Self {
        Self(format!("{}:{line}: {self}", path.display()))
    }
}

/// Returns an error with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)))
    };
}
pub(crate) use refuse;
