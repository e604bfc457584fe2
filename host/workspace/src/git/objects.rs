//! Git's trees, entries and references, and the formats in which git reads and lists them.

use ralph_model::CommitId;
use serde::{Deserialize, Serialize};

use crate::path::RepoPath;

/// The id of a tree, or of a commit where only its tree matters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct TreeId(pub String);

impl From<&CommitId> for TreeId {
    fn from(commit: &CommitId) -> Self {
        Self(commit.to_string())
    }
}

/// Something that git can take for a tree. `None` stands for the empty tree, which is all that a
/// branch without commits has.
pub(crate) trait TreeIsh {
    fn id(&self) -> Option<&str>;
}

impl TreeIsh for TreeId {
    fn id(&self) -> Option<&str> {
        Some(&self.0)
    }
}

impl TreeIsh for CommitId {
    fn id(&self) -> Option<&str> {
        Some(self.as_str())
    }
}

impl<T: TreeIsh> TreeIsh for Option<T> {
    fn id(&self) -> Option<&str> {
        self.as_ref()?.id()
    }
}

/// A path's entry in an index or a tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GitEntry {
    /// One of this type's constants.
    pub mode: String,
    /// The id of a blob or, for a submodule, of a commit.
    pub id: String,
}

impl GitEntry {
    pub(crate) const ABSENT: &str = "000000";
    pub(crate) const FILE: &str = "100644";
    pub(crate) const EXECUTABLE: &str = "100755";
    pub(crate) const LINK: &str = "120000";
    pub(crate) const SUBMODULE: &str = "160000";

    pub(crate) fn new(mode: impl AsRef<[u8]>, id: impl AsRef<[u8]>) -> Self {
        Self {
            mode: text(mode.as_ref()),
            id: text(id.as_ref()),
        }
    }

    /// Returns the entry that removes a path. Its id is as long as `id`, since that length depends
    /// on the repository's hash function.
    pub(crate) fn absent_like(id: &str) -> Self {
        Self::new(Self::ABSENT, "0".repeat(id.len()))
    }

    pub(crate) fn exists(&self) -> bool {
        self.mode != Self::ABSENT
    }

    /// Whether the entry is a plain file, executable or not.
    pub(crate) fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub(crate) fn is_submodule(&self) -> bool {
        self.mode == Self::SUBMODULE
    }
}

/// How one path differs between two trees.
pub(crate) struct Difference {
    pub path: RepoPath,
    pub old: GitEntry,
    pub new: GitEntry,
}

impl Difference {
    /// Parses the output of `--raw -z`. Also returns what other options have printed after that.
    pub(crate) fn parse_all(output: &[u8]) -> (Vec<Self>, &[u8]) {
        let mut differences = Vec::new();
        let mut rest = output;
        while let [header, path, after] = Vec::from_iter(rest.splitn(3, |byte| *byte == 0))[..]
            && let Some(difference) = Self::parse(header, path)
        {
            differences.push(difference);
            rest = after;
        }
        (differences, rest.strip_prefix(b"\0").unwrap_or(rest))
    }

    /// Parses the header `:old-mode new-mode old-id new-id status`.
    fn parse(header: &[u8], path: &[u8]) -> Option<Self> {
        let words = header.strip_prefix(b":")?.split(|byte| *byte == b' ');
        let [old_mode, new_mode, old_id, new_id, _] = Vec::from_iter(words)[..] else {
            return None;
        };
        Some(Self {
            path: RepoPath::new(path),
            old: GitEntry::new(old_mode, old_id),
            new: GitEntry::new(new_mode, new_id),
        })
    }
}

/// Splits `-z` output into its fields.
pub(crate) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == 0).filter(|it| !it.is_empty())
}

/// Splits a field of `git config --list -z` into its key and, if it has one, its value.
pub(crate) fn split_setting(setting: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = setting.splitn(2, |byte| *byte == b'\n');
    (parts.next().unwrap_or_default(), parts.next())
}

/// Joins paths as `-z --stdin` reads them.
pub(crate) fn path_list<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> Vec<u8> {
    let terminated = |path: &RepoPath| [path.bytes(), b"\0"].concat();
    paths.into_iter().flat_map(terminated).collect()
}

/// Joins commits as `--stdin` reads them.
pub(crate) fn commit_list<'a>(commits: impl IntoIterator<Item = &'a CommitId>) -> Vec<u8> {
    let line = |commit| format!("{commit}\n").into_bytes();
    commits.into_iter().flat_map(line).collect()
}

/// Returns git's notation for the commits that `new` has and `old` lacks, or `None` if there are
/// plainly none.
pub(crate) fn range(old: &Option<CommitId>, new: &Option<CommitId>) -> Option<String> {
    match (old, new.as_ref()?) {
        (Some(old), new) => (old != new).then(|| format!("{old}..{new}")),
        (None, new) => Some(new.to_string()),
    }
}

/// Decodes git's output, without its last line break.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end().to_owned()
}

/// The label of the reference that keeps a run's accepted commits until they are delivered.
pub(crate) const TIP_LABEL: &str = "tip";

/// Returns the name of a reference by which a run keeps commits in the user's repository.
pub(crate) fn run_reference(run: &str, label: &str) -> String {
    format!("refs/ralph/{run}/{label}")
}
