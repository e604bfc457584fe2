//! Finds a project's PRD, and has a tracker read it.

use std::path::{Path, PathBuf};

use ralph_config::Inventory;
use ralph_engine::locate_fault;
use ralph_model::ports::{Plugins, ProjectFiles};
use ralph_model::text::{FileEncoding, list};
use ralph_model::{BACKLOG_LIMIT, Backlog, Diagnostic, Interface};
use ralph_workspace::ConfinedFiles;

use crate::args::absolute;
use crate::ask;
use crate::machine::AppContext;

pub(crate) struct Prd {
    pub path: PathBuf,
    pub tracker: String,
    pub backlog: Backlog,
}

impl Prd {
    /// The named one, or else the project's. Of several, a person at a terminal can choose; elsewhere it is
    /// the only one that has work left.
    pub(crate) fn locate(
        machine: &AppContext,
        named: Option<&Path>,
    ) -> Result<PathBuf, Diagnostic> {
        if let Some(path) = named {
            return Ok(absolute(path));
        }
        let found = machine.story_settings()?.find_prds()?;
        let names: Vec<_> = found.iter().map(|path| shown(machine, path)).collect();
        match &found[..] {
            [] => Err(Diagnostic::new(
                format!("there is no PRD in `{}`", machine.project.root.display()),
                "Have one written with `ralph prd \"what to build\"`, or name yours with `--prd PATH`.",
            )),
            [only] => Ok(absolute(only)),
            _ => {
                let is_open = |path: &&PathBuf| {
                    Self::read(machine, absolute(path))
                        .map_or(true, |it| it.backlog.unfinished().next().is_some())
                };
                let only_open = || {
                    <[_; 1]>::try_from(Vec::from_iter(found.iter().filter(is_open)))
                        .ok()
                        .map(|[it]| it)
                };
                let chosen = if ask::is_possible() {
                    ask::choice("Which PRD?", &names).map(|at| &found[at])
                } else {
                    only_open()
                };
                chosen.map(|it| absolute(it)).ok_or_else(|| {
                    Diagnostic::new(
                        format!("there are several PRDs: {}", list(&names)),
                        "Name one with `--prd PATH`.",
                    )
                })
            }
        }
    }

    pub(crate) fn read(machine: &AppContext, path: PathBuf) -> Result<Self, Diagnostic> {
        let hint = "Name a PRD of up to 64 MiB with `--prd PATH`.";
        match ConfinedFiles::open(&machine.project.root)?.read(&path, BACKLOG_LIMIT) {
            Ok(Some(bytes)) => Self::parse(machine, path, &bytes),
            Ok(None) => Err(Diagnostic::new(
                format!("there is no file `{}`", path.display()),
                "Correct the path, or have a PRD written with `ralph prd`.",
            )),
            Err(error) => Err(Diagnostic::new(error.to_string(), hint)),
        }
    }

    pub(crate) fn parse(
        machine: &AppContext,
        path: PathBuf,
        bytes: &[u8],
    ) -> Result<Self, Diagnostic> {
        let (name, content) = (
            path.file_name().unwrap_or_default().to_string_lossy(),
            FileEncoding::of(bytes).decode(bytes),
        );
        let unusable = |fault: &str, hint: &str| Diagnostic::new(locate_fault(&path, fault), hint);
        for tracker in machine.plugins(Interface::Tracker) {
            let read = machine.runtime.read_backlog(&tracker, &name, &content)?;
            let Some(backlog) = read.map_err(|fault| unusable(&fault, "Correct the file."))? else {
                continue;
            };
            return match backlog.defect() {
                Some(defect) => Err(unusable(
                    &defect,
                    "A PRD needs from 1 to 100,000 stories, each with an id of its own.",
                )),
                None => Ok(Self {
                    path,
                    tracker,
                    backlog,
                }),
            };
        }
        Err(unusable(
            "no tracker reads its format",
            "Use a `.json` PRD or a `.md` checklist.",
        ))
    }
}

/// From the project, if it lies in there.
pub(crate) fn shown(machine: &AppContext, path: &Path) -> String {
    path.strip_prefix(&machine.project.root)
        .unwrap_or(path)
        .display()
        .to_string()
}
