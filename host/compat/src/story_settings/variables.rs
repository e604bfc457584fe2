//! Reads `agents.sh` and `config.sh`, and takes their variables as paths, numbers and switches.

use std::path::{Component, Path, PathBuf};

use ralph_config::{TEMPLATE_DIR, read_text};
use ralph_model::Diagnostic;
use ralph_model::text::list;

use super::shell_file::Variables;

/// The variables of a project's story commands.
pub(super) struct StoryVariables {
    /// The project's directory, at which relative paths start.
    pub root: PathBuf,
    /// What the files set. A file's value beats the environment's, which is the fallback.
    pub values: Variables,
}

impl StoryVariables {
    /// Reads the two files in `.agents/ralph`, and warns of statements that are not assignments.
    pub(super) fn read(root: &Path, warnings: &mut Vec<String>) -> Result<Self, Diagnostic> {
        let mut values = Variables::default();
        for name in ["agents.sh", "config.sh"] {
            let path = root.join(TEMPLATE_DIR).join(name);
            let source = read_text(&path)?.unwrap_or_default();
            let skipped = values.read(&source).map_err(|error| {
                let message = format!("{}:{error}", path.display());
                Diagnostic::new(message, "Correct the file.")
            })?;
            if !skipped.is_empty() {
                let first_words = list(skipped);
                warnings.push(format!(
                    "`{name}` is read and never run, \
                     so only its plain assignments count, not {first_words}"
                ));
            }
        }
        let root = root.to_owned();
        Ok(Self { root, values })
    }

    /// Returns the absolute path in the variable `name`, or else `default`. Links are not followed.
    pub(super) fn path(&self, name: &str, default: &str) -> PathBuf {
        let value = self.values.get(name).unwrap_or(default.to_owned());
        let mut resolved = PathBuf::new();
        for component in self.root.join(value).components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                other => resolved.push(other),
            }
        }
        resolved
    }

    /// Returns a path that the run will write. Only the environment can put that outside the
    /// project, since the project's files may have come with a clone.
    pub(super) fn writable_path(&self, name: &str, default: &str) -> Result<PathBuf, Diagnostic> {
        let path = self.path(name, default);
        let value = self.values.get(name);
        let is_inside = path.starts_with(&self.root) && path != self.root;
        let is_from_environment = value == std::env::var(name).ok();
        let value = value.unwrap_or_default();
        // The files are never run, so a `$(command)` stays as text and would name the wrong path.
        if (is_inside || is_from_environment) && !value.contains("$(") {
            return Ok(path);
        }
        let message = format!(
            "`{name}` in `config.sh` is `{value}`, which is not a plain path inside the project"
        );
        let hint = "Use a path from the project's folder, or set it in the environment instead.";
        Err(Diagnostic::new(message, hint))
    }

    /// Returns the whole number in the variable `name`, if that is set.
    pub(super) fn number(&self, name: &str) -> Result<Option<u32>, Diagnostic> {
        let Some(value) = self.values.get(name) else {
            return Ok(None);
        };
        value.trim().parse().map(Some).map_err(|_| {
            let message = format!("`{name}` is `{value}`, which is not a whole number");
            Diagnostic::new(message, "Correct it, in `config.sh` or in the environment.")
        })
    }

    /// Whether the variable `name` is on. One that is unset is off.
    pub(super) fn switch(&self, name: &str) -> Result<bool, Diagnostic> {
        let value = self.values.get(name).unwrap_or_default();
        match value.trim().to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "" | "0" | "false" | "no" | "off" => Ok(false),
            other => {
                let message = format!("`{name}` is `{other}`");
                Err(Diagnostic::new(message, "Set it to `true` or `false`."))
            }
        }
    }
}
