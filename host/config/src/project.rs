//! Where a project's files are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;

use crate::{PROJECT_CHOICE_FILE, TASK_FILE, TEMPLATE_DIR, files};

pub const SETTINGS_FILE: &str = ".agent/ralph-workflow.toml";
/// Pins the project's plugins.
pub const LOCK_FILE: &str = ".agent/plugins.lock";
/// The project's additions to the organisation's rules.
pub const RULES_FILE: &str = ".agent/rules.toml";

/// The files that say what a run is held to, and which agent it starts.
const CONFIG_FILES: [&str; 14] = [
    SETTINGS_FILE,
    LOCK_FILE,
    RULES_FILE,
    ".agent/agents.toml",
    PROJECT_CHOICE_FILE,
    ".agent/prompts",
    crate::story_settings::USUAL_TEMPLATE,
    ".agent/pipeline.toml",
    ".agent/story.toml",
    ".agent/loop.toml",
    ".agent/artifacts.toml",
    ".agent/mcp.toml",
    ".agents/ralph/config.sh",
    ".agents/ralph/agents.sh",
];
pub(crate) const PRD_DIR: &str = ".agents/tasks";
/// Where other tools keep a PRD.
pub(crate) const OTHER_PRDS: [&str; 3] = ["prd.json", "tasks/prd.json", "scripts/ralph/prd.json"];
pub(crate) const SCRATCH_DIR: &str = ".scratch";

/// Parts that the bundled prompts share.
const SHARED_TEMPLATES: [(&str, &str); 6] = [
    (
        "changes.jinja",
        include_str!("../defaults/prompts/changes.jinja"),
    ),
    (
        "checks.jinja",
        include_str!("../defaults/prompts/checks.jinja"),
    ),
    (
        "propose_commit.jinja",
        include_str!("../defaults/prompts/propose_commit.jinja"),
    ),
    (
        "way_out.jinja",
        include_str!("../defaults/prompts/way_out.jinja"),
    ),
    (
        "submit.jinja",
        include_str!("../defaults/prompts/submit.jinja"),
    ),
    ("task.jinja", include_str!("../defaults/prompts/task.jinja")),
];

#[derive(Debug, Clone, Default)]
pub struct Project {
    pub root: PathBuf,
    /// The directory of the user's own configuration, such as `~/.config`.
    pub user_config: Option<PathBuf>,
    /// Where `ralph trust` keeps its answers. Without one, nothing is trusted.
    pub trust_file: Option<PathBuf>,
    /// What the organisation trusts in advance: patterns of values, by key.
    pub trusted: BTreeMap<String, Vec<String>>,
    /// A policy that is looked at by itself, in place of `.agent` and of the user's layers.
    pub policy_dir: Option<PathBuf>,
}

/// Those that any policy's own can include.
pub fn shared_templates() -> BTreeMap<String, String> {
    SHARED_TEMPLATES
        .map(|(name, text)| (name.to_owned(), text.to_owned()))
        .into()
}

impl Project {
    /// The nearest directory, from `start` up to the top of the work tree, that has a task, a PRD
    /// or a configuration; else that top; outside a repository, `start`.
    pub fn find_root(start: &Path) -> &Path {
        let is_top = |directory: &&Path| directory.join(".git").exists();
        let is_marked = |directory: &&Path| {
            let marks = [
                TASK_FILE,
                SETTINGS_FILE,
                ".agent/pipeline.toml",
                ".agent/story.toml",
                ".agent/loop.toml",
                PRD_DIR,
                TEMPLATE_DIR,
            ];
            // A `prd.json` in one of these belongs to a project further up.
            let keeps_prds = ["tasks", "scripts/ralph"]
                .iter()
                .any(|it| directory.ends_with(it))
                || directory
                    .parent()
                    .is_some_and(|it| it.ends_with(SCRATCH_DIR));
            let prds = OTHER_PRDS.into_iter().filter(|_| !keeps_prds);
            marks
                .into_iter()
                .chain(prds)
                .any(|file| directory.join(file).exists())
        };
        let in_repository = start.ancestors().any(|directory| is_top(&directory));
        start
            .ancestors()
            .find(|it| in_repository && (is_marked(it) || is_top(it)))
            .unwrap_or(start)
    }

    pub(crate) fn user_settings(&self) -> Option<PathBuf> {
        self.user_config
            .as_ref()
            .map(|it| it.join("ralph-workflow.toml"))
    }

