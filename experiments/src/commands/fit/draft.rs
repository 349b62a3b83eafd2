//! A profile's text while it is fitted. Values change in place, and all other comments stay.

use fgpu_core::Profile;
use toml_edit::{DocumentMut, Item, Value};

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Draft {
    pub text: String,
    pub profile: Profile,
}

impl Draft {
    pub fn new(text: String) -> Result<Self> {
        let profile = Profile::parse(&text).map_err(Error::input)?;
        Ok(Self { text, profile })
    }

    /// In the key's own unit, whichever the text gives.
    pub fn get(&self, key: &str) -> Option<f64> {
        let root = serde_json::to_value(&self.profile).ok()?;
        let value = key
            .split('.')
            .try_fold(&root, |table, name| table.get(name));
        value?.as_f64()
    }

    /// With `value`, which if it is new gets three digits, and a comment on its `source`.
    pub fn with(&self, key: &str, value: f64, source: &str) -> Option<Self> {
        let rounded = format!("{value:.2e}").parse().ok();
        let value = self.get(key).filter(|&old| old == value).or(rounded)?;
        // The profile knows which of its numbers are whole.
        let forms = [Value::from(value), Value::from(value.round() as i64)];
        forms.into_iter().find_map(|form| {
            let mut document: DocumentMut = self.text.parse().ok()?;
            let item = key.split('.').try_fold(document.as_item_mut(), entry)?;
            *item = Item::Value(form.decorated(" ", format!(" # {source}")));
            Self::new(document.to_string()).ok()
        })
    }
}

/// An inline table becomes an ordinary one, whose lines have room for comments.
fn entry<'a>(table: &'a mut Item, name: &str) -> Option<&'a mut Item> {
    *table = Item::Table(std::mem::take(table).into_table().ok()?);
    table.get_mut(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_with_a_unit_and_a_key_of_an_inline_table_can_be_fitted() {
        let v100 = Profile::built_in_text("v100").unwrap();
        let (before, _) = v100.split_once("\n[dram.timing_ns]").unwrap();
        let timing = "rcd = 14, rp = 14, ras = 34, wr = 12, rrd = 4, faw = 30, rtw = 2, wtr = 18";
        let text = format!("{before}timing_ns = {{ {timing} }}").replace("= 5000", "= '5 us'");
        let draft = Draft::new(text).unwrap();
        assert_eq!(draft.get("host.launch_ns"), Some(5000.0));
        let fitted = draft.with("dram.timing_ns.faw", 21.04, "fitted").unwrap();
        assert_eq!(fitted.profile.dram.timing_ns.faw, 21.0);
        assert!(
            fitted.text.contains("\nfaw = 21.0 # fitted\n"),
            "{}",
            fitted.text
        );
    }
}
