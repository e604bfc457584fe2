//! `ralph install`: copies the templates, and skills for agents, to where people can change them.

use std::path::{Path, PathBuf};

use ralph_config::{Configuration, Flags, Inventory, TEMPLATE_DIR, TEMPLATES};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use crate::args::InstallArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::AppContext;
use crate::prd::shown;

pub(crate) fn run(args: &InstallArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::for_stories()?;
    let mut wanted: Vec<_> = TEMPLATES
        .iter()
        .map(|(name, text)| (Path::new(TEMPLATE_DIR).join(name), (*text).to_owned()))
        .collect();
    let skills = super::skills::bundled();
    for directory in if args.skills {
        skill_dirs(&machine, args)?
    } else {
        Vec::new()
    } {
        wanted.extend(
            skills
                .iter()
                .map(|(name, text)| (directory.join(name).join("SKILL.md"), text.clone())),
        );
    }
    let files = ConfinedFiles::open(&machine.project.root)?;
    for (path, text) in wanted {
        path.parent()
            .filter(|it| it.is_absolute())
            .map_or(Ok(()), fs_err::create_dir_all)?;
        let name = shown(&machine, &path);
        display::line(&match files.read(&path, DOCUMENT_LIMIT)? {
            Some(old) if old == text.as_bytes() => format!("`{name}` is up to date"),
            Some(_) if !args.force => format!("Kept your `{name}`; `--force` replaces it"),
            old => {
                let kept = old
                    .map(|_| super::init::back_up(&files, &path))
                    .transpose()?;
                files.write(&path, text.as_bytes())?;
                format!(
                    "Wrote `{name}`{}",
                    kept.map(|it| format!(", and kept yours as `{}`", shown(&machine, &it)))
                        .unwrap_or_default()
                )
            }
        });
    }
    Ok(Status::Done)
}

fn skill_dirs(machine: &AppContext, args: &InstallArgs) -> Result<Vec<PathBuf>, Diagnostic> {
    let mut known: Vec<_> = machine
        .adapters()
        .into_iter()
        .filter(|it| it.skills.is_some())
        .collect();
    known.sort_by_key(|it| it.rank.unwrap_or(u32::MAX));
    let find = |name: &String| machine.adapter(name)?.skills.as_ref();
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
        names.extend(known.first().map(|it| it.name.clone()));
    }
    let directory = |name: &String| {
        let unknown = || {
            Diagnostic::new(
                format!("ralph does not know where `{name}` keeps skills"),
                format!("Use one of {}.", list(known.iter().map(|it| &it.name))),
            )
        };
        let [in_project, in_home] = find(name).ok_or_else(unknown)?;
        Ok(std::env::home_dir()
            .filter(|_| args.global)
            .map_or_else(|| in_project.into(), |home| real_path(&home.join(in_home))))
    };
    names.iter().map(directory).collect()
}
