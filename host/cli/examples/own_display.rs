//! Runs the project in the current directory with a display of its own: a line for each phase.
//!
//!     cargo run --example own_display -- "fix the login bug"
//!     cargo run --example own_display -- --loop "make the tests pass"
//!     cargo run --example own_display -- --build
#![expect(clippy::print_stdout, reason = "that is its display")]

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use ralph::embed::{self, Build, Event, Loop, Observer, Pipeline, Record, RunResult, Step};

#[derive(Default)]
struct Tally {
    tool_calls: AtomicU32,
}

impl Observer for Tally {
    fn record(&self, record: &Record) {
        // Debug formatting escapes whatever an agent has put in its words.
        match &record.step {
            Step::PhaseEnded { outcome } => println!(
                "{:?} after {} tool calls",
                outcome.summary,
                self.tool_calls.swap(0, Ordering::Relaxed)
            ),
            Step::Routed(route) => println!("  on to {:?}, by {:?}", route.to, route.declaration),
            Step::RunStopped { ending, .. } => println!("{:?}: {:?}", ending.result, ending.reason),
            _ => {}
        }
    }

    fn event(&self, event: &Event) {
        self.tool_calls.fetch_add(
            matches!(event, Event::ToolCall { .. }).into(),
            Ordering::Relaxed,
        );
    }
}

fn main() -> Result<ExitCode, embed::Problem> {
    embed::serve_if_asked();
    let args: Vec<String> = std::env::args().skip(1).collect();
    let display = Arc::new(Tally::default());
    let result = match &args[..] {
        [] => Pipeline::new(".").cycles(1).run(display)?,
        [flag] if flag == "--build" => Build::new(".").run(display)?,
        [flag, task] if flag == "--loop" => Loop::new(".", task).commit().run(display)?,
        [.., task] => Pipeline::new(".").cycles(1).task(task).run(display)?,
    };
    Ok(if result == RunResult::Success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
