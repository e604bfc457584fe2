//! Where a project's files are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_model::Problem;

use crate::{PROJECT_CHOICE_FILE, TASK_FILE, TEMPLATE_DIR, files};

pub const SETTINGS_FILE: &str = ".agent/ralph-workflow.toml";

/// The files that say what a run is held to, and which agent it starts.
const CONFIG_FILES: [&str; 8] = [
    SETTINGS_FILE,
    PROJECT_CHOICE_FILE,
    ".agent/prompts",
    crate::story_settings::USUAL_TEMPLATE,
    ".agent/pipeline.toml",
    ".agent/artifacts.toml",
    ".agents/ralph/config.sh",
    ".agents/ralph/agents.sh",
];
pub(crate) const PRD_DIR: &str = ".agents/tasks";
/// Where other tools keep a PRD.
pub(crate) const OTHER_PRDS: [&str; 3] = ["prd.json", "tasks/prd.json", "scripts/ralph/prd.json"];
pub(crate) const SCRATCH_DIR: &str = ".scratch";

/// Parts that the bundled prompts share.
const SHARED_TEMPLATES: [(&str, &str); 4] = [
    ("changes.jinja", include_str!("../defaults/prompts/changes.jinja")),
    ("checks.jinja", include_str!("../defaults/prompts/checks.jinja")),
    ("submit.jinja", include_str!("../defaults/prompts/submit.jinja")),
    ("task.jinja", include_str!("../defaults/prompts/task.jinja")),
];

#[derive(Debug, Clone)]
pub struct Project {
    pub root: PathBuf,
    /// The folder of the user's own configuration, such as `~/.config`.
    pub user_config: Option<PathBuf>,
    /// Where `ralph trust` keeps its answers. Without one, nothing is trusted.
    pub trust_file: Option<PathBuf>,
}

impl Project {
    /// The nearest folder, from `start` up to the top of the work tree, that has a task, a PRD
    /// or a configuration; else that top; outside a repository, `start`.
    pub fn find_root(start: &Path) -> &Path {
        let is_top = |folder: &&Path| folder.join(".git").exists();
        let is_marked = |folder: &&Path| {
            let marks = [TASK_FILE, SETTINGS_FILE, ".agent/pipeline.toml", PRD_DIR, TEMPLATE_DIR];
            // A `prd.json` in one of these belongs to a project further up.
            let keeps_prds = ["tasks", "scripts/ralph"].iter().any(|it| folder.ends_with(it))
                || folder.parent().is_some_and(|it| it.ends_with(SCRATCH_DIR));
            let prds = OTHER_PRDS.into_iter().filter(|_| !keeps_prds);
            marks.into_iter().chain(prds).any(|file| folder.join(file).exists())
        };
        let in_repository = start.ancestors().any(|folder| is_top(&folder));
        start.ancestors().find(|it| in_repository && (is_marked(it) || is_top(it))).unwrap_or(start)
    }

    pub(crate) fn user_settings(&self) -> Option<PathBuf> {
        self.user_config.as_ref().map(|it| it.join("ralph-workflow.toml"))
    }

    /// All that configures a run here: from the project, or absolute.
    pub fn config_files(&self) -> Vec<PathBuf> {
        let names = [
            "ralph-workflow.toml",
            "ralph-workflow-pipeline.toml",
            "ralph-workflow-artifacts.toml",
            "ralph-workflow-prompts",
        ];
        let users = self.user_config.iter().flat_map(|folder| names.map(|it| folder.join(it)));
        CONFIG_FILES.into_iter().map(PathBuf::from).chain(users).collect()
    }

    /// The user's file and then the project's, for one of `pipeline` and `artifacts`.
    pub(crate) fn layers(&self, subject: &str) -> Vec<PathBuf> {
        let users =
            self.user_config.iter().map(|it| it.join(format!("ralph-workflow-{subject}.toml")));
        users.chain([self.root.join(format!(".agent/{subject}.toml"))]).collect()
    }

    /// They are read now, since an agent could change them later.
    pub(crate) fn templates(&self) -> Result<BTreeMap<String, String>, Problem> {
        let mut templates =
            BTreeMap::from(SHARED_TEMPLATES.map(|(name, text)| (name.to_owned(), text.to_owned())));
        for path in self.template_files() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            templates.extend(files::read_text(&path)?.map(|text| (name, text)));
        }
        Ok(templates)
    }

    /// A later one takes the place of an earlier one of the same name.
    pub fn template_files(&self) -> Vec<PathBuf> {
        let users = self.user_config.iter().map(|it| it.join("ralph-workflow-prompts"));
        let projects =
            ["partials", "", "shared"].map(|it| self.root.join(".agent/prompts").join(it));
        let entries =
            users.chain(projects).filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
        entries
            .map(|it| it.path())
            .filter(|it| it.extension().is_some_and(|it| it == "jinja"))
            .collect()
    }
}
