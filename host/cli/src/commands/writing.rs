//! The commands in which an agent writes one text: `ralph prd`, `--prompt-helper`, and
//! `--generate-commit` with its relatives.

use std::io;
use std::io::{IsTerminal, Read};

use ralph_app::prd::PrdFinder;
use ralph_app::writing;
use ralph_app::writing::COMMIT_MESSAGE_FILE;
use ralph_config::{Flags, read_text};
use ralph_model::text::count;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, RunResult};
use ralph_process::real_path;

use crate::args::{Format, PrdArgs};
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

const ASK_FOR_IDEA: &str = "What do you want to build?";

/// Has an agent write a PRD.
pub(crate) fn prd(args: PrdArgs) -> CommandResult {
    let app = terminal::app_for_stories()?;
    let format = args.run.format;
    let argument = Some(args.request.join(" ")).filter(|it| !it.trim().is_empty());
    let request = argument.or_else(|| ask::line(ASK_FOR_IDEA));
    let hint = "Say what to build: `ralph prd \"a to-do app with due dates\"`.";
    let request = request.ok_or(Diagnostic::new("there is no request", hint))?;
    let settings = app.story_settings()?;
    let out = real_path(&args.out.unwrap_or(settings.prd_dir()));
    let path = writing::new_prd_path(&out, &request)?;
    let name = app.relative(&path);
    if settings.switch("RALPH_DRY_RUN")? {
        display::line(&format!(
            "This is a dry run. An agent would write `{name}`."
        ));
        return Ok(Status::Done);
    }
    let mut flags = args.run.over(Flags::default());
    flags.task = Some(request);
    let result = writing::write_prd(&app, flags, &path, &format)?;
    if result != RunResult::Success {
        return Ok(result.into());
    }
    let Ok(prd) = PrdFinder::by_default(&app)?
        .read(Some(&path))
        .inspect_err(display::error)
    else {
        return Ok(Status::Failed);
    };
    app.warn_of_each(prd.backlog.warnings());
    if !format.json {
        let stories = count(prd.backlog.stories.len(), "story");
        let mut command = "ralph build".to_owned();
        if settings.find_prds()? != [path] {
            command += &format!(" --prd {}", ralph_app::shell_word(&name));
        }
        display::line(&format!(
            "\nWrote `{name}`, with {stories}. Read it, and then use `{command}`."
        ));
    }
    Ok(Status::Done)
}

/// Has an agent turn an idea into the task file, and revise that for as long as the user wishes.
/// Each draft is saved, so Ctrl-C at the question loses nothing.
pub(crate) fn task(mut flags: Flags, format: Format) -> CommandResult {
    let app = terminal::app()?;
    let file = flags.task_file().to_owned();
    let typed = flags.task.take().or_else(|| ask::line(ASK_FOR_IDEA));
    let is_given = |text: &String| !text.trim().is_empty();
    let idea = typed.or_else(piped_input).filter(is_given);
    let hint = "Give one: `ralph --prompt-helper \"let users export their data\"`.";
    let mut request = idea.ok_or(Diagnostic::new("there is no idea", hint))?;
    let old = read_text(&app.project.root.join(&file))?.unwrap_or_default();
    // Only what the user wrote is backed up: not `ralph init`'s starter text, nor a draft.
    let mut should_back_up = !old.trim().is_empty() && !ralph_config::is_starter(&old);
    loop {
        flags.task = Some(request.clone());
        let written = writing::write_task(&app, flags.clone(), should_back_up, &format)?;
        let Some(draft) = written.text else {
            return Ok(written.result.into());
        };
        should_back_up = false;
        if !format.json {
            let file = file.display();
            display::line(&format!(
                "\n{draft}\n\nWrote `{file}`. Run `ralph` once it says what you want."
            ));
        }
        let Some(wish) = ask::line("What should change, if anything?") else {
            return Ok(Status::Done);
        };
        request += &format!(
            "\n\nYour draft:\n\n{draft}\n\nWhat the author wants changed in it:\n\n{wish}"
        );
    }
}

fn piped_input() -> Option<String> {
    let input = Some(io::stdin()).filter(|it| !it.is_terminal())?;
    let mut bytes = Vec::new();
    input.take(DOCUMENT_LIMIT).read_to_end(&mut bytes).ok()?;
    Some(ralph_model::text::decode(&bytes))
}

/// Has an agent write a message for the user's own changes. With `should_commit` they are
/// committed with it, and otherwise it is saved and shown.
pub(crate) fn commit_message(flags: Flags, format: Format, should_commit: bool) -> CommandResult {
    let written = writing::write_commit_message(&terminal::app()?, flags, should_commit, &format)?;
    if let Some(message) = written.text.filter(|_| !format.json) {
        display::line(&format!(
            "\n{message}\n\nIt is in `{COMMIT_MESSAGE_FILE}`, for `git commit -F`."
        ));
    }
    Ok(written.result.into())
}

pub(crate) fn show_commit_message() -> CommandResult {
    display::line(writing::saved_commit_message(&terminal::app()?)?.trim_end());
    Ok(Status::Done)
}
