//! Carries messages from people to a run, as files in the run's directory, where no agent can
//! write.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use fs_err as fs;
use jiff::Timestamp;
use ralph_journal::RunDir;
use ralph_model::Message;
use ralph_model::ports::Inbox;
use ralph_util::dir;
use ralph_workspace::save_json;

/// The directory of a run's messages. Each file's name is its message's id, and sorts by time.
pub(crate) struct FileInbox(PathBuf);

impl FileInbox {
    pub(crate) fn of(run: &RunDir) -> Self {
        Self(run.path.join("inbox"))
    }

    pub(crate) fn send(&self, message: &Message) -> io::Result<()> {
        let time = Timestamp::now().as_nanosecond();
        let name = format!("{time}-{}.json", std::process::id());
        save_json(&self.0.join(name), message)
    }
}

impl Inbox for FileInbox {
    fn messages(&self) -> Vec<(String, Message)> {
        let read = |path: PathBuf| {
            let id = path.file_name()?.to_str()?.strip_suffix(".json")?;
            let message = serde_json::from_slice(&fs::read(&path).ok()?).ok()?;
            Some((id.to_owned(), message))
        };
        let by_id: BTreeMap<_, _> = dir::entries(&self.0).filter_map(read).collect();
        by_id.into_iter().collect()
    }
}
