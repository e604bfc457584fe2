//! A project, and the places of the files that configure it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::name_matches;

use crate::files::read_text;
use crate::trust::{Trust, TrustError, TrustRequest};

/// The usual task file. This and the paths below are relative to the project.
pub const TASK_FILE: &str = "PROMPT.md";
/// The project's settings: agents, checks and limits.
pub const SETTINGS_FILE: &str = ".agent/ralph-workflow.toml";
/// The file that pins the project's plugins.
pub const LOCK_FILE: &str = ".agent/plugins.lock";
/// The project's additions to the organisation's rules.
pub const RULES_FILE: &str = ".agent/rules.toml";
/// The file in which `ralph set-agent` saves the project's agent for stories.
pub const PROJECT_CHOICE_FILE: &str = ".ralph-tui/agent-config.json";
/// The directory of the story commands' prompt template, `config.sh` and `agents.sh`.
pub const TEMPLATE_DIR: &str = ".agents/ralph";
/// The usual prompt template of a story build.
pub const STORY_TEMPLATE_FILE: &str = ".agents/ralph/PROMPT_build.md";
/// The usual directory of PRDs.
pub const PRD_DIR: &str = ".agents/tasks";
/// The places in which other tools keep a PRD.
pub const OTHER_PRD_FILES: [&str; 3] = ["prd.json", "tasks/prd.json", "scripts/ralph/prd.json"];
/// The directory in which another tool keeps PRDs, each as `NAME/prd.json`.
pub const SCRATCH_DIR: &str = ".scratch";

/// The project's files that say what a run is held to, and which agent it starts.
const CONFIG_FILES: [&str; 14] = [
    SETTINGS_FILE,
    LOCK_FILE,
    RULES_FILE,
    ".agent/agents.toml",
    PROJECT_CHOICE_FILE,
    ".agent/prompts",
    STORY_TEMPLATE_FILE,
    ".agent/pipeline.toml",
    ".agent/story.toml",
    ".agent/loop.toml",
    ".agent/artifacts.toml",
    ".agent/mcp.toml",
    ".agents/ralph/config.sh",
    ".agents/ralph/agents.sh",
];
/// The files of the same purpose in the user's configuration directory.
const USER_CONFIG_FILES: [&str; 7] = [
    "ralph-workflow.toml",
    "ralph-workflow-pipeline.toml",
    "ralph-workflow-story.toml",
    "ralph-workflow-loop.toml",
    "ralph-workflow-artifacts.toml",
    "ralph-workflow-prompts",
    "ralph-rules.toml",
];
/// The files that mark a directory as a project's root.
const ROOT_MARKS: [&str; 7] = [
    TASK_FILE,
    SETTINGS_FILE,
    ".agent/pipeline.toml",
    ".agent/story.toml",
    ".agent/loop.toml",
    PRD_DIR,
    TEMPLATE_DIR,
];

/// A directory that `ralph` works in, with the places of the configuration that applies there.
#[derive(Debug, Clone, Default)]
pub struct Project {
    /// The project's directory.
    pub root: PathBuf,
    /// The directory of the user's own configuration, such as `~/.config`.
    pub user_config: Option<PathBuf>,
    /// The file in which `ralph trust` keeps its answers. Without one, only `trusted` counts.
    pub trust_file: Option<PathBuf>,
    /// The requests that the organisation allows in advance: patterns of values, by key.
    pub trusted: BTreeMap<String, Vec<String>>,
    /// A directory whose pipeline is inspected by itself, in place of `.agent` and of the user's
    /// overlays.
    pub pipeline_dir: Option<PathBuf>,
}

impl Project {
    /// Returns the nearest directory, from `start` up to the top of the repository, that has a
    /// task, a PRD or a configuration; else that top. Outside a repository it returns `start`.
    pub fn find_root(start: &Path) -> &Path {
        let Some(top) = repository_top(start) else {
            return start;
        };
        let mut below_top = start.ancestors().take_while(|directory| *directory != top);
        below_top.find(|it| is_root(it)).unwrap_or(top)
    }

    /// Whether the user, or the organisation's rules, have allowed all of these requests.
    pub fn allows(&self, requests: &[TrustRequest]) -> Result<bool, TrustError> {
        if requests.iter().all(|request| self.rules_allow(request)) {
            return Ok(true);
        }
        let allowed = match &self.trust_file {
            Some(file) => Trust::read(file)?.into_allowed(&self.root),
            None => Vec::new(),
        };
        let (permissions, others): (Vec<_>, Vec<_>) =
            requests.iter().partition(|request| request.is_permission());
        let allowed_permissions = allowed.iter().filter(|request| request.is_permission());
        let has_permissions = permissions.iter().all(|request| self.rules_allow(request))
            || allowed_permissions.eq(permissions);
        let is_allowed = |request| allowed.contains(request) || self.rules_allow(request);
        Ok(has_permissions && others.into_iter().all(is_allowed))
    }

