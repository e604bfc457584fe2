//! `--prompt-helper`: an agent turns an idea into the task file, a draft at a time.

use std::io::{IsTerminal, Read};

use ralph_config::{Flags, Mode, is_starter, read_text};
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, RunResult};
use ralph_workspace::ConfinedFiles;

use super::init::back_up;
use crate::args::Format;
use crate::earlier::StoredRun;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::session::Session;
use crate::{ask, display, workflow};

pub(crate) fn run(flags: Flags, format: Format) -> Result<Status, Diagnostic> {
    let (machine, file) = (AppContext::here()?, flags.task_file().to_owned());
    let idea = flags
        .task
        .clone()
        .or_else(|| ask::line("What do you want to build?"))
        .or_else(piped)
        .filter(|it| !it.trim().is_empty());
    let mut request = idea.ok_or_else(|| {
        Diagnostic::new(
            "there is no idea",
            "Give one: `ralph --prompt-helper \"let users export their data\"`.",
        )
    })?;
    let files = ConfinedFiles::open(&machine.project.root)?;
    let mut is_users = read_text(&machine.project.root.join(&file))?
        .is_some_and(|it| !it.trim().is_empty() && !is_starter(&it));
    loop {
        let flags = Flags {
            mode: Mode::Spec,
            task: Some(request.clone()),
            ..flags.clone()
        };
        let workflow = workflow::load(&machine, &flags, None)?;
        let contract = workflow.contracts().next().cloned();
        let result = Session::prepare(&machine, workflow, flags)?.start(format)?;
        let artifact = StoredRun::read(machine.find_run(None)?)?.artifact("product_spec")?;
        let Some((contract, artifact)) = contract
            .zip(artifact)
            .filter(|_| result == RunResult::Success)
        else {
            return Ok(result.into());
        };
        let draft = ralph_engine::handoff(&contract, &artifact);
        // Each draft is saved, so Ctrl-C at the question loses nothing.
        if std::mem::take(&mut is_users) {
            display::note(&format!(
                "Your `{}` is kept as `{}`.",
                file.display(),
                back_up(&files, &file)?.display()
            ));
        }
        files.write(&file, format!("{draft}\n").as_bytes())?;
        if !format.json {
            display::line(&format!(
                "\n{draft}\n\nWrote `{}`. Run `ralph` once it says what you want.",
                file.display()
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

fn piped() -> Option<String> {
    let (input, mut idea) = (
        Some(std::io::stdin()).filter(|it| !it.is_terminal())?,
        Vec::new(),
    );
    input
        .take(DOCUMENT_LIMIT)
        .read_to_end(&mut idea)
        .ok()
        .map(|_| ralph_model::text::decode(&idea))
}
