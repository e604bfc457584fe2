//! The settings of the story commands: `config.sh` and `agents.sh`, over the environment.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use ralph_model::{Diagnostic, Eligibility};

use crate::project::{OTHER_PRDS, PRD_DIR, SCRATCH_DIR};
use crate::shell_file::Variables;
use crate::{StoryFlags, files};

pub const TEMPLATE_DIR: &str = ".agents/ralph";
pub(crate) const USUAL_TEMPLATE: &str = ".agents/ralph/PROMPT_build.md";
/// What `ralph install` writes there. The first is the prompt that is used without one.
pub const TEMPLATES: [(&str, &str); 5] = [
    (
        "PROMPT_build.md",
        include_str!("../defaults/stories/PROMPT_build.md"),
    ),
    ("config.sh", include_str!("../defaults/stories/config.sh")),
    ("agents.sh", include_str!("../defaults/stories/agents.sh")),
    (
        "references/GUARDRAILS.md",
        include_str!("../defaults/stories/GUARDRAILS.md"),
    ),
    (
        "references/CONTEXT_ENGINEERING.md",
        include_str!("../defaults/stories/CONTEXT_ENGINEERING.md"),
    ),
];

pub struct StorySettings {
    pub(crate) root: PathBuf,
    /// Ralph's own.
    pub(crate) home: PathBuf,
    pub(crate) variables: Variables,
    pub warnings: Vec<String>,
}

/// The files that a story run writes, by absolute paths.
#[derive(Debug, Clone)]
pub struct StoryPaths {
    pub progress: PathBuf,
    pub guardrails: PathBuf,
    pub errors: PathBuf,
    pub activity: PathBuf,
    pub runs: PathBuf,
    pub scratch: PathBuf,
}

impl StoryPaths {
    const VARIABLES: [&str; 6] = [
        "PROGRESS_PATH",
        "GUARDRAILS_PATH",
        "ERRORS_LOG_PATH",
        "ACTIVITY_LOG_PATH",
        "RUNS_DIR",
        "TMP_DIR",
    ];

    /// From a workflow's variables for agents; `None` if it is not a story run's.
    pub fn from_env(env: &BTreeMap<String, String>) -> Option<Self> {
        let [progress, guardrails, errors, activity, runs, scratch] =
            Self::VARIABLES.map(|name| env.get(name).map(PathBuf::from));
        Some(Self {
            progress: progress?,
            guardrails: guardrails?,
            errors: errors?,
            activity: activity?,
            runs: runs?,
            scratch: scratch?,
        })
    }

    pub(crate) fn all(&self) -> [&PathBuf; 6] {
        [
            &self.progress,
            &self.guardrails,
            &self.errors,
            &self.activity,
            &self.runs,
            &self.scratch,
        ]
    }

    pub(crate) fn env(&self) -> BTreeMap<String, String> {
        Self::VARIABLES
            .map(String::from)
            .into_iter()
            .zip(self.all().map(|it| it.display().to_string()))
            .collect()
    }
}

impl StorySettings {
    pub fn read(root: &Path, home: &Path) -> Result<Self, Diagnostic> {
        let (mut variables, mut warnings) = (Variables::default(), Vec::new());
        for name in ["agents.sh", "config.sh"] {
            let path = root.join(TEMPLATE_DIR).join(name);
            let passed_over = variables.read(&files::read_text(&path)?.unwrap_or_default());
            let passed_over = passed_over.map_err(|fault| {
                Diagnostic::new(format!("{}:{fault}", path.display()), "Correct the file.")
            })?;
            if !passed_over.is_empty() {
                let words = ralph_model::text::list(passed_over);
                warnings.push(format!("`{name}` is read and never run, so only its plain assignments count, not {words}"));
            }
        }
        Ok(Self {
            root: root.to_owned(),
            home: home.to_owned(),
            variables,
            warnings,
        })
    }

    /// The PRDs in the first place that has any. A named one is given even if it is missing.
    pub fn find_prds(&self) -> Result<Vec<PathBuf>, Diagnostic> {
        let entries = |directory: &str| {
            let entries = self
                .root
                .join(directory)
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            let mut paths: Vec<_> = entries.map(|it| it.path()).collect();
            paths.sort();
            paths.into_iter()
        };
        let usual = self.root.join(PRD_DIR).join("prd.json");
        let named = self
            .variables
            .get("PRD_PATH")
            .map(|_| self.written_path("PRD_PATH", ""))
            .transpose()?;
        if let Some(named) = named.filter(|it| *it != usual || it.exists()) {
            return Ok(vec![named]);
        }
        let mut places: [Vec<_>; 3] = [
            entries(PRD_DIR)
                .filter(|it| {
                    it.extension()
                        .is_some_and(|it| it.eq_ignore_ascii_case("json"))
                })
                .collect(),
            OTHER_PRDS
                .iter()
                .map(|it| self.root.join(it))
                .filter(|it| it.is_file())
                .take(1)
                .collect(),
            entries(SCRATCH_DIR).map(|it| it.join("prd.json")).collect(),
        ];
        places
            .iter_mut()
            .for_each(|paths| paths.retain(|it| it.is_file()));
        Ok(places
            .into_iter()
            .find(|paths| !paths.is_empty())
            .unwrap_or_default())
    }

