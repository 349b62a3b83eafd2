//! `include`: a manifest that starts from others.

use std::path::{Path, PathBuf};

use fgpu_core::{find_name, merge_toml};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::BUILT_IN;
use super::checks::same;
use super::edits::AXES;
use super::keys::{name_of, spelling};
use super::sources::{Node, SourceId, Sources};
use super::syntax::ENTRY_LISTS;
use crate::device::names_a_file;
use crate::error::Result;
use crate::source::{MAX_TOML, Source};

pub const INCLUDE: &str = "include";
pub const SCENARIO: &str = "scenario";
const MAX_INCLUDED: usize = 64;

/// The files of a manifest, each after those that it includes. The manifest's own is the last.
pub struct Files(Vec<SourceId>);

/// A manifest's file, or the name of a built-in one.
#[derive(Clone, PartialEq)]
enum Included {
    File(PathBuf),
    BuiltIn(&'static str),
}

#[derive(Default)]
struct Reader {
    /// The chain of includes that leads to the file at hand.
    open: Vec<Included>,
    seen: Vec<Included>,
    files: Vec<SourceId>,
}

impl Files {
    /// Adds to `sources` all that its main file includes.
    pub fn read(sources: &mut Sources) -> Result<Self> {
        let mut reader = Reader::default();
        reader.read(sources, SourceId::MAIN)?;
        Ok(Self(reader.files))
    }

    /// One table, in which a later file's values replace an earlier one's and its entries follow them.
    pub fn merged<'a>(&self, sources: &'a Sources) -> Result<Node<'a>> {
        let mut all = DeTable::new();
        for &file in &self.0 {
            let DeValue::Table(mut own) = sources.parse(file)?.into_inner() else {
                continue;
            };
            // Results of the two must not pass for those of one experiment.
            if file != SourceId::MAIN {
                own.remove("name");
                own.remove("description");
            }
            if let Some(DeValue::Table(axes)) = all.get_mut(AXES).map(Spanned::get_mut) {
                drop_axes(axes, &own);
            }
            if own.contains_key(INCLUDE) {
                drop_scenarios(&mut all, &own);
            }
            merge_toml(&mut all, own, &ENTRY_LISTS);
        }
        Ok(Spanned::new(0..0, DeValue::Table(all)))
    }
}

impl Reader {
    fn read(&mut self, sources: &mut Sources, file: SourceId) -> Result<()> {
        for name in names_in(sources, file)? {
            let (included, source, folder) = find(sources, &name)?;
            let refuse = |cause: String| Err(sources.error(name.span(), cause));
            if self.open.contains(&included) {
                return refuse(format!("`{name}` ends up including itself"));
            }
            if self.seen.contains(&included) {
                continue;
            }
            if self.seen.len() == MAX_INCLUDED {
                return refuse(format!("a manifest includes at most {MAX_INCLUDED} others"));
            }
            self.seen.push(included.clone());
            self.open.push(included);
            let id = sources.add(source, folder);
            self.read(sources, id)?;
            self.open.pop();
        }
        self.files.push(file);
        Ok(())
    }
}

fn names_in(sources: &Sources, file: SourceId) -> Result<Vec<Spanned<String>>> {
    match sources.parse(file)?.get_ref().get(INCLUDE).cloned() {
        None => Ok(Vec::new()),
        Some(one) if one.get_ref().is_str() => Ok(vec![sources.deserialize(one)?]),
        Some(list) => sources.deserialize(list),
    }
}

/// What `name` stands for, with its text and its folder.
fn find(sources: &Sources, name: &Spanned<String>) -> Result<(Included, Source, PathBuf)> {
    let refuse = |cause: String| sources.error(name.span(), cause);
    let folder = sources.folder_of(name.span());
    if names_a_file(name.get_ref(), folder) {
        let path = folder.join(name.get_ref());
        let source = Source::read(&path, MAX_TOML).map_err(|it| refuse(it.to_string()))?;
        let identity = path.canonicalize().map_err(|it| refuse(it.to_string()))?;
        let folder = path.parent().unwrap_or(Path::new("")).to_owned();
        return Ok((Included::File(identity), source, folder));
    }
    let names = BUILT_IN.iter().map(|entry| (entry.0, entry));
    let found = find_name("manifest", name.get_ref(), names);
    let &(name, text) = found.map_err(|unknown| refuse(unknown.to_string()))?;
    let source = Source::built_in(name, text);
    Ok((Included::BuiltIn(name), source, folder.to_owned()))
}

/// A scenario takes the place of an included one that has its name.
fn drop_scenarios(all: &mut DeTable<'_>, later: &DeTable<'_>) {
    let own = later.get(SCENARIO).and_then(|it| it.get_ref().as_array());
    let names = Vec::from_iter(own.into_iter().flatten().filter_map(name_of));
    let stays = |it: &Node<'_>| name_of(it).is_none_or(|it| !names.iter().any(|own| same(own, it)));
    if let Some(DeValue::Array(earlier)) = all.get_mut(SCENARIO).map(Spanned::get_mut) {
        *earlier = earlier.iter().filter(|it| stays(it)).cloned().collect();
    }
}

/// A value that a later file gives replaces an earlier file's axis on the same key.
fn drop_axes(axes: &mut DeTable<'_>, later: &DeTable<'_>) {
    for (key, mut axis) in std::mem::take(axes) {
        let value = later.get(spelling(later, key.get_ref()).as_str());
        match (axis.get_mut(), value.map(Spanned::get_ref)) {
            (DeValue::Table(axes), Some(DeValue::Table(later))) => drop_axes(axes, later),
            (DeValue::Array(_), Some(_)) => continue,
            _ => {}
        }
        axes.insert(key, axis);
    }
}
