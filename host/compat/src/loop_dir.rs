//! A loop's directory under `loops/` in ralph's home, in the layout that ralph-py reads too.
//!
//! A loop is carried on either by a *runner*, one process that does all its iterations, or by
//! *ticks*, processes that cron starts for one iteration each. A runner holds `daemon.lock` for
//! its whole life, and whichever process does iterations holds `iteration.lock`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use fs_err as fs;
use jiff::Timestamp;
use ralph_config::{Flags, LoopFlags, Mode, read_text};
use ralph_model::Diagnostic;
use ralph_model::text::list;
use ralph_util::{dir, pid_lock};
use ralph_workspace::save_json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const STATE_FILE: &str = "state.json";
const EXTRAS_FILE: &str = "ralph.json";
const EXTRAS_FORMAT: u32 = 1;
const RUNNER_LOCK: &str = "daemon.lock";
const RUNNER_PID: &str = "daemon.pid";
const ITERATION_LOCK: &str = "iteration.lock";
/// The most characters in a slug, so that an id fits in a file's name and a crontab's line.
const SLUG_LIMIT: usize = 48;

/// A loop, by its directory. Making one of these reads nothing.
#[derive(Debug, Clone)]
pub struct LoopDir {
    /// The loop's id, which is the directory's name.
    pub id: String,
    /// The directory.
    pub path: PathBuf,
}

/// The content of `state.json`. ralph-py refuses any other key, so ours go in [`LoopExtras`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LoopState {
    /// The loop's id.
    pub id: String,
    /// The name that lists show.
    pub name: String,
    /// Whether the loop goes on.
    pub status: LoopStatus,
    /// The name of the first agent in its chain.
    pub provider: String,
    /// The first agent's model, or empty for its default.
    pub model: String,
    /// The project that it works on.
    pub workdir: PathBuf,
    /// How many iterations have ended.
    pub iteration: u32,
    /// The cap on iterations.
    pub max_iterations: u32,
    /// A runner's pause between iterations.
    pub delay_seconds: u64,
    /// The schedule of its ticks, if cron runs it.
    pub cron_expression: Option<String>,
    /// When it was made, as [`timestamp`] writes it.
    pub created_at: String,
    /// When its last iteration ended.
    pub last_run_at: Option<String>,
}

/// Whether a loop goes on, and if not, why.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LoopStatus {
    /// It has a runner, or is on its schedule.
    Running,
    /// Its task is done.
    Completed,
    /// A person or a cap has stopped it.
    Stopped,
    /// It could not go on.
    Failed,
}

impl fmt::Display for LoopStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// The content of `ralph.json`: what only `ralph` knows of a loop. One that ralph-py made has none.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct LoopExtras {
    /// The version of this file.
    pub format: u32,
    /// The id of the run that holds the loop's journal.
    pub run: Option<String>,
    /// The flags that the loop was made with.
    pub flags: Flags,
    /// Whether each iteration is committed.
    pub commit: bool,
    /// Environment variables that a tick needs and cron lacks.
    pub env: BTreeMap<String, String>,
}

