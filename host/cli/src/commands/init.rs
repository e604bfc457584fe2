//! `ralph init`: short files that fit the project, a starter task, ignore rules and skills.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ralph_config::{
    Configuration, Flags, Inventory, SETTINGS_FILE, STARTER, TASK_FILE, WORKFLOWS, test_command,
};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{self, list};
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, SandboxSettings};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use super::skills;
use crate::args::InitArgs;
use crate::display;
use crate::exit::Status;
use crate::machine::{AppContext, current_dir};

/// Each has only comments, so that the defaults stay in force and can improve.
const STUBS: [(&str, &str); 3] = [
    ("pipeline", include_str!("../../init/pipeline.toml")),
    ("artifacts", include_str!("../../init/artifacts.toml")),
    ("mcp", include_str!("../../init/mcp.toml")),
];
const USERS_SETTINGS: &str = include_str!("../../init/ralph-workflow.toml");
/// What runs and tools make. None of it can be source or configuration.
const IGNORED: &str = "/.agent/artifacts/ /.agent/tmp/ /.agent/workers/ /.agent/PLAN.md /.agent/ISSUES.md /.agent/*_RESULT.md \
    /.agent/*_DECISION.md /.agent/*.bak* /wt-*/ __pycache__/ .pytest_cache/ .mypy_cache/ .ruff_cache/ .venv/ node_modules/ \
    .phpunit.result.cache .gradle/ .bsp/ .dart_tool/ .terraform/ .vs/ .DS_Store Thumbs.db *.swp";
/// Directories that are build output only beside these files.
const BUILT: [(&str, &str); 9] = [
    ("Cargo.toml", "/target/"),
    ("pom.xml", "/target/"),
    ("build.sbt", "/target/"),
    ("build.gradle", "/build/"),
    ("build.gradle.kts", "/build/"),
    ("mix.exs", "/_build/"),
    ("mix.exs", "/deps/"),
    ("Gemfile", "/.bundle/"),
    ("pubspec.yaml", "/build/"),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    WithSettings,
    /// The project goes by the user's own.
    WithoutSettings,
    /// Replaces the configuration, and keeps the old files.
    Anew,
}

pub(crate) fn run(args: InitArgs, scope: Scope) -> Result<Status, Diagnostic> {
    let (mut machine, here) = (AppContext::here()?, current_dir()?);
    // A directory with tests of its own is a project, unless it lies in one that has been set up.
    let is_set_up = [SETTINGS_FILE, ".agent/pipeline.toml"]
        .iter()
        .any(|it| machine.project.root.join(it).exists());
    if test_command(&here).is_some()
        && !is_set_up
        && !here.ends_with("tests")
        && !here.ends_with("test")
        && scope != Scope::Anew
    {
        machine.project.root.clone_from(&here);
    }
    let root = &machine.project.root;
    let repository = machine.repository(&SandboxSettings::default());
    if scope == Scope::WithSettings
        && repository.is_err()
        && std::env::home_dir().is_some_and(|it| real_path(&it) == *root)
    {
        return Err(Diagnostic::new(
            "this is your home folder, not a project",
            "Change to your project's folder.",
        ));
    }
    let (agents, check, files) = (
        machine.installed_agents(),
        test_command(root),
        ConfinedFiles::open(root)?,
    );
    display::line(&match &agents[..] {
        [] => "Agents: none is installed; `ralph agents` says how to get one".to_owned(),
        _ => format!("Agents: {}", list(&agents)),
    });
    let has_settings =
        scope == Scope::WithSettings || (scope == Scope::Anew && root.join(SETTINGS_FILE).exists());
    display::line(&match check {
        Some(command) if has_settings => format!("Check: `{command}`"),
        Some(command) => format!(
            "Check: `ralph init` declares `{command}`; without a check the work goes unverified"
        ),
        None => "Check: no test command was found; add one, or the work goes unverified".to_owned(),
    });

    let workflow = WORKFLOWS
        .iter()
        .find(|(name, _)| args.template.as_deref() == Some(name))
        .map(|(_, text)| *text);
    let mut wanted =
        Vec::from_iter(has_settings.then(|| (root.join(SETTINGS_FILE), settings(&agents, check))));
    wanted.extend(STUBS.map(|(name, stub)| {
        (
            root.join(format!(".agent/{name}.toml")),
            workflow
                .filter(|_| name == "pipeline")
                .unwrap_or(stub)
                .to_owned(),
        )
    }));
    for directory in machine.project.user_config.iter() {
        wanted.push((
            directory.join("ralph-workflow.toml"),
            USERS_SETTINGS.to_owned(),
        ));
        wanted.extend(STUBS.map(|(name, stub)| {
            (
                directory.join(format!("ralph-workflow-{name}.toml")),
                stub.to_owned(),
            )
        }));
    }
    wanted.extend((scope != Scope::Anew).then(|| (root.join(TASK_FILE), STARTER.to_owned())));
    for (path, text) in wanted {
        let replaces = scope == Scope::Anew || Some(&*text) == workflow;
        let told = place(&files, &path, &text, replaces).map_err(|it| {
            Diagnostic::new(
                it.message,
                "Make room for the file, in a folder that you can write.",
            )
        })?;
        display::line(&told.replace(&format!("{}/", here.display()), ""));
    }
    if scope != Scope::Anew {
        ignore(&files)?;
        skills::link(&machine, false)?;
    }
    let policy = Configuration::read(&machine.project, &Flags::default())
        .and_then(|mut it| it.policy(&machine));
    [policy.err(), repository.err()]
        .iter()
        .flatten()
        .for_each(|it| display::warning(&it.in_sentences()));
    display::line(&format!(
        "\nNext: describe your task in `{TASK_FILE}`, commit what is new, and run `ralph`."
    ));
    Ok(Status::Done)
}

