//! `ralph plugin add`, `remove`, `update`, `sync` and `search`: the commands that use an installer.
//!
//! Each changes the set of installed plugins wholly or not at all.

use std::cmp::Reverse;
use std::path::PathBuf;

use ralph_config::LOCK_FILE;
use ralph_model::Diagnostic;
use ralph_model::text::{count, headline};
use ralph_registry::{Candidate, Consent, Installer, Library, Logins, Pin, Scope, Source};
use ralph_runtime::Catalog;
use ralph_util::env::text_variable;

use super::{develop, show, turn_on};
use crate::args::{AddArgs, Agreement, Format, RemoveArgs, SyncArgs};
use crate::terminal;
use crate::{ask, display};
use ralph_app::App;

/// Locks the project's library for changes. With a `mirror`, nothing is fetched from elsewhere.
pub(crate) fn installer(context: &App, mirror: Option<PathBuf>) -> Result<Installer, Diagnostic> {
    let sandbox = context.sandbox_off()?.unconfined();
    let mut installer = Installer::new(|| context.open_library(), sandbox, mirror)?;
    installer.logins = Logins::new(text_variable);
    Ok(installer)
}

/// Installs a plugin and pins it: for the project or, outside one, for the user.
pub(super) fn add(args: &AddArgs) -> Result<(), Diagnostic> {
    let context = terminal::app_without_plugins()?;
    let root = &context.project.root;
    let built = develop::built_file(&args.source)?;
    let text = built
        .as_ref()
        .map_or(args.source.as_str().into(), |it| it.to_string_lossy());
    let (source, name) = Source::parse(&text, args.registry.as_deref())?;
    let is_project = root.join(".git").exists() || root.join(".agent").exists();
    let scope = if args.global || !is_project {
        Scope::User
    } else {
        Scope::Project
    };
    let mut installer = installer(&context, None)?;
    // A lock file that cannot be read should stop the command before anything is installed.
    installer.library.lock(scope)?;
    let candidate = installer.resolve(&source, name.as_deref(), args.digest.as_ref())?;
    install(
        &context,
        &installer,
        std::slice::from_ref(&candidate),
        args.agreement,
    )?;
    let Candidate { plugin, pin } = candidate;
    let is_outside = matches!(&pin.source, Source::File { path } if !path.starts_with(root));
    if scope == Scope::Project && is_outside && built.is_none() {
        display::warning(
            "that file lies outside the project, so other machines will not find it; move it in, \
             publish it, or use `--global`",
        );
    }
    let installed = format!("Installed `{}` {}", plugin.manifest.name, pin.version);
    if let Source::File { path } = &pin.source {
        installer.set_following(scope, path, built.is_some())?;
    }
    installer.pin(scope, &plugin.manifest.name, pin)?;
    display::line(&match scope {
        Scope::User => format!("{installed}, for all your projects."),
        Scope::Project if built.is_some() => format!(
            "{installed}, for this project. Others cannot use `{LOCK_FILE}` without that build."
        ),
        Scope::Project => {
            format!("{installed}. Commit `{LOCK_FILE}`; others then run `ralph plugin sync`.")
        }
    });
    if built.is_some() {
        display::line("Each `ralph plugin build` in its folder installs it anew.");
    }
    for paragraph in turn_on::instructions(&plugin.manifest, &plugin.interfaces) {
        display::line("");
        paragraph.lines().for_each(display::line);
    }
    Ok(())
}

/// Takes a plugin out of the project's lock file or, if that lacks it, out of the user's.
pub(super) fn remove(args: &RemoveArgs) -> Result<(), Diagnostic> {
    let name = &args.name;
    let context = terminal::app_without_plugins()?;
    let installer = installer(&context, None)?;
    for scope in [Scope::Project, Scope::User] {
        if (scope == Scope::User || !args.global)
            && let Some(pin) = installer.library.lock(scope)?.plugins.get(name)
        {
            if args.forget {
                installer.library.store.forget(name, pin)?;
            }
            installer.unpin(scope, name)?;
            prune(&context, &installer, pin);
            let file = installer.library.lock_file(scope);
            display::line(&format!("Took `{name}` out of `{}`.", file.display()));
            return Ok(());
        }
    }
    Err(not_installed(name))
}

/// Removes the compiled code of a pin that has been taken out, unless another pin here has it.
pub(super) fn prune(context: &App, installer: &Installer, old: &Pin) {
    for scope in [Scope::Project, Scope::User] {
        let pins = installer
            .library
            .lock(scope)
            .map(|it| it.plugins)
            .unwrap_or_default();
        if pins.values().any(|it| it.digest == old.digest) {
            return;
        }
    }
    context.runtime.prune_cache(&[old.digest.hex()]);
}

fn not_installed(name: &str) -> Diagnostic {
    Diagnostic::new(
        format!("no plugin `{}` has been installed", headline(name, 80)),
        "`ralph plugin list` shows those that there are. A bundled one is part of ralph.",
    )
}

