//! The environment variables that a process gets, and those that are withheld from it.

use std::ffi::OsString;
use std::path::Path;

use ralph_model::name_matches;

use crate::paths::real_path;
use crate::secrets;

/// A variable's name and its new value. `None` removes the variable.
pub(crate) type EnvChange = (OsString, Option<OsString>);

/// Variables that whatever started `ralph` may have set, such as a git hook or another run. They
/// would point a child at the wrong repository or the wrong artifact.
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

/// Returns the change that sets a variable.
pub(super) fn set(name: impl Into<OsString>, value: impl Into<OsString>) -> EnvChange {
    (name.into(), Some(value.into()))
}

/// Returns the changes for every process, confined or not.
pub(super) fn common(directory: &Path, temp: &Path) -> Vec<EnvChange> {
    let mut changes = Vec::from(INHERITED_CONTEXT.map(|name| (name.into(), None)));
    changes.extend([set("PWD", directory), set("TMPDIR", temp)]);
    changes.extend(without_git_signing());
    changes
}

/// Points the tools that ignore `TMPDIR` at `temp`. Java's variable makes each JVM print a line, so
/// it is set only where Java cannot write `/tmp`.
pub(super) fn for_temporary_files(temp: &Path, is_tmp_writable: bool) -> Vec<EnvChange> {
    let if_set = ["TMP", "TEMP", "XDG_RUNTIME_DIR"]
        .into_iter()
        .filter(|it| std::env::var_os(it).is_some());
    let mut changes = Vec::from_iter(if_set.map(|name| set(name, temp)));
    changes.push(set("TMPPREFIX", temp.join("zsh")));
    if !is_tmp_writable {
        let mut options = std::env::var_os("JAVA_TOOL_OPTIONS").unwrap_or_default();
        options.push(" \"-Djava.io.tmpdir=");
        options.push(temp);
        options.push("\"");
        changes.push(set("JAVA_TOOL_OPTIONS", options));
    }
    changes
}

/// Turns off git's signing, since signing keys stay out of an agent's reach. The host signs the
/// commits that it accepts.
fn without_git_signing() -> [EnvChange; 3] {
    let count = std::env::var("GIT_CONFIG_COUNT").unwrap_or_default();
    let index: u32 = count.parse().unwrap_or(0);
    [
        set(format!("GIT_CONFIG_KEY_{index}"), "commit.gpgsign"),
        set(format!("GIT_CONFIG_VALUE_{index}"), "false"),
        set("GIT_CONFIG_COUNT", index.saturating_add(1).to_string()),
    ]
}

/// Returns the names of the secret variables that match none of the `allowed` patterns.
pub(super) fn withheld(allowed: &[String]) -> Vec<String> {
    // Without its proxy's password a process has no network, and git fails if it lacks one of
    // these.
    let is_needed = |name: &str| {
        name.to_ascii_uppercase().ends_with("_PROXY") || name.starts_with("GIT_CONFIG_")
    };
    let is_allowed = |name: &str| allowed.iter().any(|it| name_matches(it, name));
    let mut names = secrets::secret_variables();
    names.retain(|name| !is_needed(name) && !is_allowed(name));
    names
}

/// Blanks the headers, such as a CI job's token, that git is given through its variables.
pub(super) fn without_git_headers() -> impl Iterator<Item = EnvChange> {
    std::env::vars_os().filter_map(|(name, key)| {
        let index = name.to_str()?.strip_prefix("GIT_CONFIG_KEY_")?;
        let is_header = key.to_str()?.to_ascii_lowercase().ends_with(".extraheader");
        is_header.then(|| set(format!("GIT_CONFIG_VALUE_{index}"), ""))
    })
}

/// Returns a `PATH` for Ralph's own commands, without the directories in which an agent can have
/// put a program: relative ones, and those in `work_trees`.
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
    // An empty `PATH` would stand for the current directory.
    if directories.is_empty() {
        Some("/usr/bin:/bin".into())
    } else {
        std::env::join_paths(directories).ok()
    }
}
