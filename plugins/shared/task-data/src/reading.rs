//! What a tracker makes of a file, before any of it is handed to the host.

use ralph_plugin_sdk::tracker_host::Placement;
use ralph_plugin_sdk::{Backlog, Story};

use crate::Node;
use crate::node::NESTING_LIMIT;

/// The most warnings that are shown for one file.
const WARNINGS_SHOWN: usize = 10;

/// An error or a warning, with the byte of the file that it is about, if there is one.
#[derive(Debug)]
pub struct Remark {
    offset: Option<usize>,
    text: String,
}

impl Remark {
    /// Makes a remark on what starts at a byte.
    pub fn new(offset: usize, text: impl Into<String>) -> Self {
        Self {
            offset: Some(offset),
            text: text.into(),
        }
    }

    /// Makes a remark on a value.
    pub fn at(node: &Node, text: impl Into<String>) -> Self {
        Self::new(node.span.start, text)
    }

    pub(crate) fn too_deep(offset: usize) -> Self {
        let text = format!("it is nested deeper than the limit of {NESTING_LIMIT} levels");
        Self::new(offset, text)
    }

    /// Returns the text, after `line:column: ` if the remark has a place.
    pub fn locate(&self, source: &str) -> String {
        let Some(offset) = self.offset else {
            return self.text.clone();
        };
        let before = &source[..source.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|it| *it != '\n').count() + 1;
        format!("{line}:{column}: {}", self.text)
    }

    /// Returns the text, after the name of the file and the place in it.
    pub fn locate_in(&self, file: &str, source: &str) -> String {
        let space = if self.offset.is_some() { "" } else { " " };
        format!("{file}:{space}{}", self.locate(source))
    }
}

impl From<String> for Remark {
    fn from(text: String) -> Self {
        Self { offset: None, text }
    }
}

impl From<&str> for Remark {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// A backlog, with what a tracker tells the host besides.
#[derive(Debug)]
pub struct Reading {
    pub backlog: Backlog,
    /// One placement for each story, in the same order.
    pub placements: Vec<Placement>,
    pub warnings: Vec<Remark>,
}

impl Reading {
    /// Starts a backlog that has no stories yet.
    pub fn new(title: &str) -> Self {
        Self {
            backlog: Backlog {
                title: title.to_owned(),
                branch: None,
                quality_gates: Vec::new(),
                stories: Vec::new(),
            },
            placements: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds a story that has no stage.
    pub fn push(&mut self, story: Story, skipped: Option<String>) {
        self.placements.push(Placement {
            id: story.id.clone(),
            stage: None,
            skipped,
        });
        self.backlog.stories.push(story);
    }

    /// Hands the placements and the first warnings to the host's functions, and returns the rest.
    pub fn report(mut self, source: &str, arrange: fn(&[Placement]), warn: fn(&str)) -> Backlog {
        self.placements
            .retain(|it| it.stage.is_some() || it.skipped.is_some());
        if !self.placements.is_empty() {
            arrange(&self.placements);
        }
        for warning in self.warnings.iter().take(WARNINGS_SHOWN) {
            warn(&warning.locate(source));
        }
        if self.warnings.len() > WARNINGS_SHOWN {
            let more = self.warnings.len() - WARNINGS_SHOWN;
            warn(&format!("further warnings are not shown: {more}"));
        }
        self.backlog
    }
}
