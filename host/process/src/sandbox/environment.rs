//! The variables that a process gets.

use std::ffi::OsString;
use std::path::Path;

use ralph_model::name_matches;

use super::paths::real_path;
use crate::secrets;

/// `None` withholds the variable.
pub(crate) type Change = (OsString, Option<OsString>);

/// Set by whatever started `ralph`, such as a git hook or another run. They would point a child
/// at the wrong repository or the wrong artifact.
const INHERITED_CONTEXT: [&str; 16] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
    "RALPH_ARTIFACT",
    "RALPH_ARTIFACT_TYPE",
    "RALPH_EVENTS",
    "RALPH_MCP_ENDPOINT",
    "RALPH_MCP_TOKEN",
    "RALPH_MODEL",
    "RALPH_PHASE",
    "RALPH_RUN",
    "RALPH_STORY",
    "RALPH_UNIT",
];

pub(super) fn set(name: impl Into<OsString>, value: impl Into<OsString>) -> Change {
    (name.into(), Some(value.into()))
}

/// For every process, confined or not.
pub(super) fn common(directory: &Path, temp: &Path) -> Vec<Change> {
    let own = [set("PWD", directory), set("TMPDIR", temp)];
    INHERITED_CONTEXT
        .into_iter()
        .map(|name| (name.into(), None))
        .chain(own)
        .chain(without_git_signing())
        .collect()
}

/// Points the tools that do not heed `TMPDIR` at it. Java's variable has each JVM print a line, so it
/// is set only where Java's own directory cannot be written.
pub(super) fn for_temporary_files(temp: &Path, is_javas_writable: bool) -> Vec<Change> {
    let if_set = ["TMP", "TEMP", "XDG_RUNTIME_DIR"]
        .into_iter()
        .filter(|it| std::env::var_os(it).is_some());
    let mut changes = Vec::from_iter(if_set.map(|name| set(name, temp)));
    changes.push(set("TMPPREFIX", temp.join("zsh")));
    if !is_javas_writable {
        let mut options = std::env::var_os("JAVA_TOOL_OPTIONS").unwrap_or_default();
        options.extend([
            " \"-Djava.io.tmpdir=".as_ref(),
            temp.as_os_str(),
            "\"".as_ref(),
        ]);
        changes.push(set("JAVA_TOOL_OPTIONS", options));
    }
    changes
}

/// Signing keys stay out of an agent's reach. The host signs the commits that it accepts.
fn without_git_signing() -> [Change; 3] {
    let count = std::env::var("GIT_CONFIG_COUNT")
        .ok()
        .and_then(|count| count.parse().ok());
    let index: u32 = count.unwrap_or(0);
    [
        set(format!("GIT_CONFIG_KEY_{index}"), "commit.gpgsign"),
        set(format!("GIT_CONFIG_VALUE_{index}"), "false"),
        set("GIT_CONFIG_COUNT", index.saturating_add(1).to_string()),
    ]
}

pub(super) fn withheld(allowed: &[String]) -> Vec<String> {
    // Without its proxy's password a process has no network, and git fails if it lacks one of these.
    let is_needed = |name: &str| {
        name.to_ascii_uppercase().ends_with("_PROXY") || name.starts_with("GIT_CONFIG_")
    };
    let names = secrets::secret_variables()
        .into_iter()
        .filter(|name| !is_needed(name));
    names
        .filter(|name| !allowed.iter().any(|it| name_matches(it, name)))
        .collect()
}

/// Blanks the headers, such as a CI job's token, that git is given through its variables.
pub(super) fn without_git_headers() -> impl Iterator<Item = Change> {
    std::env::vars_os().filter_map(|(name, key)| {
        let index = name.to_str()?.strip_prefix("GIT_CONFIG_KEY_")?;
        key.to_str()?
            .to_ascii_lowercase()
            .ends_with(".extraheader")
            .then(|| set(format!("GIT_CONFIG_VALUE_{index}"), ""))
    })
}

/// A `PATH` for Ralph's own commands, on which no agent can have put a program.
pub(crate) fn trusted_path(work_trees: &[&Path]) -> Option<OsString> {
    let path = std::env::var_os("PATH")?;
    let is_inside = |directory: &Path| {
        work_trees
            .iter()
            .any(|root| directory.starts_with(root) || real_path(directory).starts_with(root))
    };
    let directories: Vec<_> = std::env::split_paths(&path)
        .filter(|it| it.is_absolute() && !is_inside(it))
        .collect();
    // An empty one would stand for the current directory.
    if directories.is_empty() {
        Some("/usr/bin:/bin".into())
    } else {
        std::env::join_paths(directories).ok()
    }
}
