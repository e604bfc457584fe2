//! Runs each piece on this machine, as a child process `ralph piece`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Mutex;

use fs_err as fs;
use ralph_app::stop::end_process;
use ralph_config::Flags;
use ralph_fleet::{Outcome, Piece, PieceId};
use ralph_model::Diagnostic;
use ralph_process::{instances, sanitize};
use ralph_util::{dir, lock, pid_lock};
use ralph_workspace::Repository;

use crate::executor::{Executor, Job, JobState, Kept};
use crate::store;

/// The files in a job's directory.
const REPOSITORY: &str = "repository";
const PIECE: &str = "piece.json";
const FLAGS: &str = "flags.json";
const OUTCOME: &str = "outcome.json";
const LOG: &str = "log";
/// The lock that the child holds, and which names it.
const LOCK: &str = "lock";
/// How much of the log's end is searched for an error.
const LOG_TAIL: u64 = 8 << 10;
/// The status with which `ralph` says that no agent could start.
const BAD_INPUT: i32 = 2;

/// Runs pieces as children, which end with the service.
pub struct LocalExecutor {
    home: PathBuf,
    /// This program's path at the start, which still leads somewhere after an upgrade.
    program: PathBuf,
    flags: Flags,
    children: Mutex<BTreeMap<PieceId, Child>>,
}

impl LocalExecutor {
    /// Makes an executor whose pieces run with `flags`.
    pub fn new(home: &Path, flags: Flags) -> Result<Self, Diagnostic> {
        Ok(Self {
            home: home.to_owned(),
            program: std::env::current_exe()?,
            flags,
            children: Mutex::default(),
        })
    }

    fn directory(&self, job: &Job) -> PathBuf {
        store::path(&self.home, "jobs").join(job.piece.as_str())
    }
}

impl Executor for LocalExecutor {
    fn outlives_service(&self) -> bool {
        false
    }

    fn jobs(&self) -> Result<Vec<Job>, Diagnostic> {
        let read = |directory: PathBuf| {
            Some(Job {
                repository: fs::read_to_string(directory.join(REPOSITORY)).ok()?,
                piece: PieceId::try_from(directory.file_name()?.to_str()?.to_owned()).ok()?,
            })
        };
        let directories = dir::entries(&store::path(&self.home, "jobs"));
        Ok(directories.filter_map(read).collect())
    }

    fn start(&self, job: &Job, piece: &Piece, clone: &Repository) -> Result<(), Diagnostic> {
        let mut children = lock(&self.children);
        if children.contains_key(&job.piece) {
            return Ok(());
        }
        let directory = self.directory(job);
        let file = |name| directory.join(name);
        store::write(&file(PIECE), piece)?;
        store::write(&file(FLAGS), &self.flags)?;
        fs::write(file(REPOSITORY), &job.repository)?;
        let held = pid_lock::take(&file(LOCK))?.ok_or_else(|| {
            Diagnostic::without_hint(format!("another process is running `{}`", job.piece))
        })?;
        let args = [
            "piece".into(),
            file(PIECE),
            "--outcome".into(),
            file(OUTCOME),
            "--flags".into(),
            file(FLAGS),
            "--quiet".into(),
        ];
        let log = fs::File::create(file(LOG))?.into();
        let child = instances::Dependent {
            program: &self.program,
            directory: &clone.project,
            home: &self.home,
            lock: held,
            log,
        };
        let child = child.spawn(&args)?;
        let pid = child.id();
        children.insert(job.piece.clone(), child);
        // The piece has a lock of its own too, so it comes to no harm if this fails.
        let named = fs::write(file(LOCK), pid.to_string());
        tracing::debug!(piece = %job.piece, pid, ?named, "started a piece");
        Ok(())
    }

    fn poll(&self, job: &Job) -> Result<JobState, Diagnostic> {
        let status = match lock(&self.children).get_mut(&job.piece) {
            Some(child) => child.try_wait()?,
            None => return Ok(JobState::Failed("its process is gone".to_owned())),
        };
        let directory = self.directory(job);
        Ok(match status {
            None => JobState::Running,
            Some(_) if directory.join(OUTCOME).exists() => JobState::Finished,
            Some(status) if status.code() == Some(BAD_INPUT) => {
                let said = last_error(&directory.join(LOG)).unwrap_or_default();
                let message = format!("its run cannot start: {said}");
                JobState::Unstartable(Diagnostic::without_hint(message))
            }
            Some(status) => JobState::Failed(format!("its process has ended with {status}")),
        })
    }

    fn collect(&self, job: &Job, _: &Piece, _: &Repository) -> Result<Outcome, Diagnostic> {
        let bytes = fs::read(self.directory(job).join(OUTCOME))?;
        serde_json::from_slice(&bytes).map_err(|error| Diagnostic::from_error(&error))
    }

    fn remove(&self, job: &Job, _: Kept) -> Result<Option<f64>, Diagnostic> {
        let directory = self.directory(job);
        let child = lock(&self.children).remove(&job.piece);
        match child.map(RefCell::new) {
            Some(child) => {
                let pid = i32::try_from(child.borrow().id()).ok();
                end_process(|| pid.filter(|_| matches!(child.borrow_mut().try_wait(), Ok(None))));
                child.into_inner().wait()?;
            }
            // A service that was killed may have left one.
            None => {
                let own = i32::try_from(std::process::id()).ok();
                let holder = || pid_lock::holder(&directory.join(LOCK));
                end_process(|| holder().filter(|pid| Some(*pid) != own));
            }
        }
        store::remove_dir(&directory)?;
        Ok(ralph_fleet::cost_so_far(&self.home, &job.piece))
    }
}

/// Returns the last error in a log, with its hint.
fn last_error(log: &Path) -> std::io::Result<String> {
    let mut file = fs::File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(LOG_TAIL);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = format!("\n{}", sanitize(&String::from_utf8_lossy(&bytes)));
    let error = text.rsplit("\nerror: ").next().unwrap_or_default();
    Ok(error.trim().to_owned())
}
