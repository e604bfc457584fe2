//! `ralph init`: writes short files that fit the project, a starter task, ignore rules and skills.

use std::io;
use std::path::{Path, PathBuf};

use ralph_config::{Flags, Inventory, SETTINGS_FILE, STARTER, TASK_FILE, WORKFLOWS, test_command};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::list;
use ralph_model::{DOCUMENT_LIMIT, Diagnostic, SandboxSettings};
use ralph_process::real_path;
use ralph_workspace::ConfinedFiles;

use super::backup::replace;
use super::skills::link_skills;
use crate::app::App;

/// Files that have only comments, so that the defaults stay in force and can improve.
const STUBS: [(&str, &str); 3] = [
    ("pipeline", include_str!("../../init/pipeline.toml")),
    ("artifacts", include_str!("../../init/artifacts.toml")),
    ("mcp", include_str!("../../init/mcp.toml")),
];
const USER_SETTINGS: &str = include_str!("../../init/ralph-workflow.toml");

/// Patterns for what runs and tools make. None can match source or configuration.
const IGNORED: &str = "/.agent/artifacts/ /.agent/tmp/ /.agent/workers/ /.agent/PLAN.md \
    /.agent/ISSUES.md /.agent/*_RESULT.md /.agent/*_DECISION.md /.agent/*.bak* /wt-*/ __pycache__/ \
    .pytest_cache/ .mypy_cache/ .ruff_cache/ .venv/ node_modules/ .phpunit.result.cache .gradle/ \
    .bsp/ .dart_tool/ .terraform/ .vs/ .DS_Store Thumbs.db *.swp";

/// Patterns that match build artifacts only in a project that has one of the files beside them.
const IGNORED_BESIDE: [(&str, &str); 5] = [
    ("/.bundle/", "Gemfile"),
    ("/_build/", "mix.exs"),
    ("/build/", "build.gradle build.gradle.kts pubspec.yaml"),
    ("/deps/", "mix.exs"),
    ("/target/", "Cargo.toml pom.xml build.sbt"),
];

/// Which files `init` writes.
#[derive(Clone, Copy, PartialEq)]
pub enum InitScope {
    /// All that are missing.
    WithSettings,
    /// All but the project's settings, so that it goes by the user's.
    WithoutSettings,
    /// Only the configuration, which it replaces after backing it up.
    Regenerate,
}

/// Sets up the project. `template` names a ready-made pipeline to start from.
pub fn init(mut app: App, scope: InitScope, template: Option<&str>) -> Result<(), Diagnostic> {
    let here = crate::current_dir()?;
    let regenerates = scope == InitScope::Regenerate;
    // A directory with tests of its own is a project, unless it lies in one that has been set up.
    let has_file = |name| app.project.root.join(name).exists();
    let is_set_up = has_file(SETTINGS_FILE) || has_file(".agent/pipeline.toml");
    let is_test_dir = here.ends_with("tests") || here.ends_with("test");
    if test_command(&here).is_some() && !is_set_up && !is_test_dir && !regenerates {
        app.project.root.clone_from(&here);
    }
    let root = &app.project.root;
    let repository = app.repository(&SandboxSettings::default());
    let is_home = std::env::home_dir().is_some_and(|it| real_path(&it) == *root);
    if scope == InitScope::WithSettings && repository.is_err() && is_home {
        let message = "this is your home folder, not a project";
        return Err(Diagnostic::new(message, "Change to your project's folder."));
    }

    let agents = app.installed_agents();
    let check = test_command(root);
    let writes_settings =
        scope == InitScope::WithSettings || (regenerates && root.join(SETTINGS_FILE).exists());
    if agents.is_empty() {
        app.say("Agents: none is installed; `ralph agents` says how to get one");
    } else {
        app.say(format!("Agents: {}", list(&agents)));
    }
    app.say(match check {
        Some(command) if writes_settings => format!("Check: `{command}`"),
        Some(command) => format!(
            "Check: `ralph init` declares `{command}`; without a check the work goes unverified"
        ),
        None => "Check: no test command was found; add one, or the work goes unverified".to_owned(),
    });

    let files = ConfinedFiles::open(root)?;
    let write = |path: PathBuf, text: &str, overwrite: bool| {
        let report = write_file(&files, &path, text, overwrite, &here).map_err(|error| {
            let hint = "Make room for the file, in a folder that you can write.";
            Diagnostic::new(Diagnostic::from(error).message, hint)
        });
        report.map(|report| app.say(report))
    };
    if writes_settings {
        write(
            root.join(SETTINGS_FILE),
            &project_settings(&agents, check),
            regenerates,
        )?;
    }
    let chosen = WORKFLOWS.iter().find(|(name, _)| template == Some(name));
    for (name, stub) in STUBS {
        let path = root.join(format!(".agent/{name}.toml"));
        match chosen {
            Some((_, pipeline)) if name == "pipeline" => write(path, pipeline, true)?,
            _ => write(path, stub, regenerates)?,
        }
    }
    if let Some(directory) = &app.project.user_config {
        write(
            directory.join("ralph-workflow.toml"),
            USER_SETTINGS,
            regenerates,
        )?;
        for (name, stub) in STUBS {
            let path = directory.join(format!("ralph-workflow-{name}.toml"));
            write(path, stub, regenerates)?;
        }
    }
    if !regenerates {
        write(root.join(TASK_FILE), STARTER, /* overwrite */ false)?;
        if extend_gitignore(&files)? {
            app.say("Added what runs and tools make to `.gitignore`");
        }
        link_skills(&app, /* should_renew */ false)?;
    }

    let pipeline = app
        .configuration(&Flags::default())
        .and_then(|mut it| it.inspect_pipeline(&app));
    let errors = pipeline.err().into_iter().chain(repository.err());
    app.warn_of_each(errors.map(|it| it.in_sentences()));
    app.say(format!(
        "\nNext: describe your task in `{TASK_FILE}`, commit what is new, and run `ralph`."
    ));
    Ok(())
}

