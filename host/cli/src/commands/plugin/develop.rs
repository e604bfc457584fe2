//! A plugin that was added by its project's folder: each build installs it anew.

use std::path::{Path, PathBuf};

use ralph_app::App;
use ralph_model::Diagnostic;
use ralph_registry::{Consent, Follower, Pin, Scope, Source};

use super::install::{install, installer, prune};
use crate::args::Agreement;
use crate::authoring::{MANIFEST, PluginProject};
use crate::display;

/// Returns the built plugin's file, if what the user has typed is a folder.
pub(super) fn built_file(source: &str) -> Result<Option<PathBuf>, Diagnostic> {
    let directory = Path::new(source);
    if !directory.is_dir() {
        return Ok(None);
    }
    // A folder in a cloned project must not take the place of a registry's plugin.
    if !source.contains('/') && !source.starts_with('.') {
        if directory.join(MANIFEST).exists() {
            display::note(&format!(
                "To add the folder `{source}`, write `./{source}`."
            ));
        }
        return Ok(None);
    }
    let project = PluginProject::read(&directory.canonicalize()?.join(MANIFEST))?;
    // A build runs the project's code outside the sandbox, so adding never starts one.
    let command = format!("`ralph plugin build {source}`");
    if !project.output().is_file() {
        let message = format!("`{}` has not been built", project.manifest.name);
        return Err(Diagnostic::new(message, format!("Run {command} first.")));
    }
    if project.is_stale() {
        display::warning(&format!("its source has changed since the last {command}"));
    }
    Ok(Some(project.output()))
}

/// Installs the plugin `name`, which has just been written to `file`, wherever its folder has been
/// added. One place that refuses it does not keep it from the others.
pub(super) fn pick_up(context: &App, name: &str, file: &Path) -> Result<(), Diagnostic> {
    let file = std::path::absolute(file)?;
    let directory = file.parent().unwrap_or(&file).canonicalize()?;
    let file = directory.join(file.file_name().unwrap_or_default());
    let mut result = Ok(());
    for follower in context.open_library()?.followers(&file)? {
        result = result.and(reinstall(context, name, &file, follower));
    }
    result
}

fn reinstall(context: &App, name: &str, file: &Path, follower: Follower) -> Result<(), Diagnostic> {
    let mut context = context.clone();
    let mut scope = Scope::User;
    let mut place = "for all your projects".to_owned();
    if let Some(project) = follower.project {
        scope = Scope::Project;
        place = format!("in `{}`", project.display());
        context.project.root = project;
    }
    let mut installer = installer(&context, None)?;
    let lock = installer.library.lock(scope)?;
    let is_of_file = |pin: &&Pin| matches!(&pin.source, Source::File { path } if context.project.root.join(path) == file);
    let Some(old) = lock.plugins.get(name).filter(is_of_file) else {
        return Ok(());
    };
    let not_installed = |error: Diagnostic| Diagnostic {
        message: format!("the build is not installed {place}, since {error}"),
        ..error
    };
    let source = Source::File {
        path: file.to_owned(),
    };
    let resolved = installer.resolve(&source, Some(name), None);
    let candidate = resolved.map_err(|error| not_installed(error.into()))?;
    let has_consent = installer.library.store.consent(&candidate) == Consent::Given;
    let candidates = std::slice::from_ref(&candidate);
    install(&context, &installer, candidates, Agreement { yes: false }).map_err(|mut error| {
        if !has_consent {
            let flag = if scope == Scope::User {
                " --global"
            } else {
                ""
            };
            let folder = file.parent().unwrap_or(file).display();
            error.hint = Some(format!(
                "To grant it, use `ralph plugin add{flag} {folder}` there."
            ));
        }
        not_installed(error)
    })?;
    installer.pin(scope, name, candidate.pin)?;
    prune(&context, &installer, old);
    display::line(&format!("Installed it {place}."));
    Ok(())
}
