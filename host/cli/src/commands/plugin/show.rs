//! `ralph plugin list` and `info`, and the other ways in which plugins are shown.

use std::path::Path;

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_registry::{Approval, Error, Library, PluginError, Privilege, Source, privileges};
use ralph_runtime::Plugin;
use serde_json::{Value, json};

use super::install;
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

/// Describes a plugin: one that loads here, a file, or one that could be installed. It installs,
/// compiles and runs nothing.
pub(super) fn info(text: &str, registry: Option<&str>, format: Format) -> Result<(), Diagnostic> {
    let context = terminal::app()?;
    let catalog = context.runtime.catalog();
    let library = &context.library;
    let pins = library.pins()?;
    let pin = pins
        .get(text)
        .map(|(_, pin)| pin)
        .filter(|_| registry.is_none());
    let show = |library: &Library, plugin: &Plugin| {
        let namesake = catalog.get(&plugin.manifest.name);
        let is_installed = namesake.is_some_and(|it| it.digest() == plugin.digest());
        show_info(library, plugin, is_installed, format);
        Ok(())
    };
    if registry.is_none() {
        if text.ends_with(".wasm") && !text.contains("://") {
            return show(library, &Plugin::open(Path::new(text))?);
        } else if let Some(plugin) = catalog.get(text) {
            return show(library, plugin);
        } else if let Some(refusal) = catalog.refusals().get(text)
            && pin.is_none_or(|it| library.store.has(it))
        {
            return Err(refusal.clone());
        }
    }
    let (source, name) = Source::parse(text, registry)?;
    let mut installer = install::installer(&context, None)?;
    let found = match pin {
        Some(pin) => installer.reproduce(text, pin),
        None => installer.resolve(&source, name.as_deref(), None),
    };
    if let Err(Error::Plugin(PluginError::NoRegistry(name))) = &found {
        return Err(Diagnostic::new(
            format!("there is no plugin `{}`", headline(name, 80)),
            "`ralph plugin list` shows those that there are.",
        ));
    }
    install::warn(&installer);
    show(&installer.library, &found?.plugin)
}

fn show_info(library: &Library, plugin: &Plugin, is_installed: bool, format: Format) {
    if format.json {
        let approval = library.approval(plugin).map(|(registry, it)| {
            json!({"registry": registry.name, "reviewer": it.reviewer, "reviewed": it.reviewed})
        });
        let mut summary = summary(plugin);
        summary["interface_version"] = json!(plugin.interface_version());
        summary["approval"] = json!(approval);
        summary["installed"] = json!(is_installed);
        display::json(&summary);
    } else {
        describe(library, plugin);
        if !is_installed {
            display::line("It is not installed.");
        }
    }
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
            "carry out a phase that names it, and read the task, the run's changes and the files \
             that git sees"
        }
        Interface::Router => {
            "choose among the ways out of a phase that names it, and read the task, the run's \
             changes and the files that git sees"
        }
        Interface::Guard => {
            "read the task, the run's changes and the files that git sees, and object to the changes"
        }
        Interface::Tracker => "read and edit your backlogs, and name the commands that check them",
        Interface::WorkSource => "list, claim and update the items of a backlog, when it is chosen",
        Interface::Observer => "follow what happens in your runs, once you turn it on",
        Interface::Forge => "do on a forge all that your token allows, without seeing the token",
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
