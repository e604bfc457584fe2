//! Reads a journal, folds it into a state and a receipt, and writes it again.
#![no_main]

use std::error::Error;

use fs_err as fs;
use ralph_engine::State;
use ralph_fuzz::stretched;
use ralph_journal::{ReceiptReader, RunDir};
use ralph_model::ports::Journal;
use ralph_model::{RUN_FORMAT, Record, Step};
use serde_json::Value;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // In memory if it can be, since the journal syncs what it writes.
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
    let directory = directory.expect("a directory for the run");
    let run = RunDir {
        id: "run".into(),
        path: directory.path().to_owned(),
    };
    check(&run, stretched(input).as_deref().unwrap_or(input)).expect("what is written can be read");
});

/// Checks that a journal with this content is read to its last whole line, and can be added to.
fn check(run: &RunDir, bytes: &[u8]) -> Outcome {
    fs::write(run.journal_path(), bytes)?;
    run.places();
    let whole_lines = Vec::from_iter(
        bytes
            .split_inclusive(|it| *it == b'\n')
            .filter(|line| line.ends_with(b"\n")),
    );
    let mut count = 0;
    let length = match run.read(|_| count += 1) {
        Ok(length) => {
            assert_eq!(count, whole_lines.len());
            assert_eq!(length, whole_lines.concat().len() as u64);
            length
        }
        // A journal that cannot be read is written anew.
        Err(_) => {
            count = 0;
            0
        }
    };

    // Most changes damage a line, and the others are still worth folding.
    let mut records: Vec<Record> = whole_lines
        .iter()
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect();
    fold(&records)?;

    // A newer format is rightly refused.
    records.retain(|it| match it.step {
        Step::RunStarted { format, .. } | Step::RunResumed { format, .. } => format <= RUN_FORMAT,
        _ => true,
    });
    // Appending goes on as in a resumed run, after the last whole line.
    let file = run.open_journal(length)?;
    if let Ok(artifact) = serde_json::from_slice::<Value>(whole_lines.last().unwrap_or(&bytes)) {
        let content = ralph_model::Stored::new(&artifact, |bytes| file.put_blob(bytes))?;
        assert_eq!(run.load::<Value>(&content)?, artifact);
        let step = Step::ArtifactAccepted {
            kind: "plan".to_owned(),
            content,
        };
        records.push(Record {
            seq: 1,
            at: <_>::default(),
            worker: None,
            step,
            snapshot: None,
        });
    }
    for record in &records {
        file.append(record)?;
    }
    let mut found = Vec::new();
    run.read(|record| found.push(record))?;
    assert_eq!(found[count..], records);
    Ok(())
}

/// Checks that the state and the receipt of these records are consistent.
fn fold(records: &[Record]) -> Outcome {
    let mut state = State::default();
    for record in records {
        state.apply(record);
    }
    assert_eq!(state.seq(), records.last().map_or(0, |it| it.seq));

    let mut records = records.iter().cloned();
    let Some(mut reader) = records.next().and_then(ReceiptReader::new) else {
        return Ok(());
    };
    for record in records {
        reader.read(record);
    }
    let receipt = reader.finish();
    serde_json::to_vec(&receipt)?;
    let phases = receipt.phases.iter();
    assert!(
        phases
            .clone()
            .all(|it| it.duration_ms <= receipt.duration_ms)
    );
    assert_eq!(
        phases.map(|it| it.spend.attempts).sum::<u32>(),
        receipt.total().attempts
    );
    Ok(())
}
