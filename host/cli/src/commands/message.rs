//! `ralph steer` and `ralph answer`: a word to a run, whether it is going on or stopped.

use ralph_config::Mode;
use ralph_model::text::list;
use ralph_model::{Diagnostic, Message, RunResult};

use crate::args::MessageArgs;
use crate::display;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::inbox::FileInbox;
use crate::machine::{AppContext, runner_of};

pub(crate) fn steer(args: &MessageArgs) -> Result<Status, Diagnostic> {
    let (machine, text) = (AppContext::bare()?, text(&args.text)?);
    let mut running: Vec<_> = machine
        .project_runs()
        .filter(|it| args.run.is_none() && runner_of(it).is_some())
        .collect();
    if running.len() > 1 {
        return Err(Diagnostic::new(
            format!(
                "several runs are going on here: {}",
                list(running.iter().map(|it| &it.id))
            ),
            "Name one with `--run ID`.",
        ));
    }
    let run = StoredRun::read(
        running
            .pop()
            .map_or_else(|| machine.find_run(args.run.as_deref()), Ok)?,
    )?;
    display::line(&send(&machine, &run, Message::Steer { text })?);
    Ok(Status::Done)
}

pub(crate) fn answer(args: &MessageArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::bare()?;
    let run = match &args.run {
        Some(id) => Some(StoredRun::read(machine.find_run(Some(id))?)?),
        None => {
            let latest = machine.find_run(None).and_then(StoredRun::read).ok();
            latest
                .into_iter()
                .chain(StoredRun::of_stories(&machine))
                .find(|it| !it.state.history().questions().is_empty())
        }
    };
    // Until the agent has had an answer, a newer one takes its place.
    let asked = run
        .as_ref()
        .map_or(&[][..], |it| it.state.history().questions());
    let open = run
        .as_ref()
        .map(StoredRun::open_questions)
        .filter(|open| !open.is_empty());
    let questions = open.unwrap_or_else(|| asked.iter().collect());
    let named = args
        .text
        .split_first()
        .and_then(|(id, rest)| Some((asked.iter().find(|it| it.story_id() == Some(id))?, rest)));
    let (run, question, words) = match (&run, named, &questions[..]) {
        (Some(run), Some((question, words)), _) => (run, question, words),
        (Some(run), None, [only]) if args.text.len() == 1 => (run, *only, &args.text[..]),
        (Some(_), None, [_, ..]) => {
            let ids = list(
                questions
                    .iter()
                    .map(|it| it.story_id().unwrap_or("the loop")),
            );
            return Err(Diagnostic::new(
                format!("it is not clear which question this answers; those who ask are {ids}"),
                "Use `ralph answer STORY \"TEXT\"`, with the text in quotes.",
            ));
        }
        _ => return Err(nothing_asked()),
    };
    let message = Message::Answer {
        story: question.story_id().map(String::from),
        text: text(words)?,
    };
    display::line(&send(&machine, run, message)?);
    Ok(Status::Done)
}

fn nothing_asked() -> Diagnostic {
    Diagnostic::new(
        "no question is waiting for an answer",
        "To tell a run something unasked, use `ralph steer`.",
    )
}

fn text(words: &[String]) -> Result<String, Diagnostic> {
    Some(words.join(" "))
        .filter(|it| !it.trim().is_empty())
        .ok_or_else(|| Diagnostic::new("there is no text", "Give it in quotes."))
}

/// Gives what to tell the user.
pub(super) fn send(
    machine: &AppContext,
    run: &StoredRun,
    mut message: Message,
) -> Result<String, Diagnostic> {
    let is_over =
        run.state.result() == Some(RunResult::Success) || run.state.undone_from().is_some();
    let (text, if_running) = match &mut message {
        Message::Steer { .. } if is_over => {
            return Err(Diagnostic::new(
                format!("run {} is over, so no prompt is left to reach", run.dir.id),
                "Start a new run with this as its task.",
            ));
        }
        Message::Answer { story, .. }
            if run
                .state
                .history()
                .questions()
                .iter()
                .all(|it| it.story_id() != story.as_deref()) =>
        {
            return Err(nothing_asked());
        }
        Message::Steer { text } => (text, "The next prompt will have it."),
        Message::Answer { text, .. } => (text, "The agent gets it when its story next has a turn."),
    };
    *text = ralph_process::secrets::mask(text).into_owned();
    FileInbox::of(&run.dir).send(&message)?;
    let command = match &run.flags.mode {
        Mode::Loop(flags) => format!("ralph resume {}", flags.id),
        Mode::Stories(_) if is_next_build(machine, run) => "ralph build".to_owned(),
        _ => format!("ralph resume {}", run.dir.id),
    };
    Ok(match runner_of(&run.dir) {
        Some(_) => format!("Sent to run {}. {if_running}", run.dir.id),
        None => format!(
            "Saved for run {}, which is not going on just now. `{command}` carries on with it.",
            run.dir.id
        ),
    })
}

/// A plain `ralph build` takes up only the latest that worked in the checkout.
fn is_next_build(machine: &AppContext, run: &StoredRun) -> bool {
    let mut machine = machine.clone();
    run.state.project().clone_into(&mut machine.project.root);
    StoredRun::of_stories_with(&machine, |it| it.worktree().is_none())
        .ok()
        .flatten()
        .is_some_and(|it| it.dir.id == run.dir.id)
}
