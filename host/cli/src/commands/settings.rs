//! `ralph config show` and `ralph config schema`.

use ralph_config::{Configuration, Flags, Origin};
use ralph_model::Diagnostic;
use ralph_model::text::headline;

use crate::args::ConfigArgs;
use crate::commands::choose_agent;
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;

pub(crate) fn run(args: ConfigArgs) -> Result<Status, Diagnostic> {
    if args.action.as_deref() == Some("schema") {
        ralph_config::schemas()
            .iter()
            .filter(|(name, _)| args.file.as_deref() == Some(name))
            .for_each(|(_, it)| display::json(it));
        return Ok(Status::Done);
    }
    if let Some(file @ ("mcp" | "agents")) = args.file.as_deref() {
        let hint = if file == "mcp" {
            "It can hold keys. `ralph --check-mcp` checks it."
        } else {
            "Its keys are among those of `ralph-workflow`."
        };
        return Err(Diagnostic::new(format!("`{file}.toml` is not shown"), hint));
    }
    let machine = AppContext::for_stories()?;
    let mut configuration = Configuration::read(
        &machine.project,
        &args.cycles.over(args.settings.over(Flags::default())),
    )?;
    let mut origins = configuration.origins()?;
    origins.retain(|it| args.file.as_deref().is_none_or(|file| it.subject == file));
    configuration
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    let mut choices = choose_agent::saved(&machine)?;
    if args.format.json {
        choices["settings"] = serde_json::json!(origins);
        display::json(&choices);
        return Ok(Status::Done);
    }
    choose_agent::show_saved(&choices);
    for of_file in origins.chunk_by(|one, other| one.subject == other.subject) {
        display::heading(&format!("{}.toml", of_file[0].subject));
        display::table(["Key", "Value", "From"], of_file.iter().map(row));
    }
    Ok(Status::Done)
}

fn row(origin: &Origin) -> [String; 3] {
    let place = origin
        .line
        .iter()
        .fold(origin.source.clone(), |file, line| format!("{file}:{line}"));
    let source = if origin.in_force {
        place
    } else {
        place + "; not in force before `ralph trust`"
    };
    [
        origin.key.clone(),
        headline(&origin.value.to_string(), 60),
        source,
    ]
}
