//! `tracker-host` in `wit/backlog.wit`: what a tracker can learn about its file, and tell about it.
//!
//! These calls are not counted, since a tracker may make one for each story. What they leave with
//! the host is bounded instead.

use std::collections::HashMap;

use ralph_model::text::headline;
use ralph_model::{Backlog, BacklogFileSpec, STORY_LIMIT};

use crate::bindings::tracker_host::{self, Placement};
use crate::guest::{Guest, Subject};
use crate::limits::Violation;

/// The most warnings that are kept of one reading.
const MAX_WARNINGS: usize = 100;
/// The most bytes of a warning, or of the reason for skipping a story.
const TEXT_LIMIT: usize = 500;

/// One call into a tracker.
pub(crate) struct TrackerCall<'a> {
    pub file: &'a BacklogFileSpec,
    pub is_chosen: bool,
    /// Where `read` leaves its findings. The other functions have no such place.
    pub findings: Option<&'a mut Findings>,
}

impl<'a> TrackerCall<'a> {
    /// Makes a call of `describe` or `update`, which only a chosen tracker gets.
    pub(crate) fn after_read(file: &'a BacklogFileSpec) -> Self {
        Self {
            file,
            is_chosen: true,
            findings: None,
        }
    }
}

/// What a tracker has told of a file while it read it.
#[derive(Default)]
pub(crate) struct Findings {
    /// Each story's stage and the reason for skipping it, by the [`key`] of its id.
    placements: HashMap<String, (Option<u32>, Option<String>)>,
    resumes_in_progress: bool,
    warnings: Vec<String>,
}

impl Findings {
    /// Adds the findings to the backlog that the same call has returned.
    pub(crate) fn add_to(self, backlog: &mut Backlog) {
        backlog.resumes_in_progress = self.resumes_in_progress;
        backlog.remarks = self.warnings;
        if self.placements.is_empty() {
            return;
        }
        for story in &mut backlog.stories {
            if let Some((stage, skipped)) = self.placements.get(&key(&story.id)) {
                story.stage = *stage;
                story.skipped.clone_from(skipped);
            }
        }
    }
}

/// Returns a short text that stands for a story's id.
fn key(id: &str) -> String {
    if id.len() < 64 {
        id.to_owned()
    } else {
        ralph_model::digest(id)
    }
}

impl Guest {
    fn tracker_call(&mut self) -> Result<&mut TrackerCall<'static>, Violation> {
        match &mut self.subject {
            Subject::Tracker(call) => Ok(call),
            _ => Err(Violation::WrongSubject("a backlog's file")),
        }
    }

    fn findings(&mut self) -> Result<&mut Findings, Violation> {
        let findings = self.tracker_call()?.findings.as_deref_mut();
        findings.ok_or(Violation::OutsideRead)
    }
}

impl tracker_host::Host for Guest {
    fn path(&mut self) -> wasmtime::Result<String> {
        Ok(self.tracker_call()?.file.shown_path())
    }

    fn settings(&mut self) -> wasmtime::Result<String> {
        Ok(serde_json::to_string(&self.tracker_call()?.file.settings)?)
    }

    fn companion(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self.tracker_call()?.file.companions.get(&name).cloned())
    }

    fn is_chosen(&mut self) -> wasmtime::Result<bool> {
        Ok(self.tracker_call()?.is_chosen)
    }

    fn arrange(&mut self, placements: Vec<Placement>) -> wasmtime::Result<()> {
        let known = &mut self.findings()?.placements;
        // A backlog with more stories is refused.
        for placement in placements {
            if known.len() <= STORY_LIMIT {
                let skipped = placement.skipped.map(|why| headline(&why, TEXT_LIMIT));
                known.insert(key(&placement.id), (placement.stage, skipped));
            }
        }
        Ok(())
    }

    fn resume_in_progress(&mut self) -> wasmtime::Result<()> {
        self.findings()?.resumes_in_progress = true;
        Ok(())
    }

    fn warn(&mut self, text: String) -> wasmtime::Result<()> {
        let path = self.path()?;
        let warnings = &mut self.findings()?.warnings;
        if warnings.len() < MAX_WARNINGS {
            let has_place = text.starts_with(|first: char| first.is_ascii_digit());
            let gap = if has_place { "" } else { " " };
            warnings.push(format!("{path}:{gap}{}", headline(&text, TEXT_LIMIT)));
        }
        Ok(())
    }
}
