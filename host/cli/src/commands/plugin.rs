//! `ralph plugin`: what is loaded, and what a parser makes of recorded output.

use std::io::Read;

use ralph_model::{Channel, Event, EventSummary, Exit, Failure, PluginInfo, Problem, Usage};
use ralph_runtime::Parser;
use serde::Serialize;

use crate::args::{Format, ParseArgs};
use crate::display;
use crate::exit::Status;
use crate::machine::Machine;

pub(crate) fn list(format: Format) -> Result<Status, Problem> {
    #[derive(Serialize)]
    struct Listed<'a> {
        #[serde(flatten)]
        info: PluginInfo,
        description: &'a str,
        grants: &'a ralph_model::Grants,
    }

    let machine = Machine::here()?;
    let plugins = machine.runtime.catalog().plugins();
    let plugins: Vec<_> = plugins
        .map(|it| Listed {
            info: it.info(),
            description: &it.manifest.description,
            grants: &it.manifest.grants,
        })
        .collect();
    if format.json {
        display::json(&plugins);
        return Ok(Status::Done);
    }
    let rows = plugins.into_iter().map(|Listed { info, description, .. }| {
        let kinds = info.interfaces.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        [info.name, info.version, kinds, info.source, description.to_owned()]
    });
    display::table(["Name", "Version", "Kind", "Source", "What it does"], rows);
    Ok(Status::Done)
}

#[derive(Default, Serialize)]
struct Parsed {
    /// Null if the agent never came to the end of its turn.
    final_text: Option<String>,
    tool_calls: Vec<String>,
    /// Whether each call succeeded; null for one that never ended.
    tool_results: Vec<Option<bool>>,
    session: Option<String>,
    #[serde(serialize_with = "ralph_model::usage_or_nulls")]
    usage: Option<Usage>,
    failure: Option<Failure>,
}

/// The report is JSON with or without `--json`, which only puts it on one line.
pub(crate) fn parse(args: &ParseArgs) -> Result<Status, Problem> {
    let machine = Machine::here()?;
    let mut parser = Parser::new(&machine.runtime, &args.agent)?;
    let (mut summary, mut parsed) = (EventSummary::default(), Parsed::default());
    let mut running = std::collections::BTreeMap::new();
    let mut observe = |events: Vec<Event>| {
        for event in events {
            summary.observe(&event);
            if let Event::ToolCall { id, name, .. } = event {
                running.insert(id, parsed.tool_calls.len());
                parsed.tool_calls.push(name);
                parsed.tool_results.push(None);
            } else if let Event::ToolResult { id, ok, .. } = event
                && let Some(index) = running.remove(&id)
            {
                parsed.tool_results[index] = Some(ok);
            }
        }
    };

    let mut chunk = vec![0; 64 << 10];
    for (channel, path) in
        [(Channel::Stdout, Some(&args.stdout)), (Channel::Stderr, args.stderr.as_ref())]
    {
        let Some(path) = path else { continue };
        let mut file = fs_err::File::open(path)?;
        while let length @ 1.. = file.read(&mut chunk)? {
            observe(parser.feed(channel, &chunk[..length])?);
        }
    }
    observe(parser.finish(match args.exit {
        None => Exit::EndedByHost,
        Some(signal @ ..0) => Exit::Signal(signal.saturating_neg()),
        Some(code) => Exit::Code(code),
    })?);

    parsed.failure = summary.failure().cloned();
    let has_answered =
        parsed.failure.is_none() || (args.exit == Some(0) && !summary.final_text().is_empty());
    parsed.final_text = has_answered.then(|| summary.final_text().to_owned());
    (parsed.session, parsed.usage) = (summary.session().map(|it| it.id), summary.usage(None));
    if args.format.json {
        display::json_line(&parsed);
    } else {
        display::json(&parsed);
    }
    Ok(Status::Done)
}
