//! A profile's text while it is fitted. Values change in place, and all other comments stay.

use fgpu_core::Profile;
use toml_edit::{DocumentMut, Item, Value};

#[derive(Clone)]
pub struct Draft(pub DocumentMut);

impl Draft {
    pub fn get(&self, key: &str) -> Option<f64> {
        let item = key.split('.').try_fold(self.0.as_item(), Item::get)?;
        (item.as_float()).or(item.as_integer().map(|whole| whole as f64))
    }

    /// With `value`, which if it is new gets three digits, and a comment on its `source`.
    pub fn with(&self, key: &str, value: f64, source: &str) -> Option<(Self, Profile)> {
        let rounded = format!("{value:.2e}").parse().ok();
        let value = self.get(key).filter(|&old| old == value).or(rounded)?;
        // The profile knows which of its numbers are whole.
        let forms = [Value::from(value), Value::from(value.round() as i64)];
        forms.into_iter().find_map(|form| {
            let mut draft = self.clone();
            let item = key
                .split('.')
                .try_fold(draft.0.as_item_mut(), Item::get_mut)?;
            *item = Item::Value(form.decorated(" ", format!(" # {source}")));
            let profile = Profile::parse(&draft.0.to_string()).ok()?;
            Some((draft, profile))
        })
    }
}
