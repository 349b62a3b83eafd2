//! Keeps a card's survey between runs. Anything amiss with the file only costs another probe.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use fgpu_core::{Seed, Survey};

use super::warn;

pub struct SurveyCache(Option<PathBuf>);

impl SurveyCache {
    /// Another driver may number SMs otherwise, and another release may probe otherwise.
    pub fn new(gpu_uuid: &str, driver: &str) -> Self {
        let name = format!("{gpu_uuid}_{driver}_{}.json", env!("CARGO_PKG_VERSION"));
        Self(folder().map(|folder| folder.join(name)))
    }

    pub fn load(&self) -> Option<Survey> {
        let (sum, survey) = serde_json::from_slice(&fs::read(self.0.as_ref()?).ok()?).ok()?;
        (checksum(&survey) == sum).then_some(survey)
    }

    pub fn save(&self, survey: &Survey) {
        if let Err(error) = self.write(survey) {
            warn(format!("the next run will probe the card again: {error:#}"));
        }
    }

    fn write(&self, survey: &Survey) -> Result<()> {
        let path = self.0.as_ref().context("there is no folder for caches")?;
        let write = || -> Result<()> {
            let folder = path.parent().unwrap_or(path);
            fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec(&(checksum(survey), survey))?)?;
            file.persist(path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn folder() -> Option<PathBuf> {
    dirs::cache_dir().map(|folder| folder.join("fgpu"))
}

/// With a mask that has changed, tenants would compute correctly in the wrong colors.
fn checksum(survey: &Survey) -> Seed {
    Seed::default().derive(&format!("{survey:?}"))
}
