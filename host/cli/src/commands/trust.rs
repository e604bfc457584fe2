//! `ralph trust`: shows what a project's configuration asks for, and remembers the user's answer.

use ralph_config::Flags;
use ralph_model::Diagnostic;
use serde_json::json;

use crate::args::TrustArgs;
use crate::exit::{CommandResult, Status};
use crate::{ask, display, terminal};

pub(crate) fn run(args: &TrustArgs) -> CommandResult {
    let app = terminal::app()?;
    let root = &app.project.root;
    let is_json = args.format.json;
    let mut requests = Vec::new();
    if !args.revoke {
        let configuration = app.configuration(&Flags::default())?;
        requests = app.story_settings()?.requests(&configuration, &app)?;
    }
    let was_trusted = app.project.allows(&requests)?;
    if !is_json && !requests.is_empty() {
        display::line(&format!("`{}` asks to:", root.display()));
        for request in &requests {
            display::line(&format!("  - {}", request.in_words()));
        }
    }
    let is_trusted = was_trusted || args.yes || (!is_json && ask::agrees("Allow all of it?"));
    if (is_trusted && !was_trusted) || args.revoke {
        app.save_trust(&requests)?;
    }
    if is_json {
        let trusted = is_trusted && !args.revoke;
        display::json(&json!({ "project": root, "requests": requests, "trusted": trusted }));
    } else if args.revoke {
        display::line("Nothing that this project asks for is allowed now.");
    } else if !is_trusted {
        let hint = "To allow it without being asked, add `--yes`.";
        return Err(Diagnostic::new("nothing was allowed", hint));
    } else if requests.is_empty() {
        display::line("This project asks for nothing that needs trust.");
    } else {
        display::line(
            "That is allowed, until it asks for anything else or you use `ralph trust --revoke`.",
        );
    }
    Ok(Status::Done)
}