    /// Where a new PRD goes.
    pub fn prd_dir(&self) -> PathBuf {
        self.root.join(PRD_DIR)
    }

    pub fn paths(&self, flags: &StoryFlags) -> Result<StoryPaths, Diagnostic> {
        let [progress, guardrails, errors, activity, runs, scratch] = StoryPaths::VARIABLES;
        Ok(StoryPaths {
            progress: flags
                .progress
                .clone()
                .map_or_else(|| self.written_path(progress, ".ralph/progress.md"), Ok)?,
            guardrails: self.written_path(guardrails, ".ralph/guardrails.md")?,
            errors: self.written_path(errors, ".ralph/errors.log")?,
            activity: self.written_path(activity, ".ralph/activity.log")?,
            runs: self.written_path(runs, ".ralph/runs")?,
            scratch: self.written_path(scratch, ".ralph/.tmp")?,
        })
    }

    /// A repository that someone has cloned must not be able to have files written outside it.
    fn written_path(&self, name: &str, default: &str) -> Result<PathBuf, Diagnostic> {
        let (path, value) = (self.path(name, default), self.variables.get(name));
        let is_inside = path.starts_with(&self.root) && path != self.root;
        if !value.as_ref().is_some_and(|it| it.contains("$("))
            && (is_inside || value == std::env::var(name).ok())
        {
            return Ok(path);
        }
        let message = format!(
            "`{name}` in `config.sh` is `{}`, which is not a plain path inside the project",
            value.unwrap_or_default()
        );
        Err(Diagnostic::new(
            message,
            "Use a path from the project's folder, or set it in the environment instead.",
        ))
    }

    pub(crate) fn path(&self, name: &str, default: &str) -> PathBuf {
        self.resolve(
            &self
                .variables
                .get(name)
                .unwrap_or_else(|| default.to_owned()),
        )
    }

    fn resolve(&self, path: &str) -> PathBuf {
        let mut resolved = PathBuf::new();
        for component in self.root.join(path).components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
            }
        }
        resolved
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<u32>, Diagnostic> {
        let parse = |value: String| {
            let message = format!("`{name}` is `{value}`, which is not a whole number");
            value.trim().parse().map_err(|_| {
                Diagnostic::new(message, "Correct it, in `config.sh` or in the environment.")
            })
        };
        self.variables.get(name).map(parse).transpose()
    }

    /// From `MAX_RETRIES`, which counts the first attempt too.
    pub(crate) fn max_retries(&self) -> Result<Option<u32>, Diagnostic> {
        Ok(self
            .number("MAX_RETRIES")?
            .map(|attempts| attempts.saturating_sub(1)))
    }

    pub(crate) fn retry_delay_ms(&self) -> Result<Option<u64>, Diagnostic> {
        Ok(self
            .number("RETRY_DELAY")?
            .map(|seconds| u64::from(seconds) * 1000))
    }

    pub fn eligibility(&self, flags: &StoryFlags) -> Result<Eligibility, Diagnostic> {
        let stale_after_seconds = self
            .number("STALE_SECONDS")?
            .filter(|it| *it > 0)
            .map(u64::from);
        Ok(Eligibility {
            include_revise: flags.include_revise,
            stale_after_seconds,
        })
    }

    pub fn switch(&self, name: &str) -> Result<bool, Diagnostic> {
        match self
            .variables
            .get(name)
            .unwrap_or_default()
            .trim()
            .to_lowercase()
            .as_str()
        {
            "1" | "true" | "yes" | "on" => Ok(true),
            "" | "0" | "false" | "no" | "off" => Ok(false),
            other => Err(Diagnostic::new(
                format!("`{name}` is `{other}`"),
                "Set it to `true` or `false`.",
            )),
        }
    }

    pub(crate) fn template_path(&self) -> PathBuf {
        self.path("PROMPT_BUILD", USUAL_TEMPLATE)
    }

    pub(crate) fn template(&self) -> Result<String, Diagnostic> {
        let path = self.template_path();
        match files::read_text(&path)? {
            Some(template) if !template.trim().is_empty() => Ok(template),
            None if path == self.root.join(USUAL_TEMPLATE) => Ok(TEMPLATES[0].1.to_owned()),
            _ => Err(Diagnostic::new(
                format!(
                    "the prompt template `{}` is missing or empty",
                    path.display()
                ),
                "Write it, or remove it and `PROMPT_BUILD` to get the bundled one.",
            )),
        }
    }
}