    /// It can hold keys, so agents may not even read it.
    pub fn user_tool_settings(&self) -> Option<PathBuf> {
        self.user_config
            .as_ref()
            .map(|it| it.join("ralph-workflow-mcp.toml"))
    }

    /// All that configures a run here: from the project, or absolute.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let names = [
            "ralph-workflow.toml",
            "ralph-workflow-pipeline.toml",
            "ralph-workflow-story.toml",
            "ralph-workflow-loop.toml",
            "ralph-workflow-artifacts.toml",
            "ralph-workflow-prompts",
            "ralph-rules.toml",
        ];
        let users = self
            .user_config
            .iter()
            .flat_map(|directory| names.map(|it| directory.join(it)));
        let main = self.in_main_checkout();
        let shared = main.iter().flat_map(|main| {
            CONFIG_FILES
                .iter()
                .filter(|it| it.starts_with(".agent/"))
                .map(|it| main.join(it))
        });
        CONFIG_FILES
            .into_iter()
            .map(PathBuf::from)
            .chain(users)
            .chain(shared)
            .collect()
    }

    /// For a project in a linked worktree: the same project in the repository's own checkout.
    fn in_main_checkout(&self) -> Option<PathBuf> {
        let top = self.root.ancestors().find(|it| it.join(".git").exists())?;
        let line = |path: PathBuf| Some(files::read_text(&path).ok()??.trim().to_owned());
        let own = top.join(line(top.join(".git"))?.strip_prefix("gitdir: ")?);
        let common = own
            .join(line(own.join("commondir"))?)
            .canonicalize()
            .ok()
            .filter(|it| it.ends_with(".git"))?;
        Some(common.parent()?.join(self.root.strip_prefix(top).ok()?))
    }

    /// Lowest first.
    fn policy_dirs(&self) -> Vec<PathBuf> {
        let own = || {
            self.in_main_checkout()
                .into_iter()
                .chain([self.root.clone()])
                .map(|it| it.join(".agent"))
                .collect()
        };
        self.policy_dir.clone().map_or_else(own, |it| vec![it])
    }

    pub(crate) fn settings_files(&self) -> Vec<PathBuf> {
        self.policy_dirs()
            .iter()
            .map(|it| it.join("ralph-workflow.toml"))
            .collect()
    }

    /// The project's or, if it has none, the main checkout's.
    pub(crate) fn policy_file(&self, name: &str) -> PathBuf {
        let places = self.policy_dirs().into_iter().map(|it| it.join(name));
        places
            .reduce(|lower, it| if it.exists() { it } else { lower })
            .unwrap_or_default()
    }

    /// The user's file and then the project's, for a graph, `artifacts` or `mcp`.
    pub(crate) fn layers(&self, subject: &str) -> Vec<PathBuf> {
        let users = self
            .user_config
            .iter()
            .filter(|_| self.policy_dir.is_none());
        let users = users.map(|it| it.join(format!("ralph-workflow-{subject}.toml")));
        users
            .chain([self.policy_file(&format!("{subject}.toml"))])
            .collect()
    }

    /// They are read now, since an agent could change them later.
    pub(crate) fn templates(&self) -> Result<BTreeMap<String, String>, Diagnostic> {
        let mut templates = shared_templates();
        for path in self.template_files() {
            let name = path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let Some(text) = files::read_text(&path)? else {
                continue;
            };
            // Other templates include it by either name.
            let directory = path
                .parent()
                .and_then(Path::file_name)
                .filter(|it| *it == "partials" || *it == "shared");
            templates
                .extend(directory.map(|it| (format!("{}/{name}", it.display()), text.clone())));
            templates.insert(name, text);
        }
        Ok(templates)
    }

    /// A later one takes the place of an earlier one of the same name.
    pub fn template_files(&self) -> Vec<PathBuf> {
        let users = self.user_templates().into_iter();
        let projects = self
            .policy_dirs()
            .into_iter()
            .flat_map(|dir| ["partials", "", "shared"].map(|it| dir.join("prompts").join(it)));
        let entries = users
            .chain(projects)
            .filter_map(|directory| directory.read_dir().ok())
            .flatten()
            .flatten();
        entries
            .map(|it| it.path())
            .filter(|it| it.extension().is_some_and(|it| it == "jinja"))
            .collect()
    }

    /// The directory of the user's own templates.
    pub fn user_templates(&self) -> Option<PathBuf> {
        Some(self.user_config.as_ref()?.join("ralph-workflow-prompts"))
    }
}