impl Default for LoopExtras {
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

/// Why a loop cannot be found, read or taken over.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum LoopError {
    /// No loop's id begins with this.
    #[error("there is no loop or run `{0}`")]
    #[diagnostic(help("`ralph list` shows those that there are."))]
    Unknown(String),
    /// The ids of several loops begin with this.
    #[error("`{0}` could be {ids}", ids = list(.1))]
    #[diagnostic(help("Give the whole id."))]
    Ambiguous(String, Vec<String>),
    /// The loop with this id has a format that this version does not know.
    #[error("loop `{0}` was made by a newer ralph")]
    #[diagnostic(help("Upgrade ralph."))]
    TooNew(String),
    /// Another process is running the loop with this id.
    #[error("loop `{0}` is running")]
    #[diagnostic(help("`ralph stop {0}` stops it."))]
    Busy(String),
    /// One of a loop's files is missing or malformed.
    #[error("`{}` cannot be read", path.display())]
    #[diagnostic(help("Correct the file, or use `ralph remove {id}`."))]
    Damaged {
        /// The loop's id.
        id: String,
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

ralph_model::into_diagnostic!(LoopError);

impl LoopDir {
    /// Every loop under ralph's `home`.
    pub fn all(home: &Path) -> Vec<Self> {
        let at = |path: PathBuf| {
            let id = path.file_name()?.to_str()?.to_owned();
            path.is_dir().then_some(Self { id, path })
        };
        dir::entries(&home.join("loops")).filter_map(at).collect()
    }

    /// Finds a loop by its id, or by a prefix that only one id has.
    pub fn find(home: &Path, id: &str) -> Result<Self, LoopError> {
        let mut found = Self::all(home);
        if let Some(exact) = found.iter().find(|it| it.id == id) {
            return Ok(exact.clone());
        }
        found.retain(|it| !id.is_empty() && it.id.starts_with(id));
        match &found[..] {
            [only] => Ok(only.clone()),
            [] => Err(LoopError::Unknown(id.to_owned())),
            _ => {
                let ids = found.into_iter().map(|it| it.id).collect();
                Err(LoopError::Ambiguous(id.to_owned(), ids))
            }
        }
    }

    /// Makes a new loop's directory, with all its files but `state.json` and `ralph.json`.
    pub fn create(home: &Path, name: &str, task: &str) -> io::Result<Self> {
        let loops = home.join("loops");
        fs::create_dir_all(&loops)?;
        let slug = slug(name, 3).unwrap_or_else(|| "loop".to_owned());
        loop {
            let id = format!("{slug}-{:04x}", fastrand::u16(..));
            let path = loops.join(&id);
            match std::fs::DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                made => made?,
            }
            fs::create_dir(path.join("logs"))?;
            fs::write(path.join("prompt.md"), task)?;
            fs::write(path.join("memory.md"), "")?;
            return Ok(Self { id, path });
        }
    }

    /// Reads `state.json`.
    pub fn state(&self) -> Result<LoopState, Diagnostic> {
        let state = self.read_json(STATE_FILE)?;
        state.ok_or_else(|| self.damaged(STATE_FILE, "it is missing"))
    }

    /// Reads `state.json`, after marking the loop as stopped if its runner has died.
    pub fn current_state(&self) -> Result<LoopState, Diagnostic> {
        let is_orphaned = |state: &LoopState| {
            state.status == LoopStatus::Running
                && state.cron_expression.is_none()
                && self.has_had_runner()
                && self.runner().is_none()
        };
        if is_orphaned(&self.state()?) {
            self.update(|state| {
                if is_orphaned(state) {
                    state.status = LoopStatus::Stopped;
                }
            })?;
        }
        self.state()
    }

    /// Writes `state.json`.
    pub fn save_state(&self, state: &LoopState) -> io::Result<()> {
        save_json(&self.path.join(STATE_FILE), state)
    }

    /// Changes `state.json` under a lock, since a runner and `ralph stop` may both be changing it.
    pub fn update(&self, change: impl FnOnce(&mut LoopState)) -> Result<(), Diagnostic> {
        let directory = File::open(&self.path)?;
        directory.lock()?;
        let mut state = self.state()?;
        change(&mut state);
        Ok(self.save_state(&state)?)
    }

    /// Changes the status in `state.json`.
    pub fn set_status(&self, status: LoopStatus) -> Result<(), Diagnostic> {
        self.update(|state| state.status = status)
    }

    /// Reads `ralph.json`, or returns the defaults if there is none.
    pub fn extras(&self) -> Result<LoopExtras, Diagnostic> {
        let unchecked: Value = self.read_json(EXTRAS_FILE)?.unwrap_or_default();
        if unchecked["format"].as_u64() > Some(EXTRAS_FORMAT.into()) {
            return Err(LoopError::TooNew(self.id.clone()).into());
        }
        Ok(self.read_json(EXTRAS_FILE)?.unwrap_or_default())
    }

    /// Writes `ralph.json`.
    pub fn save_extras(&self, extras: &LoopExtras) -> io::Result<()> {
        save_json(&self.path.join(EXTRAS_FILE), extras)
    }

    /// The id of the run that holds the loop's journal, if it has one and its files can be read.
    pub fn run_id(&self) -> Option<String> {
        self.extras().ok()?.run
    }

    /// The flags of a run of this loop that began after `done_before` iterations.
    ///
    /// Where the two JSON files disagree, `state.json` counts, since somebody has edited it.
    pub fn flags(&self, done_before: u32) -> Result<Flags, Diagnostic> {
        let state = self.state()?;
        let LoopExtras {
            mut flags, commit, ..
        } = self.extras()?;
        if provider_of(&flags) != Some(&state.provider) {
            flags.agents = vec![state.provider];
        }
        let task = read_text(&self.path.join("prompt.md"))?;
        flags.task = Some(task.ok_or_else(|| self.damaged("prompt.md", "it is missing"))?);
        flags.model = Some(state.model).filter(|model| !model.is_empty());
        flags.mode = Mode::Loop(LoopFlags {
            id: self.id.clone(),
            memory: self.path.join("memory.md"),
            done_before,
            max_iterations: state.max_iterations,
            delay_seconds: state.delay_seconds,
            commit,
        });
        Ok(flags)
    }

    /// The path of an iteration's log.
    pub fn log(&self, iteration: u32) -> PathBuf {
        self.path.join(format!("logs/{iteration:03}.log"))
    }

    /// The number of the latest iteration that has a log.
    pub fn latest_log(&self) -> Option<u32> {
        let number = |log: PathBuf| {
            log.file_name()?
                .to_str()?
                .strip_suffix(".log")?
                .parse()
                .ok()
        };
        dir::entries(&self.path.join("logs"))
            .filter_map(number)
            .max()
    }

    /// Takes the lock for doing iterations. Returns `None` if another process holds it.
    pub fn lock_iteration(&self) -> io::Result<Option<File>> {
        pid_lock::take(&self.path.join(ITERATION_LOCK))
    }

    /// Makes this process the loop's runner, until the returned locks are dropped.
    pub fn lock_as_runner(&self) -> Result<[File; 2], Diagnostic> {
        let busy = || LoopError::Busy(self.id.clone());
        let runner = pid_lock::take(&self.path.join(RUNNER_LOCK))?.ok_or_else(busy)?;
        let iteration = self.lock_iteration()?.ok_or_else(busy)?;
        fs::write(self.path.join(RUNNER_PID), std::process::id().to_string())?;
        Ok([runner, iteration])
    }

    /// Whether a runner has ever taken the loop.
    pub fn has_had_runner(&self) -> bool {
        self.path.join(RUNNER_PID).exists()
    }

    /// The process id of the loop's runner, if that is alive.
    pub fn runner(&self) -> Option<i32> {
        let pid = pid_lock::pid_in(&self.path.join(RUNNER_PID))?;
        // ralph-py's runner holds no lock, and its id may since have gone to any other program.
        let is_ralph = || {
            let command = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&command).contains("ralph")
        };
        let is_alive = pid_lock::is_held(&self.path.join(RUNNER_LOCK)).unwrap_or_else(is_ralph);
        is_alive.then_some(pid)
    }

