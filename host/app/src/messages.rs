//! Sends a run a person's steering or answer, whether the run is going on or stopped.

use ralph_config::Mode;
use ralph_engine::Question;
use ralph_journal::RunDir;
use ralph_model::text::list;
use ralph_model::{Diagnostic, Message, RunResult};
use ralph_process::secrets;

use crate::app::App;
use crate::inbox::FileInbox;
use crate::resume::{BuildPlace, Wanted, select};
use crate::stored_run::{StoredRun, runner_of};

/// Sends steering to the run with this id, or else to the project's running or latest one.
/// Returns what to tell the sender.
pub fn steer(app: &App, id: Option<&str>, words: &[String]) -> Result<String, Diagnostic> {
    let text = join(words)?;
    let is_running = |run: &RunDir| id.is_none() && runner_of(run).is_some();
    let running = Vec::from_iter(app.project_runs().filter(is_running));
    let dir = match &running[..] {
        [] => app.find_run(id)?,
        [only] => only.clone(),
        several => {
            let ids = list(several.iter().map(|it| &it.id));
            let message = format!("several runs are going on here: {ids}");
            return Err(Diagnostic::new(message, "Name one with `--run ID`."));
        }
    };
    send(app, &StoredRun::read(dir)?, Message::Steer { text })
}

/// Answers an agent's question. `words` are the answer, after a story's id if several have asked.
/// Returns what to tell the sender.
pub fn answer(app: &App, id: Option<&str>, words: &[String]) -> Result<String, Diagnostic> {
    let run = if id.is_some() {
        select(app, Wanted::Named(id))?
    } else {
        let wanted = [
            Wanted::Named(None),
            Wanted::LatestBuild(BuildPlace::Anywhere),
        ];
        let mut runs = wanted.into_iter().filter_map(|it| select(app, it).ok()?);
        runs.find(|it| !it.state.history().questions().is_empty())
    };
    let run = run.ok_or_else(nothing_asked)?;
    let asked = run.state.history().questions();
    let mut open = run.open_questions();
    // Until the agent has had an answer, a newer one takes its place.
    if open.is_empty() {
        open.extend(asked);
    }
    let is_named = |question: &&Question| {
        question
            .story_id()
            .is_some_and(|id| words.first().is_some_and(|it| it == id))
    };
    let (question, words) = match (asked.iter().find(is_named), &open[..]) {
        (Some(named), _) => (named, &words[1..]),
        (None, []) => return Err(nothing_asked()),
        (None, [only]) if words.len() == 1 => (*only, words),
        (None, _) => {
            let ids = list(open.iter().map(|it| it.story_id().unwrap_or("the loop")));
            return Err(Diagnostic::new(
                format!("it is not clear which question this answers; those who ask are {ids}"),
                "Use `ralph answer STORY \"TEXT\"`, with the text in quotes.",
            ));
        }
    };
    let story = question.story_id().map(Into::into);
    send(
        app,
        &run,
        Message::Answer {
            story,
            text: join(words)?,
        },
    )
}

/// Puts a message in a run's inbox, with its secrets masked. Returns what to tell the sender.
pub fn send(app: &App, run: &StoredRun, mut message: Message) -> Result<String, Diagnostic> {
    let id = &run.dir.id;
    let (text, effect) = match &mut message {
        Message::Steer { text } => {
            if run.state.result() == Some(RunResult::Success) || run.is_undone() {
                let message = format!("run {id} is over, so no prompt is left to reach");
                return Err(Diagnostic::new(
                    message,
                    "Start a new run with this as its task.",
                ));
            }
            (text, "The next prompt will have it.")
        }
        Message::Answer { .. } if run.flags.is_assigned() => {
            let message = format!("run {id} has asked its question on the forge");
            return Err(Diagnostic::new(message, "Reply to its comment there."));
        }
        Message::Answer { story, text } => {
            let asked = run.state.history().questions();
            if asked.iter().all(|it| it.story_id() != story.as_deref()) {
                return Err(nothing_asked());
            }
            (text, "The agent gets it when its story next has a turn.")
        }
    };
    *text = secrets::mask(text).into_owned();
    FileInbox::of(&run.dir).send(&message)?;
    if runner_of(&run.dir).is_some() {
        return Ok(format!("Sent to run {id}. {effect}"));
    }
    let command = match &run.flags.mode {
        Mode::Loop(flags) => format!("ralph resume {}", flags.id),
        Mode::Stories(_) if is_next_build(app, run) => "ralph build".to_owned(),
        _ => format!("ralph resume {id}"),
    };
    Ok(format!(
        "Saved for run {id}, which is not going on just now. `{command}` carries on with it."
    ))
}

/// Whether a plain `ralph build` in the run's project would find this run.
fn is_next_build(app: &App, run: &StoredRun) -> bool {
    let mut app = app.clone();
    app.project.root = run.state.project().to_owned();
    let latest = select(&app, Wanted::LatestBuild(BuildPlace::At(None)));
    matches!(latest, Ok(Some(latest)) if latest.dir.id == run.dir.id)
}

fn nothing_asked() -> Diagnostic {
    let hint = "To tell a run something unasked, use `ralph steer`.";
    Diagnostic::new("no question is waiting for an answer", hint)
}

fn join(words: &[String]) -> Result<String, Diagnostic> {
    let text = Some(words.join(" ")).filter(|it| !it.trim().is_empty());
    text.ok_or(Diagnostic::new("there is no text", "Give it in quotes."))
}
