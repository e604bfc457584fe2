//! A guard: it reads the run's changes, and may object.

use ralph_plugin_sdk::{Finding, Guard, Run, Severity, Since, export_guard};
use serde::Deserialize;

#[derive(Deserialize)]
struct Settings {
    word: Option<String>,
}

struct ForbiddenWord;

impl Guard for ForbiddenWord {
    fn inspect(run: &Run) -> Result<Vec<Finding>, String> {
        let word = run
            .settings_as::<Settings>()?
            .word
            .unwrap_or_else(|| "dbg!".to_owned());
        let mut patches = run.patches(Since::Accepted);
        patches.retain(|patch| patch.added().any(|line| line.contains(&word)));
        Ok(patches
            .iter()
            .map(|it| Finding::at(&it.path, Severity::BlocksWork, format!("it adds `{word}`")))
            .collect())
    }
}

export_guard!(ForbiddenWord);