    /// The id of the process that is working on the loop: its runner, or else a tick.
    pub fn active_process(&self) -> Option<i32> {
        self.runner()
            .or_else(|| pid_lock::holder(&self.path.join(ITERATION_LOCK)))
    }

    fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Diagnostic> {
        let Some(text) = read_text(&self.path.join(name))? else {
            return Ok(None);
        };
        serde_json::from_str(&text)
            .map(Some)
            .map_err(|error| self.damaged(name, error))
    }

    fn damaged(
        &self,
        name: &str,
        cause: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Diagnostic {
        LoopError::Damaged {
            id: self.id.clone(),
            path: self.path.join(name),
            source: cause.into(),
        }
        .into()
    }
}

/// The first agent's name without its model, which `state.json` calls the provider.
pub fn provider_of(flags: &Flags) -> Option<&str> {
    flags.agents.first()?.split('/').next()
}

/// Writes a time as ralph-py does.
pub fn timestamp(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%S%.6f+00:00").to_string()
}

/// Turns the first few words of `text` into a part of a file's name, if they have any letters.
pub fn slug(text: &str, words: usize) -> Option<String> {
    let words: Vec<_> = text.split_whitespace().take(words).collect();
    let mut slug = words.join("-").to_lowercase();
    slug.retain(|it| it.is_alphanumeric() || it == '-');
    // An id that began with a hyphen would be taken for an option.
    let slug: String = slug
        .trim_start_matches('-')
        .chars()
        .take(SLUG_LIMIT)
        .collect();
    Some(slug.trim_end_matches('-').to_owned()).filter(|slug| !slug.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slug_is_fit_for_a_file_and_a_command_line() {
        assert_eq!(slug("Fix the  TESTS now", 3).unwrap(), "fix-the-tests");
        assert_eq!(slug("--force ../é!", 3).unwrap(), "force-é");
        assert_eq!(slug(&"a".repeat(300), 3).unwrap().len(), SLUG_LIMIT);
        assert_eq!(slug("?! --", 3), None);
    }

    #[test]
    fn a_loop_is_found_by_its_id_or_a_prefix_of_its_own() {
        let home = tempfile::tempdir().unwrap();
        for id in ["fix", "fix-a", "other-1", "other-2"] {
            fs::create_dir_all(home.path().join("loops").join(id)).unwrap();
        }
        let find = |id| LoopDir::find(home.path(), id).map(|it| it.id);
        assert_eq!(find("fix").unwrap(), "fix");
        assert_eq!(find("fix-").unwrap(), "fix-a");
        assert!(matches!(find("other"), Err(LoopError::Ambiguous(..))));
        assert!(matches!(find(""), Err(LoopError::Unknown(_))));
    }

    #[test]
    fn a_damaged_or_newer_loop_says_what_to_do() {
        let home = tempfile::tempdir().unwrap();
        let dir = LoopDir::create(home.path(), "name", "task").unwrap();
        let missing = dir.state().unwrap_err();
        assert!(
            missing
                .message
                .ends_with("state.json` cannot be read: it is missing")
        );
        assert!(
            missing
                .hint
                .unwrap()
                .contains(&format!("ralph remove {}", dir.id))
        );
        fs::write(dir.path.join(EXTRAS_FILE), r#"{"format": 2, "flags": 0}"#).unwrap();
        assert_eq!(dir.extras().unwrap_err().hint.unwrap(), "Upgrade ralph.");
    }

    #[test]
    fn a_second_runner_is_told_how_to_stop_the_first() {
        let home = tempfile::tempdir().unwrap();
        let dir = LoopDir::create(home.path(), "name", "task").unwrap();
        let _first = dir.lock_as_runner().unwrap();
        let hint = dir.lock_as_runner().unwrap_err().hint.unwrap();
        assert_eq!(hint, format!("`ralph stop {}` stops it.", dir.id));
    }
}