/// Writes a file that is missing or, with `overwrite`, any. Returns a line that says what it did.
fn write_file(
    files: &ConfinedFiles,
    path: &Path,
    text: &str,
    overwrite: bool,
    here: &Path,
) -> io::Result<String> {
    let name = |path: &Path| {
        path.strip_prefix(here)
            .unwrap_or(path)
            .display()
            .to_string()
    };
    if path.symlink_metadata().is_ok() && !overwrite {
        return Ok(format!("Kept your `{}`", name(path)));
    }
    let is_users_own = |old: Vec<u8>| {
        old != text.as_bytes() && STUBS.iter().all(|(_, stub)| old != stub.as_bytes())
    };
    let keeps_old = files.read(path, DOCUMENT_LIMIT)?.is_some_and(is_users_own);
    replace(files, path, text, keeps_old, name)
}

/// Adds the patterns that `.gitignore` lacks, with the file's own line ends. Returns whether it
/// did.
fn extend_gitignore(files: &ConfinedFiles) -> io::Result<bool> {
    let path = Path::new(".gitignore");
    let mut content = files.read(path, DOCUMENT_LIMIT)?.unwrap_or_default();
    let text = ralph_model::text::decode(&content);
    let present = Vec::from_iter(text.lines().map(|it| it.trim().trim_matches('/')));
    let mut patterns = Vec::from_iter(IGNORED.split(' '));
    for (pattern, signs) in IGNORED_BESIDE {
        if signs
            .split(' ')
            .any(|it| files.absolute(it.as_ref()).exists())
        {
            patterns.push(pattern);
        }
    }
    patterns.retain(|it| !present.contains(&it.trim_matches('/')));
    if patterns.is_empty() {
        return Ok(false);
    }
    let line_end = if content.contains(&b'\r') {
        "\r\n"
    } else {
        "\n"
    };
    if !content.is_empty() && !content.ends_with(b"\n") {
        content.extend(line_end.as_bytes());
    }
    content.extend((patterns.join(line_end) + line_end).as_bytes());
    files.write(path, &content).map(|()| true)
}

/// The text of a project's settings. What is not known yet is there as a comment.
fn project_settings(agents: &[String], check: Option<&str>) -> String {
    let agent = match agents {
        [] => "# agent = [\"NAME\"]".to_owned(),
        _ => format!("agent = {agents:?}"),
    };
    format!(
        include_str!("../../init/project-settings.toml.in"),
        agent = agent,
        off = if check.is_some() { "" } else { "# " },
        command = check.unwrap_or("make test"),
    )
}
