//! Wiped, labeled pages for one team. No chunk is leased twice.

use std::ops::Range;
use std::os::fd::OwnedFd;

use anyhow::Result;
use fgpu_core::{Bytes, CHUNK, PAGE, Pages};

use super::arenas::Arenas;
use crate::linux::card::Card;
use crate::linux::driver::{AddressRange, Page, Stream};

/// The most pages that are made at once, which bounds how many are left over.
const BATCH: usize = 512;

/// A page of a [`Pool`].
#[derive(Clone, Copy, Debug)]
pub struct PageId(usize);

pub struct Pool {
    /// The broker's own view of every page, for timing.
    window: AddressRange,
    pages: Vec<Page>,
    states: Vec<PageState>,
}

struct PageState {
    label: usize,
    /// A bit for each color whose chunks are leased.
    taken: u64,
}

impl Pool {
    pub fn new(card: &Card) -> Result<Self> {
        // More than the card has, so that memory runs out before addresses do.
        let size = Bytes((2 * card.layout.memory.0).next_multiple_of(PAGE.0));
        Ok(Self {
            window: AddressRange::reserve(&card.context, size)?,
            pages: Vec::new(),
            states: Vec::new(),
        })
    }

    /// For each arena, the pages behind the `logical` ones. The GPU must be quiet, since new pages
    /// are timed.
    pub fn lease(
        &mut self,
        card: &Card,
        arenas: &Arenas,
        logical: Range<usize>,
    ) -> Result<Vec<Vec<PageId>>> {
        let is_identity = arenas.pages == Pages::Identity;
        let distinct = if is_identity { 1 } else { arenas.count() };
        let claim = match arenas.pages {
            Pages::Shared => arenas.colors,
            Pages::Private | Pages::Identity => u64::MAX,
        };
        let mut leased = vec![Vec::new(); distinct];
        for page in logical.clone() {
            for (arena, leased) in leased.iter_mut().enumerate() {
                let suits = |state: &PageState| {
                    state.taken & claim == 0
                        && (is_identity || arenas.suits(arena, page, state.label))
                };
                let index = loop {
                    match self.states.iter().position(suits) {
                        Some(index) => break index,
                        None => self.grow(card, BATCH.min((logical.end - page) * distinct))?,
                    }
                };
                self.states[index].taken |= claim;
                leased.push(PageId(index));
            }
        }
        Ok(leased.into_iter().cycle().take(arenas.count()).collect())
    }

    pub fn export(&self, pages: &[PageId]) -> Result<Vec<OwnedFd>> {
        pages.iter().map(|id| self.pages[id.0].export()).collect()
    }

    /// The broker's addresses of the chunks in `pages` that are no longer zero.
    pub fn written_chunks(&self, card: &Card, pages: &[PageId]) -> Result<Vec<u64>> {
        let stream = Stream::new(&card.context)?;
        let mut written = Vec::new();
        for &page in pages {
            let start = self.address(page);
            let bytes: Vec<u8> = stream.read(start, PAGE.0 as usize)?;
            let chunks = bytes.chunks(CHUNK.0 as usize);
            for (chunk, address) in chunks.zip((start..).step_by(CHUNK.0 as usize)) {
                if chunk != [0; CHUNK.0 as usize] {
                    written.push(address);
                }
            }
        }
        Ok(written)
    }

    fn grow(&mut self, card: &Card, count: usize) -> Result<()> {
        let first = self.pages.len();
        for _ in 0..count {
            self.pages.push(Page::new(&card.context)?);
        }
        let start = self.address(PageId(first));
        self.window.map(start, &self.pages[first..])?;
        Stream::new(&card.context)?.wipe(start, Bytes(count as u64 * PAGE.0))?;
        let ids = (first..first + count).map(PageId);
        let addresses: Vec<u64> = ids.map(|id| self.address(id)).collect();
        let labels = card.palette.label(&mut card.probe()?, &addresses)?;
        let free = |label| PageState { label, taken: 0 };
        self.states.extend(labels.into_iter().map(free));
        Ok(())
    }

    fn address(&self, page: PageId) -> u64 {
        self.window.start() + page.0 as u64 * PAGE.0
    }
}
