//! `ralph plugin add`, `remove`, `update` and `sync`. Each changes the installed set wholly or not at all.

use std::path::PathBuf;

use ralph_model::Diagnostic;
use ralph_model::text::{count, headline};
use ralph_registry::{Candidate, Consent, Installer, Scope, Source};
use ralph_runtime::Catalog;

use super::show;
use crate::args::{AddArgs, Agreement, RemoveArgs, SyncArgs};
use crate::machine::AppContext;
use crate::{ask, display};

pub(crate) fn installer(
    machine: &AppContext,
    mirror: Option<PathBuf>,
) -> Result<Installer, Diagnostic> {
    Installer::new(|| machine.open_library(), machine.no_sandbox()?, mirror)
}

pub(super) fn add(args: &AddArgs) -> Result<(), Diagnostic> {
    let machine = AppContext::bare()?;
    let (source, name) = Source::parse(&args.source, args.registry.as_deref())?;
    let is_project = [".git", ".agent"]
        .iter()
        .any(|it| machine.project.root.join(it).exists());
    let scope = if args.global || !is_project {
        Scope::User
    } else {
        Scope::Project
    };
    let mut installer = installer(&machine, None)?;
    installer.library.lock(scope)?;
    let candidate = installer.resolve(&source, name.as_deref(), args.digest.as_ref())?;
    install(&machine, &installer, &[&candidate], args.agreement)?;
    let Candidate { plugin, pin } = candidate;
    let (name, version) = (&plugin.manifest.name, &plugin.manifest.version);
    if scope == Scope::Project
        && matches!(&pin.source, Source::File { path } if !path.starts_with(&machine.project.root))
    {
        display::warning(
            "that file lies outside the project, so other machines will not find it; move it in, publish it, or use `--global`",
        );
    }
    installer.pin(scope, name, Some(pin))?;
    display::line(&match scope {
        Scope::User => format!("Installed `{name}` {version}, for all your projects."),
        Scope::Project => format!(
            "Installed `{name}` {version}. Commit `{}`; others then run `ralph plugin sync`.",
            ralph_config::LOCK_FILE
        ),
    });
    Ok(())
}

pub(super) fn remove(
    RemoveArgs {
        name,
        global,
        forget,
    }: &RemoveArgs,
) -> Result<(), Diagnostic> {
    let installer = installer(&AppContext::bare()?, None)?;
    for scope in [Scope::Project, Scope::User]
        .into_iter()
        .skip((*global).into())
    {
        if let Some(pin) = installer.library.lock(scope)?.plugins.get(name) {
            if *forget {
                installer.forget(name, pin)?;
            }
            installer.pin(scope, name, None)?;
            display::line(&format!(
                "Took `{name}` out of `{}`.",
                installer.library.lock_file(scope).display()
            ));
            return Ok(());
        }
    }
    Err(not_installed(name))
}

fn not_installed(name: &str) -> Diagnostic {
    Diagnostic::new(
        format!("no plugin `{}` has been installed", headline(name, 80)),
        "`ralph plugin list` shows those that there are. A bundled one is part of ralph.",
    )
}

pub(super) fn update(names: &[String], agreement: Agreement) -> Result<(), Diagnostic> {
    let machine = AppContext::bare()?;
    let mut installer = installer(&machine, None)?;
    let pins = installer.library.pins()?;
    names
        .iter()
        .find(|it| !pins.contains_key(*it))
        .map_or(Ok(()), |it| Err(not_installed(it)))?;
    let mut newer = Vec::new();
    for (name, (scope, pin)) in pins
        .iter()
        .filter(|it| names.is_empty() || names.contains(it.0))
    {
        let candidate = installer.resolve(&pin.source, Some(name), None)?;
        newer
            .extend((candidate.pin.digest != pin.digest).then_some((name, *scope, pin, candidate)));
    }
    install(
        &machine,
        &installer,
        &Vec::from_iter(newer.iter().map(|it| &it.3)),
        agreement,
    )?;
    for (name, scope, old, Candidate { pin, .. }) in &newer {
        installer.pin(*scope, name, Some(pin.clone()))?;
        display::line(&format!(
            "`{name}` has gone from {} to {}.",
            headline(&old.version, 40),
            pin.version
        ));
    }
    if newer.is_empty() {
        display::line("There is nothing newer.");
    }
    Ok(())
}

pub(super) fn sync(args: SyncArgs) -> Result<(), Diagnostic> {
    let machine = AppContext::bare()?;
    let mut installer = installer(&machine, args.mirror)?;
    let mut pins = installer.library.pins()?;
    if args.export.is_some() && pins.values().any(|it| it.0 == Scope::Project) {
        pins.retain(|_, it| it.0 == Scope::Project);
    }
    let candidates = pins
        .iter()
        .map(|(name, (_, pin))| installer.reproduce(name, pin))
        .collect::<Result<Vec<_>, _>>()?;
    let plugins = count(candidates.len(), "plugin");
    if let Some(directory) = args.export {
        installer.export(&candidates, &directory)?;
        display::line(&format!(
            "Wrote {plugins} to `{}`, for `ralph plugin sync --mirror`.",
            directory.display()
        ));
        return Ok(());
    }
    install(
        &machine,
        &installer,
        &Vec::from_iter(&candidates),
        args.agreement,
    )?;
    display::line(&format!("In place, as pinned: {plugins}."));
    Ok(())
}

fn install(
    machine: &AppContext,
    installer: &Installer,
    candidates: &[&Candidate],
    agreement: Agreement,
) -> Result<(), Diagnostic> {
    installer
        .warnings
        .iter()
        .for_each(|it| display::warning(it));
    candidates
        .iter()
        .try_for_each(|it| get_consent(installer, it, agreement))?;
    for Candidate { plugin, .. } in candidates {
        let compiled =
            display::with_progress(&format!("Compiling `{}`", plugin.manifest.name), || {
                machine.runtime.prepare(plugin)
            });
        compiled.map_err(|it| {
            Diagnostic::new(it.to_string(), "Nothing was installed. Tell its author.")
        })?;
    }
    candidates.iter().try_for_each(|it| installer.keep(it))
}

fn get_consent(
    installer: &Installer,
    candidate: &Candidate,
    agreement: Agreement,
) -> Result<(), Diagnostic> {
    let (plugin, consent) = (&candidate.plugin, installer.consent(candidate));
    let name = &plugin.manifest.name;
    match &consent {
        Consent::Given => {}
        Consent::Lacking => show::introduce(&installer.library, plugin),
        Consent::Outgrown(privileges, interfaces) => {
            display::line(&format!(
                "`{name}` {} asks for more than you have granted it. It may also:",
                plugin.manifest.version
            ));
            show::powers(interfaces, privileges);
        }
    }
    if Catalog::bundled()?.get(name).is_some() {
        display::line(&format!("It takes the place of the bundled `{name}`."));
    }
    if matches!(consent, Consent::Given) || agreement.yes || ask::agrees("Grant that?") {
        return Ok(());
    }
    let hint = if ask::is_possible() {
        "Nothing was installed."
    } else {
        "Nothing was installed. To grant it, add `--yes`."
    };
    Err(Diagnostic::new(
        format!("`{name}` has not been granted what it asks for"),
        hint,
    ))
}
