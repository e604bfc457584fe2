//! `ralph prd`: has an agent write a PRD.

use std::path::{Path, PathBuf};

use ralph_config::{Flags, Mode};
use ralph_model::text::count;
use ralph_model::{Diagnostic, RunResult};

use crate::args::{PrdArgs, absolute};
use crate::commands::choose_agent;
use crate::exit::Status;
use crate::loops::slug;
use crate::machine::{AppContext, shell_word};
use crate::prd::{Prd, shown};
use crate::session::Session;
use crate::{ask, display, workflow};

pub(crate) fn run(args: PrdArgs) -> Result<Status, Diagnostic> {
    let (machine, format) = (AppContext::for_stories()?, args.run.format);
    let request = Some(args.request.join(" "))
        .filter(|it| !it.trim().is_empty())
        .or_else(|| ask::line("What do you want to build?"));
    let request = request.ok_or_else(|| {
        Diagnostic::new(
            "there is no request",
            "Say what to build: `ralph prd \"a to-do app with due dates\"`.",
        )
    })?;
    let settings = machine.story_settings()?;
    let out = destination(
        &absolute(&args.out.unwrap_or_else(|| settings.prd_dir())),
        &request,
    )?;
    if settings.switch("RALPH_DRY_RUN")? {
        display::line(&format!(
            "This is a dry run. An agent would write `{}`.",
            shown(&machine, &out)
        ));
        return Ok(Status::Done);
    }
    let flags = args.run.over(Flags {
        mode: Mode::Prd(out.clone()),
        task: Some(request),
        ..Flags::default()
    });
    choose_agent::on_first_use(&machine, &flags)?;
    let session = Session::prepare(&machine, workflow::load(&machine, &flags, None)?, flags)?;
    out.parent()
        .filter(|it| !it.starts_with(&machine.project.root))
        .map_or(Ok(()), fs_err::create_dir_all)?;
    let result = session.start(format)?;
    if result != RunResult::Success {
        return Ok(result.into());
    }
    let Ok(prd) = Prd::read(&machine, out).inspect_err(display::problem) else {
        return Ok(Status::Failed);
    };
    prd.backlog
        .warnings()
        .iter()
        .for_each(|warning| display::warning(warning));
    if !format.json {
        let name = shown(&machine, &prd.path);
        let option = if settings.find_prds()? == [prd.path] {
            String::new()
        } else {
            format!(" --prd {}", shell_word(&name))
        };
        display::line(&format!(
            "\nWrote `{name}`, with {}. Read it, and then use `ralph build{option}`.",
            count(prd.backlog.stories.len(), "story")
        ));
    }
    Ok(Status::Done)
}

/// Never a file that exists.
fn destination(out: &Path, request: &str) -> Result<PathBuf, Diagnostic> {
    let candidates = match out
        .extension()
        .is_some_and(|it| it.eq_ignore_ascii_case("json"))
        || out.is_file()
    {
        true => vec![out.to_owned()],
        false => vec![
            out.join("prd.json"),
            out.join(format!(
                "prd-{}.json",
                slug(request, 6).unwrap_or_else(|| "new".to_owned())
            )),
        ],
    };
    candidates
        .iter()
        .find(|it| it.symlink_metadata().is_err())
        .cloned()
        .ok_or_else(|| {
            let taken = candidates.last().map_or(out, PathBuf::as_path);
            Diagnostic::new(
                format!("`{}` already exists", taken.display()),
                "Move it away, or name another file with `--out`.",
            )
        })
}
