//! The bundled skills, for the agents that people use by hand in a project.

use std::path::{Path, PathBuf};

use ralph_config::{Inventory, PRD_GUIDE};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use super::init::back_up;
use crate::display;
use crate::machine::AppContext;

/// Has the real files. Several agents look here themselves.
const DIR: &str = ".agents/skills";
/// Beside a skill that is ralph's, and so may be written anew.
const MARKER: &str = ".ralph-managed.json";

pub(crate) fn bundled() -> [(&'static str, String); 4] {
    [
        ("commit", include_str!("../../skills/commit.md").to_owned()),
        (
            "dev-browser",
            include_str!("../../skills/dev-browser.md").to_owned(),
        ),
        (
            "prd",
            [include_str!("../../skills/prd.md"), PRD_GUIDE].concat(),
        ),
        (
            "ralph-task",
            include_str!("../../skills/ralph-task.md").to_owned(),
        ),
    ]
}

/// Writes them once, and links to them from each agent's directory. A skill of the user's stays as it is.
pub(crate) fn link(machine: &AppContext, renews: bool) -> Result<(), Diagnostic> {
    let (root, files) = (
        &machine.project.root,
        ConfinedFiles::open(&machine.project.root)?,
    );
    let directories: Vec<_> = machine
        .adapters()
        .into_iter()
        .filter_map(|it| Some(&it.skills.as_ref()?[0]))
        .filter(|it| *it != DIR)
        .collect();
    let mut names = Vec::new();
    for (name, text) in bundled() {
        let own = Path::new(DIR).join(name);
        let (file, is_ours) = (own.join("SKILL.md"), root.join(&own).join(MARKER).exists());
        match files.read(&file, DOCUMENT_LIMIT)? {
            Some(_) if !is_ours => continue,
            Some(old) if old == text.as_bytes() || !renews => {}
            old => {
                old.map(|_| back_up(&files, &file)).transpose()?;
                files.write(&file, text.as_bytes())?;
                files.write(
                    &own.join(MARKER),
                    b"{\"format\": 1, \"managed_by\": \"ralph\"}\n",
                )?;
            }
        }
        // A directory that is itself a link is the user's own arrangement.
        for directory in directories
            .iter()
            .map(Path::new)
            .filter(|it| real_path(&root.join(it)) == root.join(it))
        {
            let link = root.join(directory).join(name);
            if link.symlink_metadata().is_err() {
                fs_err::create_dir_all(root.join(directory))?;
                fs_err::os::unix::fs::symlink(
                    directory
                        .iter()
                        .map(|_| "..")
                        .collect::<PathBuf>()
                        .join(&own),
                    link,
                )?;
            }
        }
        names.push(name);
    }
    display::line(&format!(
        "Skills: {} in `{DIR}`, linked from {}",
        list(names),
        list(directories)
    ));
    Ok(())
}
