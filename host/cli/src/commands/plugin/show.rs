//! `ralph plugin list`, `info` and `search`.

use std::path::Path;

use ralph_model::text::headline;
use ralph_model::{Diagnostic, Interface};
use ralph_registry::{Privilege, privileges};
use ralph_runtime::Plugin;
use serde_json::{Value, json};

use super::install::installer;
use crate::args::Format;
use crate::display;
use crate::machine::AppContext;

pub(super) fn list(format: Format) -> Result<(), Diagnostic> {
    let machine = AppContext::here()?;
    let catalog = machine.runtime.catalog();
    if format.json {
        display::json(&Vec::from_iter(catalog.plugins().map(summary)));
    } else {
        let row = |plugin: &Plugin| {
            let info = plugin.info();
            let place = if info.replaces_bundled {
                " (replaces the bundled one)"
            } else {
                ""
            };
            [
                info.name,
                info.version,
                kinds(&info.interfaces),
                info.source + place,
                headline(&plugin.manifest.description, 120),
            ]
        };
        display::table(
            ["Name", "Version", "Kind", "Source", "What it does"],
            catalog.plugins().map(row),
        );
    }
    catalog
        .refusals()
        .values()
        .for_each(|it| display::warning(&it.in_sentences()));
    Ok(())
}

fn summary(plugin: &Plugin) -> Value {
    let mut summary = json!(plugin.info());
    summary["description"] = json!(plugin.manifest.description);
    summary["grants"] = json!(plugin.manifest.grants);
    summary
}

pub(super) fn info(name: &str, format: Format) -> Result<(), Diagnostic> {
    let (machine, of_file) = (
        AppContext::here()?,
        name.ends_with(".wasm")
            .then(|| Plugin::open(Path::new(name)))
            .transpose()?,
    );
    let catalog = machine.runtime.catalog();
    let unknown = || {
        Diagnostic::new(
            format!("there is no plugin `{}`", headline(name, 80)),
            "`ralph plugin list` shows those that there are.",
        )
    };
    let plugin = of_file.as_ref().or(catalog.get(name).map(AsRef::as_ref));
    let plugin = plugin.ok_or_else(|| {
        catalog
            .refusals()
            .get(name)
            .cloned()
            .unwrap_or_else(unknown)
    })?;
    if format.json {
        let mut summary = summary(plugin);
        summary["interface_version"] = json!(plugin.interface_version());
        summary["approval"] = json!(machine.library.approval(plugin).map(|(registry, it)| json!({"registry": registry.name, "reviewer": it.reviewer, "reviewed": it.reviewed})));
        display::json(&summary);
    } else {
        introduce(&machine.library, plugin);
    }
    Ok(())
}

/// In plain words.
pub(crate) fn introduce(library: &ralph_registry::Library, plugin: &Plugin) {
    let info = plugin.info();
    display::field(
        "Plugin",
        &format!(
            "{} {}: {}",
            info.name,
            info.version,
            headline(&plugin.manifest.description, 200)
        ),
    );
    display::field("From", &headline(&info.source, 300));
    display::field("Digest", &info.digest);
    if let Some((registry, approval)) = library.approval(plugin) {
        display::field(
            "Approved",
            &format!(
                "in `{}`, by {} on {}",
                registry.name,
                headline(&approval.reviewer, 100),
                approval.reviewed.strftime("%F")
            ),
        );
    }
    display::line("It may:");
    powers(&plugin.interfaces, &privileges(&plugin.manifest));
}

pub(super) fn powers(interfaces: &[Interface], privileges: &[Privilege]) {
    let of_kind = |interface: &Interface| match interface {
        Interface::Adapter => {
            "act as an agent, when you choose it: it gets the prompts, and its programs work in the sandbox"
        }
        Interface::Parser => "read what an agent prints",
        Interface::Policy => {
            "carry out a phase that names it, and read the task and the run's changes"
        }
        Interface::Router => {
            "choose among the ways out of a phase that names it, and read the task and the run's changes"
        }
        Interface::Guard => "read the task and the run's changes, and object to them",
        Interface::Tracker => "read and edit your backlogs, and name the commands that check them",
    };
    let all = interfaces
        .iter()
        .map(|it| of_kind(it).to_owned())
        .chain(privileges.iter().map(ToString::to_string));
    all.for_each(|it| display::line(&format!("  - {it}")));
}

fn kinds(interfaces: &[Interface]) -> String {
    Vec::from_iter(interfaces.iter().map(ToString::to_string)).join(", ")
}

pub(super) fn search(words: &[String], format: Format) -> Result<(), Diagnostic> {
    let mut installer = installer(&AppContext::bare()?, None)?;
    if installer.library.registries().next().is_none() {
        return Err(Diagnostic::new(
            "there is no registry to search",
            "Add one with `ralph registry add`.",
        ));
    }
    installer.refresh_all()?;
    let mut found = Vec::from_iter(
        installer
            .library
            .registries()
            .filter_map(|it| it.2)
            .flat_map(|registry| registry.approvals().map(|it| (&registry.name, it))),
    );
    found.retain(|(_, it)| {
        let text = format!("{} {}", it.name, it.description).to_lowercase();
        words.iter().all(|word| text.contains(&word.to_lowercase()))
    });
    found.sort_by_key(|(registry, it)| (&it.name, *registry, std::cmp::Reverse(&it.version)));
    found.dedup_by_key(|(registry, it)| (&it.name, *registry));
    if format.json {
        let item = |(registry, it): &(_, &ralph_registry::Approval)| json!({"name": it.name, "version": it.version, "registry": registry, "description": it.description, "digest": it.digest, "reviewer": it.reviewer});
        display::json(&Vec::from_iter(found.iter().map(item)));
    } else if found.is_empty() {
        display::line("No registry has such a plugin.");
    } else {
        let rows = found.iter().map(|(registry, it)| {
            [
                it.name.clone(),
                it.version.to_string(),
                (*registry).clone(),
                headline(&it.reviewer, 40),
                headline(&it.description, 120),
            ]
        });
        display::table(
            ["Name", "Version", "Registry", "Reviewer", "What it does"],
            rows,
        );
    }
    Ok(())
}
