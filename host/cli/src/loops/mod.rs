//! A loop's directory under `loops/`, in the layout that ralph-py reads too.

pub(crate) mod crontab;
mod locks;
pub(crate) mod runner;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use fs_err as fs;
use jiff::Timestamp;
use ralph_config::{Flags, LoopFlags, Mode, read_text};
use ralph_model::Diagnostic;
use ralph_model::text::list;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::machine::{home, save_json};

const EXTRAS_FORMAT: u32 = 1;
/// In characters, so that an id fits in a file's name and a crontab's line.
const SLUG_LIMIT: usize = 48;

#[derive(Debug, Clone)]
pub(crate) struct Loop {
    pub id: String,
    pub directory: PathBuf,
}

/// `state.json`. To ralph-py any other key is damage, so new ones go in [`Extras`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LoopState {
    pub id: String,
    pub name: String,
    pub status: LoopStatus,
    pub provider: String,
    pub model: String,
    pub workdir: PathBuf,
    pub iteration: u32,
    pub max_iterations: u32,
    pub delay_seconds: u64,
    pub cron_expression: Option<String>,
    pub created_at: String,
    pub last_run_at: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LoopStatus {
    Running,
    Completed,
    Stopped,
    Failed,
}

impl std::fmt::Display for LoopStatus {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

/// `ralph.json`. A loop that ralph-py made has none.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Extras {
    pub format: u32,
    /// The run that has its journal.
    pub run: Option<String>,
    pub flags: Flags,
    pub commit: bool,
    /// Variables that a tick needs and cron lacks.
    pub env: BTreeMap<String, String>,
}

impl Default for Extras {
    fn default() -> Self {
        Self {
            format: EXTRAS_FORMAT,
            run: None,
            flags: Flags::default(),
            commit: false,
            env: BTreeMap::new(),
        }
    }
}

pub(crate) fn timestamp(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string()
}

impl Loop {
    pub(crate) fn all() -> Result<Vec<Self>, Diagnostic> {
        let entries = fs::read_dir(home()?.join("loops"))
            .into_iter()
            .flatten()
            .flatten();
        let directories = entries.filter(|entry| entry.path().is_dir());
        Ok(directories
            .filter_map(|it| {
                Some(Self {
                    id: it.file_name().into_string().ok()?,
                    directory: it.path(),
                })
            })
            .collect())
    }