/// Says what it has done.
fn place(
    files: &ConfinedFiles,
    path: &Path,
    text: &str,
    replaces: bool,
) -> Result<String, Diagnostic> {
    let (shown, is_there) = (path.display(), path.symlink_metadata().is_ok());
    if is_there && !replaces {
        return Ok(format!("Kept your `{shown}`"));
    }
    let has_news = |old: &Vec<u8>| {
        *old != text.as_bytes() && STUBS.iter().all(|(_, it)| *old != it.as_bytes())
    };
    let kept = files
        .read(path, DOCUMENT_LIMIT)?
        .filter(has_news)
        .map(|_| back_up(files, path))
        .transpose()?;
    path.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    files.write(path, text.as_bytes())?;
    Ok(kept.iter().fold(format!("Wrote `{shown}`"), |told, it| {
        format!("{told}, and kept yours as `{}`", it.display())
    }))
}

/// Copies it to `NAME.bak` or, since no backup is written over, to `NAME.bak.2` and so on.
pub(super) fn back_up(files: &ConfinedFiles, path: &Path) -> Result<PathBuf, Diagnostic> {
    let names = std::iter::once("bak".to_owned()).chain((2..).map(|it| format!("bak.{it}")));
    let free = names
        .map(|it| path.with_added_extension(it))
        .find(|it| files.absolute(it).symlink_metadata().is_err())
        .unwrap_or_default();
    files.write(
        &free,
        &files.read(path, DOCUMENT_LIMIT)?.unwrap_or_default(),
    )?;
    // It may hold keys.
    fs_err::set_permissions(
        files.absolute(&free),
        fs_err::metadata(files.absolute(path))?.permissions(),
    )?;
    Ok(free)
}

fn ignore(files: &ConfinedFiles) -> Result<(), Diagnostic> {
    let (path, mut added) = (Path::new(".gitignore"), String::new());
    let old = files.read(path, DOCUMENT_LIMIT)?.unwrap_or_default();
    let (present, line_end) = (
        text::decode(&old),
        if old.contains(&b'\r') { "\r\n" } else { "\n" },
    );
    let built = BTreeSet::from_iter(
        BUILT
            .into_iter()
            .filter(|(mark, _)| files.absolute(mark.as_ref()).exists())
            .map(|(_, it)| it),
    );
    let is_there = |line: &str| {
        present
            .lines()
            .any(|it| it.trim().trim_matches('/') == line.trim_matches('/'))
    };
    for line in IGNORED.split(' ').chain(built).filter(|it| !is_there(it)) {
        added += &format!("{line}{line_end}");
    }
    if !added.is_empty() {
        let gap = if old.is_empty() || old.ends_with(b"\n") {
            ""
        } else {
            line_end
        };
        files.write(path, &[&old, gap.as_bytes(), added.as_bytes()].concat())?;
        display::line("Added what runs and tools make to `.gitignore`");
    }
    Ok(())
}

fn settings(agents: &[String], check: Option<&str>) -> String {
    let agent = if agents.is_empty() {
        "# agent = [\"NAME\"]".to_owned()
    } else {
        format!("agent = {agents:?}")
    };
    let off = if check.is_some() { "" } else { "# " };
    let command = check.unwrap_or("make test");
    format!(
        "\
# How ralph works in this project. Flags beat this file, which beats ~/.config/ralph-workflow.toml.

[general]
# The agents to use: when one fails, the next takes over. \"NAME/MODEL\" picks a model.
{agent}
# The most cycles of planning, work and review. A run ends sooner once nothing is left to do.
# developer_iters = 5

# Nothing is committed unless every check passes. Repeat the table for each check.
{off}[[checks]]
{off}command = {command:?}
{off}timeout = \"30m\"

# Other agents for one kind of work: planning, development, analysis or commit.
# [agent_chains]
# commit = [\"NAME/MODEL\"]
"
    )
}
