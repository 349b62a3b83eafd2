//! Names that are safe wherever results go.

use std::fmt;
use std::str::FromStr;

use fgpu_core::Bandwidth;
use serde::{Deserialize, Serialize};
use unicode_normalization::char::is_combining_mark;

/// The longest name that a user may give.
const MAX_BYTES: usize = 40;
/// The longest name with its suffixes or axes.
const MAX_COMPOUND_BYTES: usize = 96;
const BUDGET_UNIT: &str = "GBps";

/// The name of a device, mechanism or workload in results.
///
/// It can be neither a path, nor markup, nor a spreadsheet's formula.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Label(String);

/// Text that is no [`Label`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} cannot be a name in tables and file names: {rule}", rule = self.rule())]
pub struct BadLabel(String);

impl BadLabel {
    fn rule(&self) -> String {
        match self.0.ends_with(' ') {
            true => "it ends with a space".into(),
            false => format!(
                "start with a letter or digit, go on with those, spaces or `-_.+`, and use at most \
                 {MAX_BYTES} bytes"
            ),
        }
    }
}

impl Label {
    /// What stands for the interferer when the neighbors are idle.
    pub fn idle() -> Self {
        Self("idle".into())
    }

    /// What stands for the mechanism in an interferer's baseline.
    pub(crate) fn queued() -> Self {
        Self("queued".into())
    }

    /// This mechanism's variant with `suffix`, unless that gets too long.
    pub fn with_suffix(&self, suffix: impl fmt::Display) -> Option<Self> {
        format!("{self}-{suffix}").try_into().ok()
    }

    /// This mechanism with a budget for the interferers, which is the last suffix.
    pub fn with_budget(&self, budget: Bandwidth) -> Option<Self> {
        self.with_suffix(format_args!("{}{BUDGET_UNIT}", budget.as_gb_per_s()))
    }

    /// Undoes [`Self::with_budget`].
    pub(crate) fn without_budget(&self) -> Option<Self> {
        let (rest, _) = self.0.strip_suffix(BUDGET_UNIT)?.rsplit_once('-')?;
        Some(Self(rest.into()))
    }

    /// This name at one value of an axis, unless that gets too long. Neither part has a space.
    pub fn on_axis(&self, key: &str, value: &str) -> Option<Self> {
        format!("{self} {key}={value}").try_into().ok()
    }

    /// The name as the manifest has it, without what [`Self::on_axis`] added.
    #[must_use]
    pub fn base(&self) -> Self {
        let head = self
            .0
            .split_once('=')
            .and_then(|(head, _)| head.rsplit_once(' '));
        head.map_or_else(|| self.clone(), |(base, _)| Self(base.into()))
    }

    /// The key and the value of each axis that it lies on.
    pub fn axes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(' ').filter_map(|word| word.split_once('='))
    }

    /// Whether this is [`Label::idle`].
    pub fn is_idle(&self) -> bool {
        self.0 == "idle"
    }

    /// The name.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Label {
    type Error = BadLabel;

    fn try_from(text: String) -> Result<Self, BadLabel> {
        // An accent can be a character of its own, as in text from a Mac's file names.
        let is_allowed =
            |c: char| c.is_alphanumeric() || is_combining_mark(c) || " -_.+=".contains(c);
        if text.starts_with(char::is_alphanumeric)
            && text.chars().all(is_allowed)
            // A table is read without the spaces around its fields.
            && !text.ends_with(' ')
            && text.len() <= MAX_COMPOUND_BYTES
        {
            Ok(Self(text))
        } else {
            Err(BadLabel(text))
        }
    }
}

impl FromStr for Label {
    type Err = BadLabel;

    fn from_str(text: &str) -> Result<Self, BadLabel> {
        if text.len() > MAX_BYTES || text.contains('=') {
            return Err(BadLabel(text.into()));
        }
        text.to_owned().try_into()
    }
}

impl From<fgpu_core::Mechanism> for Label {
    fn from(mechanism: fgpu_core::Mechanism) -> Self {
        Self(mechanism.name().into())
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_on_axes_comes_apart_again() {
        let base: Label = "my va".parse().unwrap();
        let varied = base
            .on_axis("n", "4")
            .unwrap()
            .on_axis("l2.size", "2MiB")
            .unwrap();
        assert_eq!((varied.base(), base.base()), (base.clone(), base));
        assert_eq!(
            Vec::from_iter(varied.axes()),
            [("n", "4"), ("l2.size", "2MiB")]
        );
    }

    #[test]
    fn paths_markup_and_formulas_are_no_labels() {
        for good in ["read-l2", "Tesla V100", "größe_1.5+", "cafe\u{301}"] {
            assert_eq!(good.parse::<Label>().unwrap().as_str(), good);
        }
        let long = "x".repeat(41);
        for bad in [
            "",
            "..",
            "a/b",
            "a\\b",
            "=1+1",
            "a b=1",
            "-2",
            "a<b",
            "a\nb",
            &long,
            "a ",
            "+1",
            "@a",
            "a|b",
            "a&b",
            "a\"b",
            "a%",
            "a$",
            "a#",
            "a{}",
            "a~",
            "a^",
            "a:b",
            "a,b",
            "a;b",
            "a\0",
            "a\u{1b}",
            "a\u{202e}",
        ] {
            assert!(bad.parse::<Label>().is_err(), "{bad:?}");
        }
    }
}
