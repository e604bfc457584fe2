//! The port to a backlog that is not one file, and the reading of all its pages.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::text::headline;
use crate::{BACKLOG_LIMIT, Backlog, Halt, STORY_LIMIT, Story, StoryId, StoryUpdate, digest};

/// The most pages of one listing.
const PAGE_LIMIT: usize = 10_000;
/// The most pages in a row that may bring no new item.
const IDLE_PAGE_LIMIT: usize = 100;

/// A folder, a program's data or a service that keeps a backlog: `work-source` in
/// `wit/backlog.wit`.
pub trait WorkSource: Send + Sync {
    /// Returns the first page of items, or the one that `cursor` names.
    fn list(&self, cursor: Option<&str>) -> Result<Page, SourceError>;
    /// Returns what a prompt needs of an item.
    fn describe(&self, id: &str) -> Result<Value, SourceError>;
    /// Marks an item as in progress. Returns false if somebody else has taken or finished it.
    fn claim(&self, id: &str, at: &str) -> Result<bool, SourceError>;
    /// Sets an item's status.
    fn update(&self, id: &str, update: StoryUpdate) -> Result<(), SourceError>;

    /// Returns the items of all pages. An item that comes twice counts as it came last, since a
    /// list can shift while it is read.
    fn list_all(&self) -> Result<Backlog, SourceError> {
        let mut listing = Listing::default();
        let mut cursors = HashSet::new();
        let mut cursor = None;
        let mut idle_pages = 0;
        loop {
            let page = self.list(cursor.as_deref())?;
            let known = listing.stories.len();
            page.items.into_iter().try_for_each(|it| listing.add(it))?;
            let Some(next) = page.next else {
                return Ok(Backlog {
                    stories: listing.stories,
                    is_from_source: true,
                    ..Backlog::default()
                });
            };
            let is_idle = listing.stories.len() == known;
            idle_pages = if is_idle { idle_pages + 1 } else { 0 };
            if !cursors.insert(digest(&next)) || idle_pages >= IDLE_PAGE_LIMIT {
                return Err(failed("its list of items never comes to an end"));
            } else if cursors.len() >= PAGE_LIMIT {
                return Err(failed(format!("it lists more than {PAGE_LIMIT} pages")));
            }
            cursor = Some(next);
        }
    }
}

/// A part of a work source's list of items.
#[derive(Debug, Clone, Default)]
pub struct Page {
    /// The items, in the source's order.
    pub items: Vec<Story>,
    /// The cursor of the next page, unless this is the last.
    pub next: Option<String>,
}

/// Why a call to a work source has no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SourceError {
    /// The source has reported this error, which may pass.
    #[error("{0}")]
    Failed(String),
    /// The work has to stop.
    #[error(transparent)]
    Halt(#[from] Halt),
}

/// The items that have been listed so far.
#[derive(Default)]
struct Listing {
    stories: Vec<Story>,
    positions: HashMap<StoryId, usize>,
    /// The length of the items' texts, repeated items included.
    bytes: usize,
}

impl Listing {
    fn add(&mut self, item: Story) -> Result<(), SourceError> {
        let notes = [&item.raw_status, &item.reason, &item.skipped];
        let ids = item.depends_on.iter().chain([&item.id]);
        self.bytes += item.title.len() + ids.map(|id| id.len() + 1).sum::<usize>();
        self.bytes += notes.into_iter().flatten().map(String::len).sum::<usize>();
        if self.bytes as u64 > BACKLOG_LIMIT {
            return Err(failed("its list is over the limit of 64 MiB"));
        }
        match self.positions.get(&item.id) {
            Some(&known) if self.stories[known].title == item.title => self.stories[known] = item,
            Some(_) => {
                let id = headline(&item.id, 100);
                return Err(failed(format!("it has two items with the id `{id}`")));
            }
            None if item.id.trim().is_empty() => return Err(failed("it has an item with no id")),
            None if self.stories.len() == STORY_LIMIT => {
                return Err(failed(format!("it has more than {STORY_LIMIT} items")));
            }
            None => {
                self.positions.insert(item.id.clone(), self.stories.len());
                self.stories.push(item);
            }
        }
        Ok(())
    }
}

fn failed(message: impl Into<String>) -> SourceError {
    SourceError::Failed(message.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A source whose pages are given by a function of their number. An item is `ID:TITLE`.
    struct Pages(fn(usize) -> (String, Option<usize>));

    impl WorkSource for Pages {
        fn list(&self, cursor: Option<&str>) -> Result<Page, SourceError> {
            let (items, next) = self.0(cursor.map_or(0, |it| it.parse().unwrap()));
            let item = |(id, title): (&str, &str)| Story {
                id: id.into(),
                title: title.to_owned(),
                ..Story::default()
            };
            let items = items.split(' ').filter_map(|it| it.split_once(':'));
            Ok(Page {
                items: items.map(item).collect(),
                next: next.map(|number| number.to_string()),
            })
        }
        fn describe(&self, _: &str) -> Result<Value, SourceError> {
            unreachable!()
        }
        fn claim(&self, _: &str, _: &str) -> Result<bool, SourceError> {
            unreachable!()
        }
        fn update(&self, _: &str, _: StoryUpdate) -> Result<(), SourceError> {
            unreachable!()
        }
    }

    #[test]
    fn every_listing_comes_to_an_end() {
        let endless = "its list of items never comes to an end";
        let shifted = |n: usize| (["a: b:", "", "b: c:"][n].into(), (n < 2).then_some(n + 1));
        for (pages, expected) in [
            (Pages(shifted), "a b c"),
            (Pages(|_| (String::new(), None)), ""),
            (Pages(|n| (format!("{n}:"), Some((n + 1) % 3))), endless),
            (Pages(|n| ("a:".into(), Some(n + 1))), endless),
            (
                Pages(|n| (format!("{n}:"), Some(n + 1))),
                "it lists more than 10000 pages",
            ),
            (
                Pages(|_| ("a:one a:two".into(), None)),
                "it has two items with the id `a`",
            ),
            (Pages(|_| (":x".into(), None)), "it has an item with no id"),
        ] {
            let found = match pages.list_all() {
                Ok(all) => Vec::from_iter(all.stories.iter().map(|it| &*it.id)).join(" "),
                Err(error) => error.to_string(),
            };
            assert_eq!(found, expected);
        }
    }
}
