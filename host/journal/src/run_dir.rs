//! One run's directory: where its files are, and how its journal is read.

use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use fs_err as fs;
use ralph_model::{RUN_FORMAT, Record, RunId, Step, Stored};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::file_journal::FileJournal;

/// A copy of the last `run-moved` record, so that finding a project's runs reads no whole journal.
const LAST_MOVE: &str = "moved.json";

/// The directory of one run. `docs/journal.md` lists what it holds.
#[derive(Debug, Clone)]
pub struct RunDir {
    /// The run's id, which is the directory's name.
    pub id: RunId,
    /// The directory's path.
    pub path: PathBuf,
}

/// Why a run's journal cannot be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum ReadError {
    /// The file is missing or unreadable.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// A later version of `ralph` has written to the journal.
    #[error("run {run} is stored in format {format}, which is newer than this ralph")]
    #[diagnostic(help("Upgrade ralph."))]
    NewerFormat {
        /// The run's id.
        run: RunId,
        /// The format that the journal declares.
        format: u64,
    },
    /// A whole line is not a record.
    #[error("`{}` is damaged at line {line}", path.display())]
    #[diagnostic(help(
        "Move that run's folder away, and start a new run. Your commits are not affected."
    ))]
    Damaged {
        /// The journal's path.
        path: PathBuf,
        /// The line's number, counted from 1.
        line: u64,
        /// What is wrong with the line.
        source: serde_json::Error,
    },
}

ralph_model::into_diagnostic!(ReadError);

impl RunDir {
    /// Returns the path of the journal's file.
    pub fn journal_path(&self) -> PathBuf {
        self.path.join("journal.jsonl")
    }

    /// Returns the directory of an attempt's logs.
    pub fn attempt(&self, number: u32) -> PathBuf {
        self.path.join(format!("attempts/{number}"))
    }

    /// Returns the path of an attempt's transcript: a line of JSON for each thing the agent did.
    pub fn transcript(&self, attempt: u32) -> PathBuf {
        self.attempt(attempt).join("transcript.jsonl")
    }

    /// Returns the run's project and the root of its work tree, or `None` until the run has begun.
    pub fn places(&self) -> Option<[PathBuf; 2]> {
        let last_move = fs::read_to_string(self.path.join(LAST_MOVE)).ok();
        // The record stays untyped, since it may be in a format that this version does not know.
        let parse = |line: Option<String>| serde_json::from_str::<Value>(&line?).ok();
        let record = parse(last_move).or_else(|| parse(self.first_line()))?;
        Some([
            record["project"].as_str()?.into(),
            record["repository"].as_str().unwrap_or_default().into(),
        ])
    }

    /// Saves a `run-moved` record beside the journal, so that [`Self::places`] follows the move.
    pub fn note_move(&self, record: &Record) -> io::Result<()> {
        ralph_util::atomic::write(&self.path.join(LAST_MOVE), &serde_json::to_vec(record)?)
    }

    fn first_line(&self) -> Option<String> {
        let file = fs::File::open(self.journal_path()).ok()?;
        BufReader::new(file).lines().next()?.ok()
    }

    /// Passes each record to `each`, and returns the length in bytes of the journal's whole lines.
    /// A last line without its end was cut off by a crash, and counts as never written.
    pub fn read(&self, mut each: impl FnMut(Record)) -> Result<u64, ReadError> {
        let mut reader = BufReader::new(fs::File::open(self.journal_path())?);
        let mut line = Vec::new();
        let mut length = 0;
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line)? == 0 || !line.ends_with(b"\n") {
                break;
            }
            each(self.parse(&line, number)?);
            length += line.len() as u64;
        }
        Ok(length)
    }

    fn parse(&self, line: &[u8], number: u64) -> Result<Record, ReadError> {
        let record = serde_json::from_slice::<Record>(line);
        // A newer format can begin at any resumption, and its record may not be readable.
        let format = match record.as_ref().map(|record| &record.step) {
            Ok(Step::RunStarted { format, .. } | Step::RunResumed { format, .. }) => {
                Some(u64::from(*format))
            }
            Ok(_) => None,
            Err(_) => serde_json::from_slice::<Value>(line).unwrap_or_default()["format"].as_u64(),
        };
        if let Some(format) = format.filter(|format| *format > RUN_FORMAT.into()) {
            let run = self.id.clone();
            return Err(ReadError::NewerFormat { run, format });
        }
        record.map_err(|source| ReadError::Damaged {
            path: self.journal_path(),
            line: number,
            source,
        })
    }

    /// Reads a value that one of the run's records holds or refers to.
    pub fn load<T: DeserializeOwned>(&self, stored: &Stored) -> io::Result<T> {
        stored.load(|digest| self.blob(digest))
    }

    /// Returns the bytes that the run has stored under a digest.
    pub fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path.join("blobs").join(digest))
    }

    /// Opens the journal for appending after its first `length` bytes, as [`Self::read`] counts
    /// them.
    pub fn open_journal(&self, length: u64) -> io::Result<FileJournal> {
        FileJournal::open(&self.journal_path(), length, self.path.join("blobs"))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use ralph_model::Diagnostic;
    use ralph_model::ports::Journal;
    use serde_json::json;

    use super::*;

    const FIRST: &str = "{\"seq\":1,\"at\":\"2026-01-01T00:00:00Z\",\"type\":\"finishing\"}\n";

    fn run_with(journal: &str) -> (tempfile::TempDir, RunDir) {
        let temp = tempfile::tempdir().unwrap();
        let run = RunDir {
            id: "run".into(),
            path: temp.path().to_owned(),
        };
        fs::write(run.journal_path(), journal).unwrap();
        (temp, run)
    }

    fn error_of(second_line: &str) -> Diagnostic {
        let (_temp, run) = run_with(&format!("{FIRST}{second_line}\n"));
        run.read(drop).unwrap_err().into()
    }

    #[test]
    fn a_run_that_a_newer_ralph_has_resumed_is_refused() {
        let blob = json!({"blob": "b"});
        let setup = json!({"ralph_version": "9", "workflow": blob, "flags": blob, "plugins": []});
        for setup in [setup, json!("of another shape")] {
            let resumed = json!({
                "seq": 2, "at": Timestamp::MIN, "type": "run-resumed", "format": RUN_FORMAT + 1,
                "setup": setup, "reloaded": false, "renews_budget": false,
            });
            let error = error_of(&resumed.to_string());
            assert_eq!(error.hint.unwrap(), "Upgrade ralph.");
        }
    }

    #[test]
    fn a_damaged_line_is_named_with_its_cause() {
        let error = error_of("{}");
        assert!(error.message.contains("damaged at line 2: missing field"));
        assert!(error.hint.unwrap().starts_with("Move that run's"));
    }

    #[test]
    fn a_torn_last_line_is_ignored_and_then_removed() {
        let (_temp, run) = run_with(&format!("{FIRST}{{\"seq\":2"));
        run.open_journal(run.read(drop).unwrap()).unwrap();
        assert_eq!(fs::read_to_string(run.journal_path()).unwrap(), FIRST);
    }

    #[test]
    fn a_short_and_deeply_nested_value_leaves_the_journal_readable() {
        let (_temp, run) = run_with("");
        let journal = run.open_journal(0).unwrap();
        let value = (0..127).fold(json!(1), |inner, _| json!([inner]));
        let content = Stored::new(&value, |bytes| journal.put_blob(bytes)).unwrap();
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
