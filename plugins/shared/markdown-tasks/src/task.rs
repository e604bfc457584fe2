//! One task of a file, and what its title says of it.

use crate::checkbox::Checkbox;
use crate::line::Line;

/// Words by which a title says that its task is not to be built.
const DROPPED: [&str; 7] = [
    "SKIP",
    "SKIPPED",
    "CANCELLED",
    "CANCELED",
    "WONTFIX",
    "OBSOLETE",
    "DEFERRED",
];
/// Words by which a title gives a status that an empty box does not.
const STATUSES: [&str; 4] = ["DONE", "COMPLETE", "COMPLETED", "BLOCKED"];

/// A task. Lines and other tasks are named by their indices in the document.
#[derive(Default)]
pub struct Task<'a> {
    /// The line on which it starts.
    pub line: usize,
    /// The id that the file gives it.
    pub own_id: Option<&'a str>,
    /// Its title.
    pub title: &'a str,
    /// Its own checkbox. A task that is a whole section has none.
    pub checkbox: Option<Checkbox<'a>>,
    /// The lines that belong to it, without those of its sub-tasks.
    pub body: Vec<usize>,
    /// The line of the heading that it stands under.
    pub heading: Option<usize>,
    /// The lowest goes first.
    pub priority: Option<f64>,
    /// Why a person has to look at it before it is built.
    pub doubt: Option<String>,
    /// Its id in the backlog, which is unique.
    pub(crate) id: String,
    /// The lines that follow it directly without being indented.
    pub(crate) tail: Vec<usize>,
    pub(crate) parent: Option<usize>,
    /// The sub-tasks that must be done for it to be. With any, it is a group and no story.
    pub(crate) required: Vec<usize>,
    /// The line of the ticked task, this one or a parent, whose tick stands for this task's open
    /// boxes.
    pub(crate) covered_by: Option<usize>,
    pub(crate) is_optional: bool,
    pub(crate) is_struck: bool,
    pub(crate) is_parallel: bool,
    pub(crate) depends_on: Vec<String>,
}

impl<'a> Task<'a> {
    /// Returns a task that is a section, with an empty body. `heading` is its first line.
    pub fn section(heading: &Line, id: &'a str, title: &'a str) -> Self {
        let mut task = Self {
            line: heading.number - 1,
            own_id: Some(id),
            title,
            is_struck: heading
                .text
                .trim_start_matches(['#', ' '])
                .starts_with("~~"),
            ..Self::default()
        };
        task.doubt = task.read_remarks(title).map(|it| heading.message(it));
        task
    }

    pub(crate) fn is_story(&self) -> bool {
        self.required.is_empty()
    }

    /// Notes a strike-through or a status in `text`, which is the title with or without its id.
    /// Returns the problem with one that is unclear.
    pub(crate) fn read_remarks(&mut self, text: &str) -> Option<String> {
        if remarks(text).any(|word| DROPPED.contains(&word)) {
            self.is_struck = true;
        } else if let Some((_, rest)) = text.strip_prefix("~~").and_then(|it| it.split_once("~~")) {
            let rest = rest.trim_start_matches(['*', ' ']);
            let first = rest.split(|it: char| !it.is_alphabetic()).next();
            let is_reworded = rest.starts_with(|it: char| it.is_alphanumeric() || it == '→')
                || rest.starts_with("->");
            if is_reworded && !first.is_some_and(|word| DROPPED.contains(&word)) {
                return Some("is partly struck out. Strike out all of it, or none".to_owned());
            }
            self.is_struck = true;
        }
        let word = remarks(text).find(|word| STATUSES.contains(word))?;
        Some(format!(
            "is open, but says {word}. Tick it, or remove that word"
        ))
    }
}

/// Returns the words that a title sets apart, as in `DONE: A`, `A (DONE)` and `A — DONE (why)`.
fn remarks(title: &str) -> impl Iterator<Item = &str> {
    let leading = title.split_once(':').map(|(label, _)| label);
    let separators = [" — ", " – ", " - ", " ("].into_iter();
    let trailing = separators.filter_map(|it| Some(title.rsplit_once(it)?.1));
    let trailing = trailing.filter_map(|rest| rest.split(['(', ':']).next());
    let phrases = leading.into_iter().chain(trailing);
    phrases.map(|phrase| phrase.trim_matches(|it: char| !it.is_alphanumeric()))
}