    /// By its id, or by a beginning that only one id has.
    pub(crate) fn find(id: &str) -> Result<Self, Diagnostic> {
        let mut found = Self::all()?;
        let is_exact = found.iter().any(|it| it.id == id);
        found.retain(|it| {
            if is_exact {
                it.id == id
            } else {
                !id.is_empty() && it.id.starts_with(id)
            }
        });
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => Err(Diagnostic::new(
                format!("there is no loop or run `{id}`"),
                "`ralph list` shows those that there are.",
            )),
            _ => Err(Diagnostic::new(
                format!("`{id}` could be {}", list(found.iter().map(|it| &it.id))),
                "Give the whole id.",
            )),
        }
    }

    /// Makes the directory, with all but its state.
    pub(crate) fn create(name: &str, task: &str) -> Result<Self, Diagnostic> {
        let loops = home()?.join("loops");
        fs::create_dir_all(&loops)?;
        loop {
            let id = format!(
                "{}-{:04x}",
                slug(name, 3).unwrap_or_else(|| "loop".to_owned()),
                fastrand::u16(..)
            );
            let directory = loops.join(&id);
            match std::fs::DirBuilder::new().mode(0o700).create(&directory) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made?,
            }
            fs::create_dir(directory.join("logs"))?;
            fs::write(directory.join("prompt.md"), task)?;
            fs::write(directory.join("memory.md"), "")?;
            return Ok(Self { id, directory });
        }
    }

    pub(crate) fn state(&self) -> Result<LoopState, Diagnostic> {
        self.read("state.json")?
            .ok_or_else(|| self.damaged("state.json", "it is missing"))
    }

    pub(crate) fn save_state(&self, state: &LoopState) -> Result<(), Diagnostic> {
        save_json(&self.directory.join("state.json"), state)
    }

    /// A runner and `ralph stop` may both be at it.
    pub(crate) fn update(&self, change: impl FnOnce(&mut LoopState)) -> Result<(), Diagnostic> {
        let directory = std::fs::File::open(&self.directory)?;
        directory.lock()?;
        let mut state = self.state()?;
        change(&mut state);
        self.save_state(&state)
    }

    pub(crate) fn extras(&self) -> Result<Extras, Diagnostic> {
        let format = self
            .read::<serde_json::Value>("ralph.json")?
            .and_then(|it| it["format"].as_u64());
        if format.is_some_and(|it| it > EXTRAS_FORMAT.into()) {
            return Err(Diagnostic::new(
                format!("loop `{}` was made by a newer ralph", self.id),
                "Upgrade ralph.",
            ));
        }
        Ok(self.read("ralph.json")?.unwrap_or_default())
    }

    pub(crate) fn save_extras(&self, extras: &Extras) -> Result<(), Diagnostic> {
        save_json(&self.directory.join("ralph.json"), extras)
    }

    /// The flags for a run that began after `done_before` iterations. Where the two files
    /// disagree, somebody has edited `state.json`, and that counts.
    pub(crate) fn flags(&self, done_before: u32) -> Result<Flags, Diagnostic> {
        let (state, Extras { flags, commit, .. }) = (self.state()?, self.extras()?);
        let is_saved_chain = flags
            .agents
            .first()
            .is_some_and(|it| it.split('/').next() == Some(&state.provider));
        let task = read_text(&self.directory.join("prompt.md"))?
            .ok_or_else(|| self.damaged("prompt.md", "it is missing"))?;
        Ok(Flags {
            mode: Mode::Loop(LoopFlags {
                id: self.id.clone(),
                memory: self.directory.join("memory.md"),
                done_before,
                max_iterations: state.max_iterations,
                delay_seconds: state.delay_seconds,
                commit,
            }),
            task: Some(task),
            agents: if is_saved_chain {
                flags.agents.clone()
            } else {
                vec![state.provider]
            },
            model: Some(state.model).filter(|model| !model.is_empty()),
            ..flags
        })
    }

    pub(crate) fn log(&self, iteration: u32) -> PathBuf {
        self.directory.join(format!("logs/{iteration:03}.log"))
    }

    pub(crate) fn latest_log(&self) -> Option<u32> {
        let names = fs::read_dir(self.directory.join("logs"))
            .into_iter()
            .flatten()
            .flatten();
        names
            .filter_map(|it| it.file_name().to_str()?.strip_suffix(".log")?.parse().ok())
            .max()
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Diagnostic> {
        let parse = |text: String| {
            serde_json::from_str(&text).map_err(|error| self.damaged(name, &error.to_string()))
        };
        read_text(&self.directory.join(name))?
            .map(parse)
            .transpose()
    }

    fn damaged(&self, name: &str, fault: &str) -> Diagnostic {
        let message = format!(
            "`{}` cannot be read: {fault}",
            self.directory.join(name).display()
        );
        Diagnostic::new(
            message,
            format!("Correct the file, or use `ralph remove {}`.", self.id),
        )
    }
}

/// The first few words of `text`, fit for a file's name.
pub(crate) fn slug(text: &str, words: usize) -> Option<String> {
    let joined = text
        .split_whitespace()
        .take(words)
        .collect::<Vec<_>>()
        .join("-")
        .to_lowercase();
    let kept = joined
        .chars()
        .filter(|it| it.is_alphanumeric() || *it == '-');
    // One that began with a hyphen would be taken for an option.
    let slug: String = kept.skip_while(|it| *it == '-').take(SLUG_LIMIT).collect();
    Some(slug.trim_end_matches('-').to_owned()).filter(|slug| !slug.is_empty())
}
