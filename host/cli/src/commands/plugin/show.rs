//! `ralph plugin list` and `info`, and the other ways in which plugins are shown.

use std::path::Path;

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_registry::{Approval, Library, Privilege, privileges};
use ralph_runtime::Plugin;
use serde_json::{Value, json};

use crate::args::Format;
use crate::display;
use crate::terminal;

/// Lists the plugins that load here, and warns of each that does not.
pub(super) fn list(format: Format) -> Result<(), Diagnostic> {
    let context = terminal::app()?;
    let catalog = context.runtime.catalog();
    if format.json {
        display::json(&Vec::from_iter(catalog.plugins().map(summary)));
    } else {
        let headings = ["Name", "Version", "Kind", "Source", "What it does"];
        display::table(headings, catalog.plugins().map(row));
    }
    for refusal in catalog.refusals().values() {
        display::warning(&refusal.in_sentences());
    }
    Ok(())
}

fn row(plugin: &Plugin) -> [String; 5] {
    let mut info = plugin.info();
    if info.replaces_bundled {
        info.source += " (replaces the bundled one)";
    }
    let kinds = Vec::from_iter(info.interfaces.iter().map(ToString::to_string)).join(", ");
    let description = headline(&plugin.manifest.description, 120);
    [info.name, info.version, kinds, info.source, description]
}

fn summary(plugin: &Plugin) -> Value {
    let mut summary = json!(plugin.info());
    summary["description"] = json!(plugin.manifest.description);
    summary["grants"] = json!(plugin.manifest.grants);
    summary
}

/// Describes a plugin, which is named or is a `.wasm` file.
pub(super) fn info(name: &str, format: Format) -> Result<(), Diagnostic> {
    let context = terminal::app()?;
    let catalog = context.runtime.catalog();
    let plugin: &Plugin = if name.ends_with(".wasm") {
        &Plugin::open(Path::new(name))?
    } else if let Some(plugin) = catalog.get(name) {
        plugin
    } else if let Some(refusal) = catalog.refusals().get(name) {
        return Err(refusal.clone());
    } else {
        return Err(Diagnostic::new(
            format!("there is no plugin `{}`", headline(name, 80)),
            "`ralph plugin list` shows those that there are.",
        ));
    };
    if format.json {
        let approval = context.library.approval(plugin).map(|(registry, it)| {
            json!({"registry": registry.name, "reviewer": it.reviewer, "reviewed": it.reviewed})
        });
        let mut summary = summary(plugin);
        summary["interface_version"] = json!(plugin.interface_version());
        summary["approval"] = json!(approval);
        display::json(&summary);
    } else {
        describe(&context.library, plugin);
    }
    Ok(())
}

/// Prints, in plain words, what a plugin is, where it comes from and what it may do.
pub(crate) fn describe(library: &Library, plugin: &Plugin) {
    let info = plugin.info();
    let description = headline(&plugin.manifest.description, 200);
    let title = format!("{} {}: {description}", info.name, info.version);
    display::field("Plugin", &title);
    display::field("From", &headline(&info.source, 300));
    display::field("Digest", &info.digest);
    if let Some((registry, approval)) = library.approval(plugin) {
        let reviewer = headline(&approval.reviewer, 100);
        let date = approval.reviewed.strftime("%F");
        let text = format!("in `{}`, by {reviewer} on {date}", registry.name);
        display::field("Approved", &text);
    }
    display::line("It may:");
    permissions(&plugin.interfaces, &privileges(&plugin.manifest));
}

/// Prints the list that follows "It may:".
pub(super) fn permissions(interfaces: &[Interface], privileges: &[Privilege]) {
    for interface in interfaces {
        display::line(&format!("  - {}", permission_of(*interface)));
    }
    for privilege in privileges {
        display::line(&format!("  - {privilege}"));
    }
}

/// Says what a plugin may do merely by having an interface.
fn permission_of(interface: Interface) -> &'static str {
    match interface {
        Interface::Adapter => {
            "act as an agent, when you choose it: it gets the prompts, and its programs work in \
             the sandbox"
        }
        Interface::Parser => "read what an agent prints",
        Interface::Policy => {
            "carry out a phase that names it, and read the task and the run's changes"
        }
        Interface::Router => {
            "choose among the ways out of a phase that names it, and read the task and the run's \
             changes"
        }
        Interface::Guard => "read the task and the run's changes, and object to them",
        Interface::Tracker => "read and edit your backlogs, and name the commands that check them",
        Interface::WorkSource => "list, claim and update the items of a backlog, when it is chosen",
        Interface::Observer => "follow what happens in your runs, once you turn it on",
    }
}

/// Prints the result of a search: approvals, each with its registry's name.
pub(super) fn approvals(found: &[(&str, &Approval)], format: Format) {
    if format.json {
        let items = found.iter().map(|(registry, approval)| {
            json!({
                "name": approval.name,
                "version": approval.version,
                "registry": registry,
                "description": approval.description,
                "digest": approval.digest,
                "reviewer": approval.reviewer,
            })
        });
        display::json(&Vec::from_iter(items));
    } else if found.is_empty() {
        display::line("No registry has such a plugin.");
    } else {
        let rows = found.iter().map(|(registry, approval)| {
            [
                approval.name.clone(),
                approval.version.to_string(),
                registry.to_string(),
                headline(&approval.reviewer, 40),
                headline(&approval.description, 120),
            ]
        });
        let headings = ["Name", "Version", "Registry", "Reviewer", "What it does"];
        display::table(headings, rows);
    }
}
