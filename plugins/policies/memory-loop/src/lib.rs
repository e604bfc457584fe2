//! One iteration at a task, with a memory file in place of a conversation.

use ralph_plugin_sdk::{
    Outcome, Phase, Policy, ReceiptSection, Signal, Since, Stop, export_policy,
};
use serde::Deserialize;
use serde_json::json;

const SIGNAL: Signal = Signal("RALPH_COMPLETE");

/// This plugin's settings.
#[derive(Deserialize)]
struct Settings {
    /// Iterations that the loop had done before this run.
    done_before: u32,
    max_iterations: u32,
    memory_path: String,
    /// Whether Ralph commits what the agent leaves.
    commits: bool,
}

struct MemoryLoop;

impl Policy for MemoryLoop {
    fn execute(phase: &Phase) -> Result<Outcome, Stop> {
        let run = phase.run();
        let settings: Settings = run.settings_as()?;
        let iteration = settings.done_before + run.counter("iteration") + 1;
        let values = json!({
            "iteration": iteration,
            "max_iterations": settings.max_iterations,
            "memory": phase.read_note("memory").trim(),
            "memory_path": settings.memory_path,
            "commits": settings.commits,
            "signal": SIGNAL.0,
        });
        let mut report = SIGNAL.ask(phase, &phase.render("loop.jinja", &values.to_string())?)?;
        let usual = format!("{} (iteration {iteration})", subject(&run.task()));
        let mut message = report.commit_message().unwrap_or(usual);

        while SIGNAL.is_in(&report) {
            let Some(obstacle) = phase.check_and_commit(&message) else {
                phase.report(
                    ReceiptSection::Outcome,
                    &format!("The agent finished the task in iteration {iteration}."),
                );
                return Ok(Outcome::decided("complete", "the task is complete"));
            };
            report = SIGNAL.refuse(phase, &obstacle)?;
            message = report.commit_message().unwrap_or(message);
        }
        if let Some(question) = report.question() {
            phase.ask_person(&question);
        }
        let has_work = run.pending_commits() > 0 || !run.changes(Since::LastCommit).is_empty();
        let feedback = has_work.then(|| phase.check_and_commit(&message)).flatten();
        Ok(Outcome {
            feedback,
            ..Outcome::success("the task is not finished yet")
        })
    }
}

/// Makes a commit's subject from the task's first line.
fn subject(task: &str) -> String {
    let line = task
        .trim_start_matches(|it: char| it == '#' || it.is_whitespace())
        .lines()
        .next();
    line.unwrap_or_default()
        .chars()
        .take(56)
        .collect::<String>()
        .trim_end()
        .to_owned()
}

export_policy!(MemoryLoop);
