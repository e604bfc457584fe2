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
        for patch in run.patches(Since::Accepted) {
            for (line, text) in patch.numbered_added() {
                if text.contains(&word) {
                    let message = format!("it adds `{word}`");
                    Finding::at(&patch.path, Severity::BlocksWork, message).report_on_line(line);
                }
            }
        }
        // Findings with no line are returned.
        Ok(Vec::new())
    }
}

export_guard!(ForbiddenWord);
