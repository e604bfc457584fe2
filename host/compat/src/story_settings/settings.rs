//! Finds a project's PRDs, and builds the story commands' workflows from its variables.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ralph_config::{
    Configuration, Inventory, OTHER_PRD_FILES, PRD_DIR, PROJECT_CHOICE_FILE, Retries, SCRATCH_DIR,
    STORY_TEMPLATE_FILE, StoryFlags, StoryOptions, TrustRequest, read_text,
};
use ralph_model::{Backlog, BacklogOrigin, Chain, Diagnostic, Eligibility, Workflow};

use super::agent_choice;
use super::paths::StoryPaths;
use super::variables::StoryVariables;

/// The prompt of a project that has no template of its own.
const DEFAULT_TEMPLATE: &str = include_str!("templates/PROMPT_build.md");
/// The files that `ralph install` writes to [`TEMPLATE_DIR`](ralph_config::TEMPLATE_DIR), by name.
pub const TEMPLATES: [(&str, &str); 5] = [
    ("PROMPT_build.md", DEFAULT_TEMPLATE),
    ("config.sh", include_str!("templates/config.sh")),
    ("agents.sh", include_str!("templates/agents.sh")),
    (
        "references/GUARDRAILS.md",
        include_str!("templates/GUARDRAILS.md"),
    ),
    (
        "references/CONTEXT_ENGINEERING.md",
        include_str!("templates/CONTEXT_ENGINEERING.md"),
    ),
];
/// The variables with the paths of files that a prompt only refers to, each with its default.
const REFERENCES: [(&str, &str); 3] = [
    ("AGENTS_PATH", "AGENTS.md"),
    ("GUARDRAILS_REF", ".agents/ralph/references/GUARDRAILS.md"),
    (
        "CONTEXT_REF",
        ".agents/ralph/references/CONTEXT_ENGINEERING.md",
    ),
];

/// The settings of a project's story commands.
pub struct StorySettings {
    variables: StoryVariables,
    /// Ralph's home, which has the user's saved choice of agent.
    home: PathBuf,
    /// The warnings about statements in the files that are not run.
    pub warnings: Vec<String>,
}

impl StorySettings {
    /// Reads the settings of the project at `root`. `home` is Ralph's home.
    pub fn read(root: &Path, home: &Path) -> Result<Self, Diagnostic> {
        let mut warnings = Vec::new();
        Ok(Self {
            variables: StoryVariables::read(root, &mut warnings)?,
            home: home.to_owned(),
            warnings,
        })
    }

    /// Returns the PRD that `PRD_PATH` names, even if it is missing.
    pub fn named_prd(&self) -> Result<Option<PathBuf>, Diagnostic> {
        if self.variables.values.get("PRD_PATH").is_none() {
            return Ok(None);
        }
        let named = self.variables.writable_path("PRD_PATH", "")?;
        // To name the usual file, when that is missing, is the same as to name none.
        Ok((named.exists() || named != self.prd_dir().join("prd.json")).then_some(named))
    }

    /// Returns the named PRD, or else the PRDs in the first of their usual places that has any.
    pub fn find_prds(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        if let Some(named) = self.named_prd()? {
            return Ok(vec![named]);
        }
        let root = &self.variables.root;
        let mut usual_paths = sorted_entries(&self.prd_dir());
        usual_paths.retain(|path| {
            path.extension()
                .unwrap_or_default()
                .eq_ignore_ascii_case("json")
        });
        let mut places = vec![usual_paths];
        places.extend(OTHER_PRD_FILES.map(|file| vec![root.join(file)]));
        let features = sorted_entries(&root.join(SCRATCH_DIR));
        places.push(features.iter().map(|it| it.join("prd.json")).collect());
        for mut paths in places {
            paths.retain(|path| path.is_file());
            if !paths.is_empty() {
                return Ok(paths);
            }
        }
        Ok(Vec::new())
    }

    /// Returns the directory in which a new PRD goes.
    pub fn prd_dir(&self) -> PathBuf {
        self.variables.root.join(PRD_DIR)
    }

    /// Returns the files that a build with these flags writes.
    pub fn paths(&self, flags: &StoryFlags) -> Result<StoryPaths, Diagnostic> {
        StoryPaths::read(&self.variables, flags)
    }

    /// Returns the stories that a build may take besides the open ones.
    pub fn eligibility(&self, flags: &StoryFlags) -> Result<Eligibility, Diagnostic> {
        let seconds = self.variables.number("STALE_SECONDS")?;
        Ok(Eligibility {
            include_revise: flags.include_revise,
            stale_after_seconds: seconds.filter(|it| *it > 0).map(u64::from),
        })
    }

    /// Whether the variable `name` is on.
    pub fn switch(&self, name: &str) -> Result<bool, Diagnostic> {
        self.variables.switch(name)
    }

    /// Returns all that the project asks for that needs the user's trust, in these files or others.
    pub fn requests(
        &self,
        configuration: &Configuration,
        inventory: &dyn Inventory,
    ) -> Result<Vec<TrustRequest>, Diagnostic> {
        let commands = agent_choice::requests(&self.variables, &inventory.adapters())?;
        configuration.requests(commands, inventory)
    }

