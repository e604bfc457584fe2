//! What other machines have spent, read from their receipts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_config::read_text;
use ralph_model::{Diagnostic, Spend, Usage};
use serde::Deserialize;

use crate::display;

#[derive(Deserialize)]
pub(super) struct Receipt {
    run: String,
    pub project: String,
    pub started_at: Timestamp,
    duration_ms: u64,
    pub usage: Vec<Tally>,
}

#[derive(Deserialize)]
pub(super) struct Tally {
    pub agent: String,
    pub model: Option<String>,
    attempts: u32,
    attempts_with_tokens: u32,
    attempts_with_cost: u32,
    #[serde(flatten)]
    usage: Option<Usage>,
}

impl Tally {
    pub(super) fn spend(&self) -> Spend {
        let Self {
            attempts,
            attempts_with_tokens,
            attempts_with_cost,
            usage,
            ..
        } = *self;
        Spend {
            attempts,
            attempts_with_tokens,
            attempts_with_cost,
            usage,
        }
    }
}

/// One for each run. A run that was resumed may have several, of which the last covers all.
pub(super) fn read_all(paths: &[PathBuf]) -> Result<Vec<Receipt>, Diagnostic> {
    let mut receipts = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => search(path, &mut receipts)?,
            false => receipts.push(read(path)?),
        }
    }
    receipts.sort_by_key(|it| it.duration_ms);
    // Two machines can give a run the same id, but hardly the same start as well.
    let by_run = receipts
        .into_iter()
        .map(|it| ((it.run.clone(), it.started_at), it));
    Ok(BTreeMap::from_iter(by_run).into_values().collect())
}

/// One job that died before it had a receipt must not hide what the others have spent.
fn search(directory: &Path, receipts: &mut Vec<Receipt>) -> Result<(), Diagnostic> {
    for entry in fs_err::read_dir(directory)? {
        let path = entry?.path();
        if path.is_dir() && !path.is_symlink() {
            search(&path, receipts)?;
        } else if path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        {
            receipts.extend(
                read(&path).inspect_err(|it| {
                    display::warning(&format!("{}, so it is left out", it.message))
                }),
            );
        }
    }
    Ok(())
}

fn read(path: &Path) -> Result<Receipt, Diagnostic> {
    let fault = |message| {
        Diagnostic::new(
            message,
            "Give files that `ralph receipt --json` has written, or folders of them.",
        )
    };
    let text =
        read_text(path)?.ok_or_else(|| fault(format!("there is no file `{}`", path.display())))?;
    serde_json::from_str(&text)
        .map_err(|error| fault(format!("`{}` is no receipt ({error})", path.display())))
}
