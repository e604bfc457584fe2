//! The bundled skills, for the agents that people use by hand in a project.

use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_config::{Inventory, PRD_GUIDE};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use super::backup::back_up;
use crate::app::App;

/// The directory that holds the real files. Several agents look there themselves.
const DIR: &str = ".agents/skills";
/// The file that marks a skill as ralph's, which may therefore be written anew.
const MARKER: &str = ".ralph-managed.json";

/// Each skill's name and text.
pub(super) fn bundled() -> [(&'static str, String); 4] {
    [
        ("commit", include_str!("../../skills/commit.md").into()),
        (
            "dev-browser",
            include_str!("../../skills/dev-browser.md").into(),
        ),
        (
            "prd",
            [include_str!("../../skills/prd.md"), PRD_GUIDE].concat(),
        ),
        (
            "ralph-task",
            include_str!("../../skills/ralph-task.md").into(),
        ),
    ]
}

/// Writes the skills once, and links to them from each agent's directory. With `should_renew` it
/// replaces those of its own that have changed. A skill of the user's always stays as it is.
pub fn link_skills(app: &App, should_renew: bool) -> Result<(), Diagnostic> {
    let root = &app.project.root;
    let files = ConfinedFiles::open(root)?;
    let agent_dirs = app
        .adapters()
        .into_iter()
        .filter_map(|it| Some(&it.skills.as_ref()?[0]));
    let agent_dirs = Vec::from_iter(agent_dirs.filter(|it| *it != DIR));
    let mut names = Vec::new();
    for (name, text) in bundled() {
        let skill_dir = Path::new(DIR).join(name);
        let file = skill_dir.join("SKILL.md");
        let marker = skill_dir.join(MARKER);
        let old = files.read(&file, DOCUMENT_LIMIT)?;
        if old.is_some() && !root.join(&marker).exists() {
            continue;
        }
        if old
            .as_ref()
            .is_none_or(|old| should_renew && old != text.as_bytes())
        {
            if old.is_some() {
                back_up(&files, &file)?;
            }
            files.write(&file, text.as_bytes())?;
            files.write(&marker, b"{\"format\": 1, \"managed_by\": \"ralph\"}\n")?;
        }
        for relative in &agent_dirs {
            let directory = root.join(relative);
            let link = directory.join(name);
            // A directory that is itself a link is the user's own arrangement.
            if real_path(&directory) == directory && link.symlink_metadata().is_err() {
                let up_to_root: PathBuf = Path::new(relative).iter().map(|_| "..").collect();
                fs::create_dir_all(directory)?;
                fs::os::unix::fs::symlink(up_to_root.join(&skill_dir), link)?;
            }
        }
        names.push(name);
    }
    let names = list(names);
    app.say(format!(
        "Skills: {names} in `{DIR}`, linked from {}",
        list(agent_dirs)
    ));
    Ok(())
}