    /// Returns the agents that would build a story, and makes them the configuration's choice.
    pub fn chain(
        &self,
        configuration: &mut Configuration,
        inventory: &dyn Inventory,
    ) -> Result<Chain, Diagnostic> {
        self.choose_agents(configuration, &["AGENT_CMD"], inventory)?;
        configuration.story_chain(self.retries()?, inventory)
    }

    /// Builds the workflow that writes a PRD to `out`.
    pub fn prd_workflow(
        &self,
        configuration: &mut Configuration,
        request: String,
        out: &Path,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        self.choose_agents(configuration, &["PRD_AGENT_CMD", "AGENT_CMD"], inventory)?;
        let chain = configuration.story_chain(self.retries()?, inventory)?;
        configuration.prd_workflow(request, out, chain, inventory)
    }

    /// Builds the workflow of a story build. `backlog` has been read from `origin`, and `ralph` is
    /// the shell word that starts this program.
    pub fn story_workflow(
        &self,
        configuration: &mut Configuration,
        flags: &StoryFlags,
        (origin, backlog): (BacklogOrigin, &Backlog),
        ralph: &str,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        let variables = &self.variables;
        let paths = self.paths(flags)?;
        let is_assigned = flags.is_assigned;
        let mut flags = flags.clone();
        flags.no_commit = flags.no_commit || variables.switch("NO_COMMIT")?;
        self.choose_agents(configuration, &["AGENT_CMD"], inventory)?;
        let template_path = variables.path("PROMPT_BUILD", STORY_TEMPLATE_FILE);
        let options = StoryOptions {
            origin,
            eligibility: self.eligibility(&flags)?,
            max_failures: variables.number("MAX_STORY_FAILURES")?.unwrap_or(3),
            max_iterations: variables.number("MAX_ITERATIONS")?.filter(|it| *it > 0),
            rejected_dir: paths.scratch.clone(),
            template: self.template(&template_path)?,
            placeholders: self.placeholders(&paths, ralph),
            retries: self.retries()?,
            flags,
        };
        let mut workflow = configuration.story_workflow(options, backlog, inventory)?;
        workflow.config_files.push(template_path);
        workflow.keeps_artifacts = is_assigned;
        if is_assigned {
            // Its notes stay in its copy, and so reach neither the user's checkout nor later
            // prompts.
            let notes = paths.notes().into_values();
            workflow.own_files.extend(notes.map(|note| note.path));
        } else {
            workflow.notes = paths.notes();
        }
        workflow.env = paths.env();
        let own_files = [paths.runs, paths.scratch, PROJECT_CHOICE_FILE.into()];
        workflow.own_files.extend(own_files);
        Ok(workflow)
    }

    fn choose_agents(
        &self,
        configuration: &mut Configuration,
        command_variables: &[&str],
        inventory: &dyn Inventory,
    ) -> Result<(), Diagnostic> {
        let overrides = agent_choice::overrides(
            configuration,
            &self.variables,
            &self.home,
            command_variables,
            &inventory.adapters(),
        )?;
        configuration.override_agents(overrides)
    }

    fn retries(&self) -> Result<Retries, Diagnostic> {
        // Despite its name, `MAX_RETRIES` counts the first attempt too.
        let attempts = self.variables.number("MAX_RETRIES")?;
        let delay_seconds = self.variables.number("RETRY_DELAY")?;
        Ok(Retries {
            max: attempts.map(|attempts| attempts.saturating_sub(1)),
            delay_ms: delay_seconds.map(|seconds| u64::from(seconds) * 1000),
        })
    }

    /// Reads the prompt's template. Only the usual file may be missing.
    fn template(&self, path: &Path) -> Result<String, Diagnostic> {
        let is_usual = path == self.variables.root.join(STORY_TEMPLATE_FILE);
        match read_text(path)? {
            Some(template) if !template.trim().is_empty() => Ok(template),
            None if is_usual => Ok(DEFAULT_TEMPLATE.to_owned()),
            _ => Err(Diagnostic::new(
                format!(
                    "the prompt template `{}` is missing or empty",
                    path.display()
                ),
                "Write it, or remove it and `PROMPT_BUILD` to get the bundled one.",
            )),
        }
    }

    /// Returns the prompt's placeholders for paths and commands.
    fn placeholders(&self, paths: &StoryPaths, ralph: &str) -> BTreeMap<String, String> {
        let variables = &self.variables;
        let mut placeholders = paths.env();
        let mut add = |name: &str, value| placeholders.insert(name.to_owned(), value);
        for (name, default) in REFERENCES {
            add(name, variables.path(name, default).display().to_string());
        }
        let activity = variables.values.get("ACTIVITY_CMD");
        add("ACTIVITY_CMD", activity.unwrap_or(format!("{ralph} log")));
        add("REPO_ROOT", variables.root.display().to_string());
        placeholders
    }
}

/// Returns the paths in a directory, or none if it cannot be read.
fn sorted_entries(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}
