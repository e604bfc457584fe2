//! `ralph trust`: shows what a project's configuration asks for, and remembers the answer.

use ralph_config::{Configuration, Flags, Trust};
use ralph_model::Diagnostic;
use serde_json::json;

use crate::args::TrustArgs;
use crate::exit::Status;
use crate::machine::{AppContext, save_json};
use crate::{ask, display};

pub(crate) fn run(args: &TrustArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let root = &machine.project.root;
    let file = machine.project.trust_file.clone().unwrap_or_default();
    let requests = if args.revoke {
        Vec::new()
    } else {
        Configuration::read(&machine.project, &Flags::default())?
            .requests(&machine.story_settings()?, &machine)?
    };
    let is_new = !machine.project.allows(&requests)?;
    if !args.format.json && !requests.is_empty() {
        display::line(&format!("`{}` asks to:", root.display()));
        requests
            .iter()
            .for_each(|it| display::line(&format!("  - {}", it.in_words())));
    }
    let is_trusted = !is_new || args.yes || (!args.format.json && ask::agrees("Allow all of it?"));
    if (is_new && is_trusted) || (args.revoke && file.exists()) {
        let mut trust = Trust::read(&file)?;
        trust.set(root, &requests);
        save_json(&file, &trust)?;
    }
    match (is_trusted, requests.is_empty()) {
        _ if args.format.json => display::json(
            &json!({ "project": root, "requests": requests, "trusted": is_trusted && !args.revoke }),
        ),
        _ if args.revoke => display::line("Nothing that this project asks for is allowed now."),
        (true, true) => display::line("This project asks for nothing that needs trust."),
        (true, false) => display::line(
            "That is allowed, until it asks for anything else or you use `ralph trust --revoke`.",
        ),
        (false, _) => {
            return Err(Diagnostic::new(
                "nothing was allowed",
                "To allow it without being asked, add `--yes`.",
            ));
        }
    }
    Ok(Status::Done)
}
