//! An attempt in which no program starts and no request goes out, for testing an adapter.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::{Channel, Exit, Halt};
use ralph_process::Watcher;
use serde::Serialize;

use crate::bindings::attempt_host as wit;

/// What each program that the adapter starts is taken to have done.
#[derive(Clone)]
pub struct Recording {
    pub stdout: String,
    pub stderr: String,
    pub exit: Exit,
}

/// The last program that it has asked for.
#[derive(Default, Serialize)]
pub struct Started {
    command: Vec<String>,
    stdin: Option<String>,
    /// The adapter talks with it, so what it writes depends on the recording's answers.
    talks: bool,
    env: BTreeMap<String, String>,
    /// The scratch files by then.
    files: BTreeMap<String, String>,
}

impl Recording {
    pub(crate) fn play(&self, watcher: &mut dyn Watcher) -> Result<Exit, Halt> {
        watcher.output(Channel::Stdout, self.stdout.as_bytes())?;
        watcher
            .output(Channel::Stderr, self.stderr.as_bytes())
            .map(|()| self.exit)
    }
}

impl Started {
    /// Adds what the adapter has written to the program since.
    pub(crate) fn add_input(&mut self, text: &str) {
        self.talks = true;
        self.stdin.get_or_insert_default().push_str(text);
    }

    pub(crate) fn of(command: &wit::Command, scratch: &Path) -> Self {
        let (mut files, mut pending) = (BTreeMap::new(), vec![scratch.to_owned()]);
        while let Some(path) = pending.pop() {
            pending.extend(
                path.read_dir()
                    .into_iter()
                    .flatten()
                    .flatten()
                    .map(|it| it.path()),
            );
            let name = path
                .strip_prefix(scratch)
                .unwrap_or(&path)
                .display()
                .to_string();
            files.extend(fs_err::read_to_string(&path).ok().map(|it| (name, it)));
        }
        Self {
            command: [&command.program]
                .into_iter()
                .chain(&command.args)
                .cloned()
                .collect(),
            stdin: command.stdin.clone(),
            talks: false,
            env: command
                .env
                .iter()
                .chain(&command.merged_env)
                .cloned()
                .collect(),
            files,
        }
    }
}
