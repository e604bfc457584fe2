//! A backlog file, as its tracker reads and changes it.

use std::path::Path;

use ralph_model::ports::Plugins;
use ralph_model::text::{FileEncoding, list};
use ralph_model::{Backlog, BacklogSpec, Bucket, Diagnostic, Halt, Status, Story, StoryUpdate};

/// A backlog's bytes, and the stories in them.
#[derive(Clone)]
pub(crate) struct BacklogFile {
    pub bytes: Vec<u8>,
    pub backlog: Backlog,
}

impl BacklogFile {
    pub(crate) fn text(&self) -> String {
        FileEncoding::of(&self.bytes).decode(&self.bytes)
    }

    /// The story as this file has it, if it still has it.
    pub(crate) fn find(&self, story: &Story) -> Option<&Story> {
        self.backlog.locator()(story)
    }

    pub(crate) fn status_of(&self, story: &Story) -> Option<Status> {
        self.find(story).map(|found| found.status)
    }
}

/// What a tracker makes of some bytes.
pub(crate) enum Parsed {
    Valid(BacklogFile),
    /// Says what is wrong with them.
    Invalid(String),
}

/// The plugin that knows a backlog's format.
#[derive(Clone, Copy)]
pub(crate) struct Tracker<'a> {
    plugins: &'a dyn Plugins,
    spec: &'a BacklogSpec,
}

impl<'a> Tracker<'a> {
    pub(crate) fn new(plugins: &'a dyn Plugins, spec: &'a BacklogSpec) -> Self {
        Self { plugins, spec }
    }

    pub(crate) fn file_name(&self) -> String {
        self.spec
            .path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub(crate) fn parse(&self, bytes: Vec<u8>) -> Result<Parsed, Halt> {
        let text = FileEncoding::of(&bytes).decode(&bytes);
        Ok(
            match self
                .plugins
                .read_backlog(&self.spec.tracker, &self.file_name(), &text)?
            {
                Ok(Some(backlog)) => match backlog.defect() {
                    Some(defect) => Parsed::Invalid(defect),
                    None => Parsed::Valid(BacklogFile { bytes, backlog }),
                },
                Ok(None) => Parsed::Invalid("it is no longer a backlog".to_owned()),
                Err(fault) => Parsed::Invalid(fault),
            },
        )
    }

    /// Parses bytes that the tracker has read or written before, so that a fault is the tracker's.
    pub(crate) fn parse_own(&self, bytes: Vec<u8>) -> Result<BacklogFile, Halt> {
        match self.parse(bytes)? {
            Parsed::Valid(file) => Ok(file),
            Parsed::Invalid(fault) => {
                let fault = format!("would have broken the backlog: {fault}");
                Err(Halt::plugin(&self.spec.tracker, fault))
            }
        }
    }

    /// The file with a story's status changed. If it lacks the story, it stays as it is.
    pub(crate) fn update(
        &self,
        file: BacklogFile,
        story: &Story,
        update: StoryUpdate,
    ) -> Result<BacklogFile, Halt> {
        let Some(found) = file.find(story) else {
            return Ok(file);
        };
        let text =
            self.plugins
                .update_story(&self.spec.tracker, &file.text(), &found.id, update)?;
        self.parse_own(FileEncoding::of(&file.bytes).encode(&text))
    }
}

/// Puts a file's name before a tracker's error, which may begin with a line and a column.
pub fn locate_fault(path: &Path, fault: &str) -> String {
    match fault.starts_with(|it: char| it.is_ascii_digit()) {
        true => format!("{}:{fault}", path.display()),
        false => format!("`{}` cannot be used: {fault}", path.display()),
    }
}

/// For a backlog with no story to take: why it is not finished, if it is not.
pub fn unfinished_reason(backlog: &Backlog) -> Option<Diagnostic> {
    let mut parts = Vec::new();
    for (buckets, state) in [
        (
            &[Bucket::Attention, Bucket::InDesign][..],
            "in need of a person",
        ),
        (
            &[Bucket::Ready],
            "set aside in this run, which the file cannot show",
        ),
        (&[Bucket::Active], "marked as in progress"),
        (&[Bucket::Blocked], "waiting for a dependency"),
    ] {
        let ids = list(
            backlog
                .buckets()
                .filter(|(_, it)| buckets.contains(it))
                .map(|(story, _)| &story.id),
        );
        parts.extend((!ids.is_empty()).then(|| format!("{state}: {ids}")));
    }
    let hint = match backlog.buckets().any(|(_, bucket)| bucket == Bucket::Ready) {
        true => "The receipt says why. The next `ralph build` tries them again.",
        false => "`ralph status` says why. To have a story tried again, set its status to open.",
    };
    (!parts.is_empty())
        .then(|| Diagnostic::new(format!("no story is ready; {}", parts.join("; ")), hint))
}
