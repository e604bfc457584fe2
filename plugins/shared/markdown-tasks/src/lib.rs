//! What the trackers of Markdown task files have in common.
//!
//! A tracker implements [`Format`], and exports [`Markdown`] of it. Start reading at
//! [`Document::parse`]. The files are scanned line by line, and not by a CommonMark parser, since
//! much of what people mean as a task, such as `-[ ] X`, is plain text to one.

mod checkbox;
mod cover;
mod dependencies;
mod describe;
mod document;
mod gates;
mod line;
mod outline;
mod task;
#[cfg(feature = "testing")]
pub mod testing;
mod tracker;
mod update;

pub use checkbox::Checkbox;
pub use document::Document;
pub use line::{Kind, Line};
pub use outline::{first_word, number, unread_boxes};
pub use task::Task;
pub use tracker::Markdown;

/// One tool's way of writing tasks in Markdown.
pub trait Format {
    /// The tool's conventions.
    const RULES: Rules;

    /// Whether a file clearly has this format.
    fn recognises(path: &str, lines: &[Line]) -> bool;

    /// Fills in the document's tasks. By default they are the items of its lists.
    fn find_tasks(document: &mut Document) -> Result<(), String> {
        document.read_lists()
    }
}

/// The conventions in which formats differ.
#[derive(Clone, Copy)]
pub struct Rules {
    /// Splits a task's text into its id and its title, if it has an id.
    pub split_id: fn(&str) -> Option<(&str, &str)>,
    /// Whether tasks are built in the file's order, and an item with an id is a sub-task of the
    /// one that it is nested in.
    pub is_plan: bool,
    /// The marker of a task that may be built beside its neighbours.
    pub parallel: Option<&'static str>,
    /// The mark that is written for a finished task.
    pub done: &'static str,
    /// The mark of a task in progress.
    pub started: Option<&'static str>,
    /// A mark, other than a space, of a task that has not been started.
    pub queued: Option<&'static str>,
    /// Whether a checkbox counts even in a code block or a comment.
    pub counts_code: bool,
    /// The headings under which gates stand, in lower case.
    pub gate_headings: &'static [&'static str],
}

impl Rules {
    /// The rules of a numbered plan, from which each format states how it differs.
    pub const PLAN: Self = Self {
        split_id: number,
        is_plan: true,
        parallel: None,
        done: "x",
        started: None,
        queued: None,
        counts_code: false,
        gate_headings: &["quality gates", "quality gate"],
    };
}
