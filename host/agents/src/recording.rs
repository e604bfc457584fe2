//! The input and the result of a dry run: an attempt that tests an adapter, and starts no program.
//! It serves `ralph plugin test`, and has nothing to do with `--dry-run`.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_model::{Channel, Exit, Halt};
use ralph_process::Watcher;
use ralph_runtime::ProgramRequest;
use serde::Serialize;

/// What each program that the adapter starts is taken to have done.
#[derive(Clone)]
pub struct Recording {
    /// All of its standard output.
    pub stdout: String,
    /// All of its standard error.
    pub stderr: String,
    /// How it ends.
    pub exit: Exit,
}

impl Recording {
    /// Gives `watcher` the output, as if the program had run.
    pub(crate) fn play(&self, watcher: &mut dyn Watcher) -> Result<Exit, Halt> {
        watcher.output(Channel::Stdout, self.stdout.as_bytes())?;
        watcher.output(Channel::Stderr, self.stderr.as_bytes())?;
        Ok(self.exit)
    }
}

/// A program that an adapter has asked for, in the form in which its author's tests see it.
#[derive(Default, Serialize)]
pub struct StartedProgram {
    command: Vec<String>,
    stdin: Option<String>,
    /// Whether the adapter talks with it, so that `stdin` depends on the recording's answers.
    talks: bool,
    env: BTreeMap<String, String>,
    /// The text of each scratch file that there was when it started.
    files: BTreeMap<String, String>,
}

impl StartedProgram {
    /// Describes a request, with the files that are now in the directory `scratch`.
    pub(crate) fn new(request: &ProgramRequest, scratch: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut pending = vec![scratch.to_owned()];
        while let Some(path) = pending.pop() {
            if let Ok(entries) = path.read_dir() {
                pending.extend(entries.flatten().map(|entry| entry.path()));
            } else if let Ok(text) = std::fs::read_to_string(&path) {
                let name = path.strip_prefix(scratch).unwrap_or(&path);
                files.insert(name.display().to_string(), text);
            }
        }
        let variables = request.env.iter().chain(&request.merged_env);
        Self {
            command: [std::slice::from_ref(&request.program), &request.args].concat(),
            stdin: request.stdin.clone(),
            talks: false,
            env: variables.cloned().collect(),
            files,
        }
    }

    /// Adds text that the adapter has written to the running program.
    pub(crate) fn add_input(&mut self, text: &str) {
        self.talks = true;
        self.stdin.get_or_insert_default().push_str(text);
    }
}
