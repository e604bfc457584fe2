//! `ralph install`: copies the story templates, and skills, to where people can change them.

use std::path::{Path, PathBuf};

use ralph_compat::story_settings::TEMPLATES;
use ralph_config::{Flags, Inventory, TEMPLATE_DIR};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use super::{backup, skills};
use crate::app::App;

/// What `install` is to copy.
pub struct InstallRequest<'a> {
    /// Whether to copy the skills as well as the templates.
    pub skills: bool,
    /// The agents that get the skills. By default they are those that build stories.
    pub agents: &'a [String],
    /// Whether the skills go in the user's home, and not in the project.
    pub global: bool,
    /// Whether to replace a file that the user has changed.
    pub force: bool,
}

/// Copies the files, and says of each what it did.
pub fn install(app: &App, request: &InstallRequest<'_>) -> Result<(), Diagnostic> {
    let in_project =
        |(name, text): (&str, &str)| (Path::new(TEMPLATE_DIR).join(name), text.to_owned());
    let mut wanted = Vec::from(TEMPLATES.map(in_project));
    if request.skills {
        for directory in skill_dirs(app, request)? {
            let place = |(name, text)| (directory.join(name).join("SKILL.md"), text);
            wanted.extend(skills::bundled().map(place));
        }
    }
    let files = ConfinedFiles::open(&app.project.root)?;
    for (path, text) in wanted {
        let name = app.relative(&path);
        app.say(match files.read(&path, DOCUMENT_LIMIT)? {
            Some(old) if old == text.as_bytes() => format!("`{name}` is up to date"),
            Some(_) if !request.force => format!("Kept your `{name}`; `--force` replaces it"),
            old => backup::replace(&files, &path, &text, old.is_some(), |it| app.relative(it))?,
        });
    }
    Ok(())
}

/// The directories in which the chosen agents look for skills.
fn skill_dirs(app: &App, request: &InstallRequest<'_>) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut known = app.adapters();
    known.retain(|it| it.skills.is_some());
    known.sort_by_key(|it| it.rank.unwrap_or(u32::MAX));
    let dirs_of = |name: &String| app.adapter(name)?.skills.as_ref();
    let mut names = request.agents.to_vec();
    if names.is_empty() {
        let mut configuration = app.configuration(&Flags::default())?;
        let chain = app.story_settings()?.chain(&mut configuration, app);
        let agents = chain.into_iter().flat_map(|it| it.agents);
        names.extend(agents.map(|it| it.state_of.unwrap_or(it.adapter)));
        names.retain(|name| dirs_of(name).is_some());
    }
    if names.is_empty() {
        names.extend(known.first().map(|it| it.name.clone()));
    }
    let directory = |name: &String| {
        let [in_project, in_home] = dirs_of(name).ok_or(Diagnostic::new(
            format!("ralph does not know where `{name}` keeps skills"),
            format!("Use one of {}.", list(known.iter().map(|it| &it.name))),
        ))?;
        Ok(match std::env::home_dir() {
            Some(home) if request.global => real_path(&home.join(in_home)),
            _ => in_project.into(),
        })
    };
    names.iter().map(directory).collect()
}
