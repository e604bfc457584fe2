//! Messages from people to a run: a file each, in the run's directory, where no agent can write.

use std::path::PathBuf;

use fs_err as fs;
use jiff::Timestamp;
use ralph_journal::RunDir;
use ralph_model::ports::Inbox;
use ralph_model::{Diagnostic, Message};

use crate::machine::save_json;

pub(crate) struct FileInbox(PathBuf);

impl FileInbox {
    pub(crate) fn of(run: &RunDir) -> Self {
        Self(run.path.join("inbox"))
    }

    pub(crate) fn send(&self, message: &Message) -> Result<(), Diagnostic> {
        save_json(
            &self.0.join(format!(
                "{}-{}.json",
                Timestamp::now().as_nanosecond(),
                std::process::id()
            )),
            message,
        )
    }
}

impl Inbox for FileInbox {
    fn messages(&self) -> Vec<(String, Message)> {
        let read = |entry: fs::DirEntry| {
            let id = entry
                .file_name()
                .to_str()?
                .strip_suffix(".json")?
                .to_owned();
            Some((
                id,
                serde_json::from_slice(&fs::read(entry.path()).ok()?).ok()?,
            ))
        };
        let mut messages: Vec<_> = fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(read)
            .collect();
        messages.sort_by(|(a, _), (b, _)| a.cmp(b));
        messages
    }
}
