//! `ralph install`: copies the templates, and skills for agents, to where people can change them.

use std::path::{Path, PathBuf};

use ralph_config::{Configuration, Flags, PRD_GUIDE, TEMPLATE_DIR, TEMPLATES};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Problem};
use ralph_workspace::ConfinedFiles;

use crate::args::InstallArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::{Machine, resolve};
use crate::prd::shown;

/// Where each tool looks for skills: in a project, and in the home folder.
const SKILL_FOLDERS: [(&str, &str, &str); 4] = [
    ("claude", ".claude/skills", ".claude/skills"),
    ("codex", ".codex/skills", ".codex/skills"),
    ("droid", ".factory/skills", ".factory/skills"),
    ("opencode", ".opencode/skills", ".local/share/opencode/skills"),
];

pub(crate) fn run(args: &InstallArgs) -> Result<Status, Problem> {
    let machine = Machine::for_stories()?;
    let mut wanted: Vec<_> = TEMPLATES
        .iter()
        .map(|(name, text)| (Path::new(TEMPLATE_DIR).join(name), (*text).to_owned()))
        .collect();
    let skills = [
        ("commit", include_str!("../../skills/commit.md").to_owned()),
        ("dev-browser", include_str!("../../skills/dev-browser.md").to_owned()),
        ("prd", [include_str!("../../skills/prd.md"), PRD_GUIDE].concat()),
    ];
    for folder in if args.skills { skill_folders(&machine, args)? } else { Vec::new() } {
        wanted.extend(
            skills.iter().map(|(name, text)| (folder.join(name).join("SKILL.md"), text.clone())),
        );
    }
    let files = ConfinedFiles::open(&machine.project.root)?;
    for (path, text) in wanted {
        path.parent().filter(|it| it.is_absolute()).map_or(Ok(()), fs_err::create_dir_all)?;
        let name = shown(&machine, &path);
        display::line(&match files.read(&path, DOCUMENT_LIMIT)? {
            Some(old) if old == text.as_bytes() => format!("`{name}` is up to date"),
            Some(_) if !args.force => format!("Kept your `{name}`; `--force` replaces it"),
            old => {
                old.iter()
                    .try_for_each(|old| files.write(&path.with_added_extension("bak"), old))?;
                files.write(&path, text.as_bytes())?;
                format!(
                    "Wrote `{name}`{}",
                    if old.is_some() { ", and kept yours as `.bak`" } else { "" }
                )
            }
        });
    }
    Ok(Status::Done)
}

fn skill_folders(machine: &Machine, args: &InstallArgs) -> Result<Vec<PathBuf>, Problem> {
    let find = |name: &String| SKILL_FOLDERS.into_iter().find(|(it, ..)| it == name);
    let mut names = args.agent.clone();
    if names.is_empty() {
        let chain = Configuration::read(&machine.project, &Flags::default())?.story_chain(
            &machine.story_settings()?,
            &["AGENT_CMD"],
            machine,
        );
        names.extend(
            chain
                .into_iter()
                .flat_map(|it| it.agents)
                .map(|it| it.state_of.unwrap_or(it.adapter))
                .filter(|it| find(it).is_some()),
        );
    }
    if names.is_empty() {
        names.push(SKILL_FOLDERS[0].0.to_owned());
    }
    let folder = |name: &String| {
        let unknown = || {
            Problem::new(
                format!("ralph does not know where `{name}` keeps skills"),
                format!("Use one of {}.", list(SKILL_FOLDERS.map(|it| it.0))),
            )
        };
        let (_, in_project, in_home) = find(name).ok_or_else(unknown)?;
        Ok(std::env::home_dir()
            .filter(|_| args.global)
            .map_or_else(|| in_project.into(), |home| resolve(&home.join(in_home))))
    };
    names.iter().map(folder).collect()
}
