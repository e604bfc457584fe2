//! A backlog file, as its tracker reads and changes it.

use std::path::Path;
use std::sync::Arc;

use ralph_model::ports::{BacklogReading, Plugins};
use ralph_model::text::{FileEncoding, list};
use ralph_model::{Backlog, BacklogFileSpec, Bucket, Diagnostic, Halt, Status, Story, StoryUpdate};

/// A backlog's bytes, and the stories in them.
#[derive(Clone)]
pub(crate) struct BacklogFile {
    pub bytes: Vec<u8>,
    pub backlog: Arc<Backlog>,
}

impl BacklogFile {
    /// Returns the file's decoded text.
    pub(crate) fn text(&self) -> String {
        FileEncoding::of(&self.bytes).decode(&self.bytes)
    }

    /// Returns a story of an earlier reading as this file has it, if it still has it.
    pub(crate) fn find(&self, story: &Story) -> Option<&Story> {
        self.backlog.locator()(story)
    }

    /// Returns the status that a story of an earlier reading has in this file.
    pub(crate) fn status_of(&self, story: &Story) -> Option<Status> {
        self.find(story).map(|found| found.status)
    }
}

/// What a tracker makes of some bytes.
pub(crate) enum Parsed {
    Valid(BacklogFile),
    /// The bytes are no usable backlog, for this reason.
    Invalid(String),
}

/// The plugin that knows a backlog's format.
#[derive(Clone, Copy)]
pub(crate) struct Tracker<'a> {
    plugins: &'a dyn Plugins,
    spec: &'a BacklogFileSpec,
}

impl<'a> Tracker<'a> {
    pub(crate) fn new(plugins: &'a dyn Plugins, spec: &'a BacklogFileSpec) -> Self {
        Self { plugins, spec }
    }

    /// Parses a backlog's bytes, and checks that a run can work from them.
    pub(crate) fn parse(&self, bytes: Vec<u8>) -> Result<Parsed, Halt> {
        let text = FileEncoding::of(&bytes).decode(&bytes);
        let reading = self.plugins.read_backlog(self.spec, true, &text)?;
        Ok(match reading {
            BacklogReading::Backlog(backlog) => match backlog.defect() {
                Some(defect) => Parsed::Invalid(defect),
                None => Parsed::Valid(BacklogFile {
                    bytes,
                    backlog: Arc::new(backlog),
                }),
            },
            BacklogReading::OtherFormat => Parsed::Invalid("it is no longer a backlog".to_owned()),
            BacklogReading::Invalid(error) => Parsed::Invalid(error),
        })
    }

    /// Parses bytes that the tracker has read or written before, so that an error is the tracker's.
    pub(crate) fn parse_own(&self, bytes: Vec<u8>) -> Result<BacklogFile, Halt> {
        match self.parse(bytes)? {
            Parsed::Valid(file) => Ok(file),
            Parsed::Invalid(error) => {
                let error = format!("would have broken the backlog: {error}");
                Err(Halt::plugin(&self.spec.tracker, error))
            }
        }
    }

    /// Returns the file with a story's status changed. A file that lacks the story stays as it is.
    pub(crate) fn update(
        &self,
        file: BacklogFile,
        story: &Story,
        update: StoryUpdate,
    ) -> Result<BacklogFile, Halt> {
        let Some(found) = file.find(story) else {
            return Ok(file);
        };
        let text = self
            .plugins
            .update_story(self.spec, &file.text(), &found.id, update)?;
        self.parse_own(FileEncoding::of(&file.bytes).encode(&text))
    }
}

/// Puts a file's name before a tracker's error, which may begin with a line and a column.
pub fn locate_error(path: &Path, error: &str) -> String {
    if error.starts_with(|first: char| first.is_ascii_digit()) {
        format!("{}:{error}", path.display())
    } else {
        format!("`{}` cannot be used: {error}", path.display())
    }
}

/// Makes the error for a file in which its tracker has found a fault.
pub fn unreadable_backlog(file: &BacklogFileSpec, error: &str) -> Diagnostic {
    let hint = format!(
        "The tracker `{}` read it. Change that part, and `ralph status` shows how the file then \
         reads. If it has another format, name the tracker with `--tracker NAME`.",
        file.tracker
    );
    Diagnostic::new(locate_error(&file.path, error), hint)
}

/// Explains why a backlog that has no story to take is not finished. Returns `None` if it is.
pub fn unfinished_reason(backlog: &Backlog) -> Option<Diagnostic> {
    let mut parts = Vec::new();
    let mut describe = |buckets: &[Bucket], state: &str| {
        let stories = backlog.buckets().filter(|(_, it)| buckets.contains(it));
        let ids = list(stories.map(|(story, _)| &story.id));
        if !ids.is_empty() {
            parts.push(format!("{state}: {ids}"));
        }
    };
    describe(
        &[Bucket::Attention, Bucket::InDesign],
        "in need of a person",
    );
    describe(
        &[Bucket::Ready],
        "set aside in this run, which the backlog cannot show",
    );
    describe(&[Bucket::Active], "marked as in progress");
    let has_stages = backlog.unfinished().any(|story| story.stage.is_some());
    let waiting = if has_stages {
        "waiting for earlier stories"
    } else {
        "waiting for a dependency"
    };
    describe(&[Bucket::Waiting], waiting);
    let hint = if backlog.buckets().any(|(_, bucket)| bucket == Bucket::Ready) {
        "The receipt says why. The next `ralph build` tries them again."
    } else {
        "`ralph status` says why. To have a story tried again, set its status to open."
    };
    let message = format!("no story is ready; {}", parts.join("; "));
    (!parts.is_empty()).then(|| Diagnostic::new(message, hint))
}
