//! Runs on disk: a directory each, with an append-only journal.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use fs_err as fs;
use jiff::Timestamp;
use ralph_model::ports::Journal;
use ralph_model::{Diagnostic, RUN_FORMAT, Record, Step, Stored, digest};
use serde::de::DeserializeOwned;

/// A copy of the last `run-moved` record, so that finding a project's runs reads no whole journal.
const LAST_MOVE: &str = "moved.json";

/// The directory that holds all runs.
pub struct Runs(PathBuf);

impl Runs {
    pub fn new(home: &Path) -> Self {
        Self(home.join("runs"))
    }

    /// Makes the directory of a new run. Ids sort by time.
    pub fn create(&self) -> io::Result<RunDir> {
        fs::create_dir_all(&self.0)?;
        loop {
            let now = Timestamp::now();
            let id = format!(
                "{}-{:04}",
                now.strftime("%Y%m%d-%H%M%S"),
                now.subsec_microsecond() / 100
            );
            // It will hold the user's files and all that the agents print.
            match std::fs::DirBuilder::new()
                .mode(0o700)
                .create(self.0.join(&id))
            {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    return made.map(|()| RunDir {
                        path: self.0.join(&id),
                        id,
                    });
                }
            }
        }
    }

    pub fn find(&self, id: &str) -> Option<RunDir> {
        self.newest_first().find(|run| run.id == id)
    }

    /// The runs whose project and work tree satisfy `is_wanted`, newest first.
    pub fn matching<F: Fn(&Path, &Path) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = RunDir> + use<F> {
        self.newest_first().filter(move |run| {
            run.places()
                .is_some_and(|[project, repository]| is_wanted(&project, &repository))
        })
    }

    pub fn newest_first(&self) -> impl Iterator<Item = RunDir> + use<> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .collect();
        ids.sort();
        let directory = self.0.clone();
        ids.into_iter().rev().map(move |id| RunDir {
            path: directory.join(&id),
            id,
        })
    }
}

#[derive(Debug, Clone)]
pub struct RunDir {
    pub id: String,
    pub path: PathBuf,
}

impl RunDir {
    pub fn journal_path(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }

    /// The directory of an attempt's logs.
    pub fn attempt(&self, number: u32) -> PathBuf {
        self.path.join(format!("attempts/{number}"))
    }

    /// What its agent did, a line of JSON for each thing.
    pub fn transcript(&self, attempt: u32) -> PathBuf {
        self.attempt(attempt).join("transcript.jsonl")
    }

    /// Its project and its work tree. `None` until it has begun.
    pub fn places(&self) -> Option<[PathBuf; 2]> {
        let moved = || serde_json::from_slice(&fs::read(self.path.join(LAST_MOVE)).ok()?).ok();
        let record = moved().or_else(|| self.first_line())?;
        Some([
            record["project"].as_str()?.into(),
            record["repository"].as_str().unwrap_or_default().into(),
        ])
    }

    /// Has `places` follow a `run-moved` record.
    pub fn note_move(&self, record: &Record) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        file.write_all(&serde_json::to_vec(record)?)?;
        Ok(file.persist(self.path.join(LAST_MOVE)).map(drop)?)
    }

    /// Untyped, since it may be in a format that this version does not know.
    fn first_line(&self) -> Option<serde_json::Value> {
        let line = BufReader::new(fs::File::open(self.journal_path()).ok()?)
            .lines()
            .next()?;
        serde_json::from_str(&line.ok()?).ok()
    }

    /// Hands over each record, and gives the length of the journal's whole lines. A last line
    /// without its end was cut off by a crash, and counts as never written.
    pub fn read(&self, mut each: impl FnMut(Record)) -> Result<u64, Diagnostic> {
        let mut reader = BufReader::new(fs::File::open(self.journal_path())?);
        let (mut line, mut length) = (Vec::new(), 0);
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line)? == 0 || !line.ends_with(b"\n") {
                break;
            }
            let record = serde_json::from_slice::<Record>(&line);
            // A newer format can begin at any resumption, and its record may not be readable.
            let format = match &record {
                Ok(Record {
                    step: Step::RunStarted { format, .. } | Step::RunResumed { format, .. },
                    ..
                }) => Some(u64::from(*format)),
                Ok(_) => None,
                Err(_) => serde_json::from_slice::<serde_json::Value>(&line)
                    .ok()
                    .and_then(|record| record["format"].as_u64()),
            };
            if let Some(format) = format.filter(|format| *format > RUN_FORMAT.into()) {
                let message = format!(
                    "run {} is stored in format {format}, which is newer than this ralph",
                    self.id
                );
                return Err(Diagnostic::new(message, "Upgrade ralph."));
            }
            each(record.map_err(|error| {
                let path = self.journal_path();
                Diagnostic::new(
                    format!("`{}` is damaged at line {number}: {error}", path.display()),
                    "Move that run's folder away, and start a new run. Your commits are not affected.",
                )
            })?);
            length += line.len() as u64;
        }
        Ok(length)
    }

    pub fn load<T: DeserializeOwned>(&self, stored: &Stored) -> io::Result<T> {
        stored.load(|digest| self.blob(digest))
    }

    pub fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path.join("blobs").join(digest))
    }

    /// Opens the journal for appending after its first `length` bytes.
    pub fn open_journal(&self, length: u64) -> io::Result<FileJournal> {
        let file = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.journal_path())?;
        file.set_len(length)?;
        Ok(FileJournal {
            file: Mutex::new((file, length)),
            blobs: self.path.join("blobs"),
        })
    }
}