    fn rules_allow(&self, TrustRequest { key, value }: &TrustRequest) -> bool {
        // With `..`, a path could leave the directory that a pattern names.
        let may_match = !value.contains("..");
        let mut patterns = self.trusted.get(key).into_iter().flatten();
        patterns.any(|pattern| pattern == value || (may_match && name_matches(pattern, value)))
    }

    /// Returns the path of a file in the user's configuration directory.
    pub(crate) fn user_file(&self, name: &str) -> Option<PathBuf> {
        Some(self.user_config.as_ref()?.join(name))
    }

    /// Returns the path of the user's `mcp.toml`. It can hold keys, so agents may not even read it.
    pub fn user_tool_settings(&self) -> Option<PathBuf> {
        self.user_file("ralph-workflow-mcp.toml")
    }

    /// Returns the directory of the user's own prompt templates.
    pub fn user_templates(&self) -> Option<PathBuf> {
        self.user_file("ralph-workflow-prompts")
    }

    /// Returns every path that configures a run here, each relative to the project or absolute.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::from(CONFIG_FILES.map(PathBuf::from));
        files.extend(USER_CONFIG_FILES.iter().filter_map(|it| self.user_file(it)));
        if let Some(main) = self.in_main_checkout() {
            let shared = CONFIG_FILES.iter().filter(|it| it.starts_with(".agent/"));
            files.extend(shared.map(|file| main.join(file)));
        }
        files
    }

    /// Returns the same project in the repository's main checkout, if this is a linked worktree.
    fn in_main_checkout(&self) -> Option<PathBuf> {
        let top = repository_top(&self.root)?;
        let line = |path: PathBuf| Some(read_text(&path).ok()??.trim().to_owned());
        let git_dir = top.join(line(top.join(".git"))?.strip_prefix("gitdir: ")?);
        let common_dir = git_dir.join(line(git_dir.join("commondir"))?);
        let common_dir = common_dir.canonicalize().ok()?;
        let main_top = common_dir
            .parent()
            .filter(|_| common_dir.ends_with(".git"))?;
        Some(main_top.join(self.root.strip_prefix(top).ok()?))
    }

    /// Returns the `.agent` directories, lowest first: the main checkout's, then the project's.
    fn config_dirs(&self) -> Vec<PathBuf> {
        if let Some(directory) = &self.pipeline_dir {
            return vec![directory.clone()];
        }
        let roots = self
            .in_main_checkout()
            .into_iter()
            .chain([self.root.clone()]);
        roots.map(|root| root.join(".agent")).collect()
    }

    /// Returns the path of the file `name` in each `.agent` directory, lowest first.
    pub(crate) fn own_files(&self, name: &str) -> Vec<PathBuf> {
        self.config_dirs().iter().map(|it| it.join(name)).collect()
    }

    /// Returns the project's file `name` or, if that is missing, the main checkout's.
    pub(crate) fn own_file(&self, name: &str) -> PathBuf {
        let paths = self.own_files(name).into_iter();
        let highest = paths.reduce(|lower, path| if path.exists() { path } else { lower });
        highest.unwrap_or_default()
    }

    /// Returns the user's file and then the project's, for a graph, `artifacts` or `mcp`.
    pub(crate) fn layers(&self, subject: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if self.pipeline_dir.is_none() {
            paths.extend(self.user_file(&format!("ralph-workflow-{subject}.toml")));
        }
        paths.push(self.own_file(&format!("{subject}.toml")));
        paths
    }

    /// Returns the user's and the project's prompt templates. A later one replaces an earlier one
    /// of the same name.
    pub fn template_files(&self) -> Vec<PathBuf> {
        let mut directories = Vec::from_iter(self.user_templates());
        for prompts in self.own_files("prompts") {
            directories.extend(["partials", "", "shared"].map(|name| prompts.join(name)));
        }
        let listings = directories.iter().filter_map(|it| it.read_dir().ok());
        let paths = listings.flatten().flatten().map(|entry| entry.path());
        let is_template = |path: &PathBuf| path.extension() == Some("jinja".as_ref());
        paths.filter(is_template).collect()
    }
}

fn repository_top(start: &Path) -> Option<&Path> {
    start.ancestors().find(|it| it.join(".git").exists())
}

/// Whether a directory has a task, a PRD or a configuration.
fn is_root(directory: &Path) -> bool {
    let has = |file: &&str| directory.join(file).exists();
    // A `prd.json` in one of these belongs to a project further up.
    let holds_prds = directory.ends_with("tasks")
        || directory.ends_with("scripts/ralph")
        || directory
            .parent()
            .is_some_and(|it| it.ends_with(SCRATCH_DIR));
    ROOT_MARKS.iter().any(has) || (!holds_prds && OTHER_PRD_FILES.iter().any(has))
}