/// Installs and pins what the sources of the named plugins, or else of all, have now.
pub(super) fn update(names: &[String], agreement: Agreement) -> Result<(), Diagnostic> {
    let context = terminal::app_without_plugins()?;
    let mut installer = installer(&context, None)?;
    let mut pins = installer.library.pins()?;
    if let Some(name) = names.iter().find(|it| !pins.contains_key(*it)) {
        return Err(not_installed(name));
    }
    pins.retain(|name, _| names.is_empty() || names.contains(name));
    let mut changed = Vec::new();
    for (name, (_, pin)) in &pins {
        let candidate = installer.update(name, pin)?;
        if candidate.pin.digest != pin.digest {
            changed.push(candidate);
        }
    }
    install(&context, &installer, &changed, agreement)?;
    if changed.is_empty() {
        display::line("There is nothing newer.");
    }
    for Candidate { plugin, pin } in changed {
        let name = &plugin.manifest.name;
        let (scope, old) = &pins[name];
        let version = headline(&old.version, 40);
        let message = format!("`{name}` has gone from {version} to {}.", pin.version);
        installer.pin(*scope, name, pin)?;
        prune(&context, &installer, old);
        display::line(&message);
    }
    Ok(())
}

/// Installs what the lock files pin and the rules require, or exports that as a mirror.
pub(super) fn sync(args: SyncArgs) -> Result<(), Diagnostic> {
    let context = terminal::app_without_plugins()?;
    let mut installer = installer(&context, args.mirror)?;
    let candidates = installer.gather(args.export.is_some())?;
    let plugins = count(candidates.len(), "plugin");
    if let Some(directory) = args.export {
        warn(&installer);
        installer.export(&candidates, &directory)?;
        display::line(&format!(
            "Wrote {plugins} to `{}`, for `ralph plugin sync --mirror`.",
            directory.display()
        ));
    } else {
        install(&context, &installer, &candidates, args.agreement)?;
        installer.pin_required(&candidates)?;
        display::line(&format!("In place, as pinned: {plugins}."));
    }
    Ok(())
}

/// Prints an installer's warnings.
pub(super) fn warn(installer: &Installer) {
    for warning in &installer.warnings {
        display::warning(warning);
    }
}

/// Stores the candidates, but only once the user has agreed to all and all have compiled.
pub(super) fn install(
    context: &App,
    installer: &Installer,
    candidates: &[Candidate],
    agreement: Agreement,
) -> Result<(), Diagnostic> {
    warn(installer);
    for candidate in candidates {
        get_consent(&installer.library, candidate, agreement)?;
    }
    for Candidate { plugin, .. } in candidates {
        let activity = format!("Compiling `{}`", plugin.manifest.name);
        display::with_progress(&activity, || context.runtime.prepare(plugin)).map_err(|error| {
            Diagnostic::new(error.to_string(), "Nothing was installed. Tell its author.")
        })?;
    }
    for candidate in candidates {
        installer.library.store.keep(candidate)?;
    }
    Ok(())
}

/// Shows what a plugin asks for beyond what the user has granted it, and asks whether to grant it.
fn get_consent(
    library: &Library,
    candidate: &Candidate,
    agreement: Agreement,
) -> Result<(), Diagnostic> {
    let plugin = &candidate.plugin;
    let name = &plugin.manifest.name;
    let consent = library.store.consent(candidate);
    match &consent {
        Consent::Given => {}
        Consent::Lacking => show::describe(library, plugin),
        Consent::Outgrown(privileges, interfaces) => {
            display::line(&format!(
                "`{name}` {} asks for more than you have granted it. It may also:",
                plugin.manifest.version
            ));
            show::permissions(interfaces, privileges);
        }
    }
    if Catalog::bundled()?.get(name).is_some() {
        display::line(&format!("It takes the place of the bundled `{name}`."));
    }
    if consent == Consent::Given || agreement.yes || ask::agrees("Grant that?") {
        return Ok(());
    }
    let hint = if ask::is_possible() {
        "Nothing was installed."
    } else {
        "Nothing was installed. To grant it, add `--yes`."
    };
    let message = format!("`{name}` has not been granted what it asks for");
    Err(Diagnostic::new(message, hint))
}

/// Lists the latest version, in each registry, of the plugins that match all of `words`.
pub(super) fn search(words: &[String], format: Format) -> Result<(), Diagnostic> {
    let mut installer = installer(&terminal::app_without_plugins()?, None)?;
    if installer.registry_names().is_empty() {
        return Err(Diagnostic::new(
            "there is no registry to search",
            "Add one with `ralph registry add`.",
        ));
    }
    installer.refresh_all()?;
    let mut found = Vec::new();
    for (registry, _, copy) in installer.library.registries() {
        for approval in copy.into_iter().flat_map(|it| it.approvals()) {
            let text = format!("{} {}", approval.name, approval.description).to_lowercase();
            if words.iter().all(|word| text.contains(&word.to_lowercase())) {
                found.push((registry.as_str(), approval));
            }
        }
    }
    found.sort_by_key(|(registry, it)| (&it.name, *registry, Reverse(&it.version)));
    found.dedup_by_key(|(registry, it)| (&it.name, *registry));
    show::approvals(&found, format);
    Ok(())
}