pub struct FileJournal {
    /// With the length of its whole lines.
    file: Mutex<(fs::File, u64)>,
    blobs: PathBuf,
}

impl Journal for FileJournal {
    fn append(&self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let (file, length) = &mut *self.file.lock().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = file.write_all(&line) {
            // A full disk may have taken part of it, and no line may follow a partial one.
            file.set_len(*length)?;
            return Err(error);
        }
        *length += line.len() as u64;
        #[cfg(debug_assertions)]
        crash_if_asked(record.seq);
        if record.step.must_be_synced() {
            file.sync_data()
        } else {
            Ok(())
        }
    }

    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        let name = digest(bytes);
        if !self.blobs.join(&name).exists() {
            fs::create_dir_all(&self.blobs)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.blobs)?;
            file.write_all(bytes)?;
            file.as_file().sync_data()?;
            file.persist(self.blobs.join(&name))?;
        }
        Ok(name)
    }

    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        fs::read(self.blobs.join(digest))
    }
}

/// Lets tests end a debug build, as abruptly as a kill, after any one record.
#[cfg(debug_assertions)]
fn crash_if_asked(seq: u64) {
    if std::env::var("RALPH_TEST_CRASH_AT").is_ok_and(|at| at.parse() == Ok(seq)) {
        std::process::exit(137);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_run_that_a_newer_ralph_has_resumed_is_refused() {
        let home = tempfile::tempdir().unwrap();
        let run = Runs::new(home.path()).create().unwrap();
        let at = "2026-01-01T00:00:00Z";
        let setup = json!({"ralph_version": "9", "workflow": {"blob": "w"}, "flags": {"blob": "f"}, "plugins": []});
        for setup in [setup, json!("of another shape")] {
            let first = json!({"seq": 1, "at": at, "type": "finishing"});
            let resumed = json!({
                "seq": 2, "at": at, "type": "run-resumed", "format": RUN_FORMAT + 1,
                "setup": setup, "reloaded": false, "renews_budget": false,
            });
            fs::write(run.journal_path(), format!("{first}\n{resumed}\n")).unwrap();
            assert_eq!(run.read(drop).unwrap_err().hint.unwrap(), "Upgrade ralph.");
        }
    }

    #[test]
    fn a_short_and_deeply_nested_value_leaves_the_journal_readable() {
        let home = tempfile::tempdir().unwrap();
        let run = Runs::new(home.path()).create().unwrap();
        let journal = run.open_journal(0).unwrap();
        let value = (0..127).fold(json!(1), |inner, _| json!([inner]));
        let content = Stored::new(&journal, &value).unwrap();
        assert_eq!(run.load::<Value>(&content).unwrap(), value);

        let step = Step::ArtifactAccepted {
            kind: "plan".to_owned(),
            content,
        };
        let record = Record {
            seq: 1,
            at: Timestamp::MIN,
            worker: None,
            step,
            snapshot: None,
        };
        journal.append(&record).unwrap();
        run.read(|found| assert_eq!(found, record)).unwrap();
    }
}
