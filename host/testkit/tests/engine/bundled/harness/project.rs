//! The description of a project: its files, flags, agent and checks.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use ralph_compat::story_settings::StorySettings;
use ralph_config::{Configuration, Flags, LoopFlags, Mode, SETTINGS_FILE, StoryFlags};
use ralph_model::{BacklogFileSpec, BacklogOrigin, Check, Diagnostic, Workflow};
use ralph_testkit::{Files, PROJECT};
use serde_json::{Value, json};

use super::agent::Agent;
use super::plugins::{Installed, SCRIPT, read_backlog, tracker_for};

/// The usual place of a build's backlog.
pub(crate) const PRD: &str = ".agents/tasks/prd.json";
/// The project's changes to the default pipeline.
pub(crate) const PIPELINE_FILE: &str = ".agent/pipeline.toml";
/// The project's settings for builds.
pub(crate) const CONFIG_SH: &str = ".agents/ralph/config.sh";

type AgentScript = dyn Fn(&Agent<'_>) + Send + Sync;
type CheckScript = dyn Fn(&Check, &mut Files) -> Result<(), String> + Send + Sync;

/// A project whose user has the script `custom` as their agent, and is about to start a run.
#[derive(Clone)]
pub(crate) struct Project {
    pub(super) flags: Flags,
    task: String,
    /// The configuration files, by their paths from the project.
    configuration: Files,
    /// The files in the user's first commit.
    pub(super) committed: Files,
    /// The files that the user has not committed.
    pub(super) uncommitted: Files,
    /// The backlog's path, which matters only to a build.
    pub(super) backlog: String,
    /// The agent's scripts, by phase. Other phases get [`Agent::do_usual_work`].
    pub(super) scripts: BTreeMap<String, Arc<AgentScript>>,
    pub(super) check: Arc<CheckScript>,
}

impl Project {
    /// Returns a project for one cycle of the default pipeline.
    pub(crate) fn pipeline() -> Self {
        Self::new(Mode::Pipeline).flags(|flags| flags.cycles = Some(1))
    }

    /// Returns a project for a loop with no pause between its iterations.
    pub(crate) fn looping() -> Self {
        Self::new(Mode::Loop(LoopFlags {
            memory: "/loop/memory.md".into(),
            max_iterations: 50,
            ..LoopFlags::default()
        }))
    }

    /// Returns a project for a build of this committed backlog.
    pub(crate) fn build(prd: Value) -> Self {
        Self::build_from(PRD, &format!("{prd:#}\n"))
    }

    /// Returns a project for a build of a committed backlog at any path.
    pub(crate) fn build_from(path: &str, text: &str) -> Self {
        let mut project = Self::new(Mode::Stories(StoryFlags::default())).file(path, text);
        project.backlog = path.to_owned();
        project
    }

    /// Returns a project for a build of the stories `B`, which depends on `A`, then `A` and `C`.
    /// Its gate fails if the file `broken` exists.
    pub(crate) fn three_stories() -> Self {
        let story = |id: &str, depends_on: &[&str]| {
            let title = format!("Write {id}");
            json!({"id": id, "title": title, "status": "open", "dependsOn": depends_on})
        };
        Self::build(json!({
            "version": 1,
            "project": "Letters",
            "qualityGates": ["test ! -e broken"],
            "stories": [story("B", &["A"]), story("A", &[]), story("C", &[])],
        }))
    }

    fn new(mode: Mode) -> Self {
        Self {
            flags: Flags {
                mode,
                ..Flags::default()
            },
            task: "Write hello.txt.".to_owned(),
            configuration: Files::new(),
            committed: Files::from([("notes.txt".to_owned(), "notes\n".to_owned())]),
            uncommitted: Files::new(),
            backlog: PRD.to_owned(),
            scripts: BTreeMap::new(),
            check: Arc::new(|check, files| run_command(&check.command, files)),
        }
    }

    /// Changes the command line's flags.
    pub(crate) fn flags(mut self, change: impl FnOnce(&mut Flags)) -> Self {
        change(&mut self.flags);
        self
    }

    /// Names the agents, separated by commas, as `--agent` does.
    pub(crate) fn agents(self, ids: &str) -> Self {
        self.flags(|flags| flags.agents = ids.split(',').map(String::from).collect())
    }

    /// Names the reviewer, or `off`, as `--review` does.
    pub(crate) fn reviewer(self, id: &str) -> Self {
        self.flags(|flags| flags.review = Some(id.to_owned()))
    }

    /// Adds a check, as `--check` does. See [`run_command`] for the commands that work.
    pub(crate) fn check(self, command: &str) -> Self {
        self.flags(|flags| flags.checks.push(command.to_owned()))
    }

    /// Asks for so many iterations of a build, or sets the cap of a loop.
    pub(crate) fn iterations(self, count: u32) -> Self {
        self.flags(|flags| match &mut flags.mode {
            Mode::Loop(flags) => flags.max_iterations = count,
            _ => story_flags(flags).iterations = Some(count),
        })
    }

    pub(crate) fn jobs(self, count: u32) -> Self {
        self.flags(|flags| flags.limits.jobs = Some(count))
    }

    pub(crate) fn max_cost(self, dollars: f64) -> Self {
        self.flags(|flags| flags.limits.budget.cost_usd = Some(dollars))
    }

    pub(crate) fn max_tokens(self, tokens: u64) -> Self {
        self.flags(|flags| flags.limits.budget.tokens = Some(tokens))
    }

    pub(crate) fn max_seconds(self, seconds: u64) -> Self {
        self.flags(|flags| flags.limits.budget.time_ms = Some(seconds * 1000))
    }

    pub(crate) fn task(mut self, task: &str) -> Self {
        task.clone_into(&mut self.task);
        self
    }

    /// Writes a configuration file. Agents do not see it.
    pub(crate) fn config(mut self, path: &str, text: &str) -> Self {
        self.configuration.insert(path.to_owned(), text.to_owned());
        self
    }

    /// Writes the project's settings file.
    pub(crate) fn settings(self, text: &str) -> Self {
        self.config(SETTINGS_FILE, text)
    }

    /// Adds a file to the user's first commit.
    pub(crate) fn file(mut self, path: &str, text: &str) -> Self {
        self.committed.insert(path.to_owned(), text.to_owned());
        self
    }

    /// Takes a file out of the user's first commit, and leaves it in their checkout.
    pub(crate) fn untrack(mut self, path: &str) -> Self {
        self.uncommitted.extend(self.committed.remove_entry(path));
        self
    }

    /// Sets what the agent does in a phase, after it has handed in a sound artifact.
    pub(crate) fn on(
        mut self,
        phase: &str,
        script: impl Fn(&Agent<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.scripts.insert(phase.to_owned(), Arc::new(script));
        self
    }

    /// Has a closure play every check, in place of [`run_command`].
    pub(crate) fn on_check(
        mut self,
        script: impl Fn(&Check, &mut Files) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.check = Arc::new(script);
        self
    }

    /// Compiles the configuration. Returns the workflow with the warnings.
    pub(crate) fn compile(&self) -> Result<(Workflow, Vec<String>), Diagnostic> {
        let files = [&self.committed, &self.uncommitted];
        let backlog = files.iter().find_map(|files| files.get(&self.backlog));
        self.compile_with(backlog.map_or("", String::as_str))
    }

    /// Compiles the configuration for a backlog with this text.
    pub(super) fn compile_with(
        &self,
        backlog: &str,
    ) -> Result<(Workflow, Vec<String>), Diagnostic> {
        // `ralph-config` reads real files.
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path();
        for (path, text) in &self.configuration {
            write_file(&root.join(path), text);
        }
        let user_settings = format!("general.agent_cmd = '{SCRIPT}'");
        write_file(&root.join("user/ralph-workflow.toml"), &user_settings);
        let project = ralph_config::Project {
            root: root.to_owned(),
            user_config: Some(root.join("user")),
            trusted: [("AGENT_CMD".to_owned(), vec![SCRIPT.to_owned()])].into(),
            ..ralph_config::Project::default()
        };

        let mut configuration = Configuration::read(&project, &self.flags)?;
        let task = self.task.clone();
        let workflow = match &self.flags.mode {
            Mode::Loop(flags) => configuration.loop_workflow(task, flags, &Installed)?,
            Mode::Stories(flags) => {
                let settings = StorySettings::read(root, &root.join("home"))?;
                let path = root.join(&self.backlog);
                let stories = read_backlog(&self.backlog, backlog).unwrap();
                let origin = BacklogFileSpec::new(tracker_for(&self.backlog), path);
                settings.story_workflow(
                    &mut configuration,
                    flags,
                    (BacklogOrigin::File(origin), &stories),
                    "ralph",
                    &Installed,
                )?
            }
            _ => configuration.pipeline_workflow(task, &Installed)?,
        };
        Ok((relocate(&workflow, root), configuration.warnings))
    }
}

/// Returns the flags that only a build has.
pub(crate) fn story_flags(flags: &mut Flags) -> &mut StoryFlags {
    match &mut flags.mode {
        Mode::Stories(flags) => flags,
        other => panic!("{other:?} is not a build"),
    }
}

/// Stands in for the shell. It knows `true`, `false`, `test -e PATH` and `test ! -e PATH`, and
/// `||` between them.
fn run_command(command: &str, files: &Files) -> Result<(), String> {
    let succeeds = |part: &str| match Vec::from_iter(part.split(' '))[..] {
        ["true"] => true,
        ["false"] => false,
        ["test", "-e", path] => files.contains_key(path),
        ["test", "!", "-e", path] => !files.contains_key(path),
        _ => panic!("use `on_check` for the command `{part}`"),
    };
    if command.split(" || ").any(succeeds) {
        Ok(())
    } else {
        Err(format!("the output of {command}"))
    }
}

fn write_file(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Moves all of a workflow's absolute paths from `root` to the in-memory project.
fn relocate(workflow: &Workflow, root: &Path) -> Workflow {
    let json = serde_json::to_string(workflow).unwrap();
    serde_json::from_str(&json.replace(root.to_str().unwrap(), PROJECT)).unwrap()
}
