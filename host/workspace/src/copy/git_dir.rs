//! Builds a copy's `.git`. It is a repository of its own, with the user's settings, hooks and
//! references, so nothing that an agent does in it reaches theirs.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::ports::ProjectFiles;
use ralph_model::{DOCUMENT_LIMIT, name_matches};
use ralph_process::{real_path, replace_dir, without_credentials};

use super::mirror::{Mirror, list, remove_all};
use super::pool::Pool;
use super::slot::Slot;
use crate::git::{Git, fields, text};
use crate::git_dirs::led_to_by;
use crate::{ConfinedFiles, Repository, Result};

/// What is copied from the directory that the user's worktrees share.
const SHARED_FILES: [&str; 5] = [
    "hooks",
    "info/attributes",
    "info/exclude",
    "shallow",
    "git-crypt",
];
/// Settings that describe the user's own `.git`, and not a copy's.
const DROPPED: &str = "include.* includeif.* core.worktree core.bare core.fsmonitor core.splitindex \
    extensions.worktreeconfig extensions.refstorage extensions.relativeworktrees lfs.storage";
/// Settings that an `includeIf` may give only to the user's own path.
const CONDITIONAL: &str = "user.* author.* committer.* commit.* gpg.* core.* filter.* merge.*";
const OWN_SETTINGS: &str = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n";

/// In a slot: the copy's index as the host last refreshed it, and the listing of its entries.
const SAVED_INDEX: &str = "index";
const SAVED_ENTRIES: &str = "index-entries";

/// Builds the `.git` of the copy at `root`.
pub(super) struct GitDir<'a> {
    pub user: &'a Repository,
    pub pool: &'a Pool,
    pub slot: &'a Slot,
    pub root: &'a Path,
}

impl GitDir<'_> {
    /// Whether an agent has left enough of it to go on with.
    pub(super) fn is_sound(&self) -> bool {
        let directory = self.directory();
        let read =
            |files: ConfinedFiles| files.read("objects/info/alternates".as_ref(), DOCUMENT_LIMIT);
        let alternates = ConfinedFiles::open(&directory)
            .and_then(read)
            .ok()
            .flatten()
            .unwrap_or_default();
        directory.symlink_metadata().is_ok_and(|it| it.is_dir())
            && ["HEAD", "config", "refs"]
                .iter()
                .all(|name| directory.join(name).exists())
            && alternates == self.pool.alternates().as_bytes()
    }

    /// Removes the locks of a git that was killed. No process is running in the copy.
    pub(super) fn unlock(&self) -> Result<()> {
        let mut directories = vec![self.directory()];
        while let Some(directory) = directories.pop() {
            for (name, metadata) in list(&directory)? {
                if metadata.is_dir() && (name == "refs" || directory != self.directory()) {
                    directories.push(directory.join(name));
                } else if name.as_bytes().ends_with(b".lock") {
                    remove_all(&directory.join(name))?;
                }
            }
        }
        Ok(())
    }

    /// Makes it anew, with `branch` checked out at `head`. Its submodules are those of `source`.
    pub(super) fn build(
        &self,
        source: &Repository,
        branch: Option<&str>,
        head: Option<&str>,
    ) -> Result<()> {
        let directory = self.directory();
        if !directory.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            remove_all(&directory)?;
            fs::create_dir(&directory)?;
        }
        for (name, _) in list(&directory)?
            .into_iter()
            .filter(|(name, _)| name != "modules")
        {
            remove_all(&directory.join(name))?;
        }
        for name in [
            "objects/info",
            "objects/pack",
            "refs/heads",
            "refs/tags",
            "info",
            "hooks",
        ] {
            fs::create_dir_all(directory.join(name))?;
        }
        let shared = SHARED_FILES.map(|name| (&self.user.common_dir, name));
        let own = ["info/sparse-checkout", "git-crypt"].map(|name| (&self.user.git_dir, name));
        for (top, name) in shared
            .into_iter()
            .chain(own)
            .filter(|(top, name)| top.join(name).exists())
        {
            Mirror::new(&real_path(&top.join(name)), &directory.join(name)).copy("".as_ref())?;
        }
        let last_pass = self.slot.time_of(super::LAST_PASS);
        Mirror {
            last_pass,
            ..Mirror::new(&source.git_dir, &directory)
        }
        .copy("modules".as_ref())?;
        self.connect_submodules(source, "".as_ref())?;
        fs::write(directory.join("config"), self.configuration()?)?;

        let format = "--format=%(if)%(symref)%(then)%(else)%(objectname) %(refname)%(end)";
        let refs = self.user.git.run(&[
            "for-each-ref",
            format,
            "refs/heads",
            "refs/remotes",
            "refs/tags",
        ])?;
        let own_ref = branch.map(|name| format!("refs/heads/{name}"));
        let is_own = |line: &[u8]| {
            own_ref
                .iter()
                .any(|it| line.ends_with(format!(" {it}\n").as_bytes()))
        };
        let lines = refs
            .split_inclusive(|byte| *byte == b'\n')
            .filter(|it| it.len() > 1 && !is_own(it));
        let mut packed = lines.collect::<Vec<_>>().concat();
        if let Some((head, name)) = head.zip(own_ref.as_ref()) {
            writeln!(packed, "{head} {name}")?;
        }
        fs::write(directory.join("packed-refs"), packed)?;
        let target = own_ref
            .map(|name| format!("ref: {name}"))
            .or(head.map(String::from));
        fs::write(directory.join("HEAD"), target.unwrap_or_default() + "\n")?;
        self.pool.update()?;
        Ok(fs::write(
            directory.join("objects/info/alternates"),
            self.pool.alternates().as_bytes(),
        )?)
    }

    /// Gives the copy an index with the entries of `source`'s, which `entries` lists.
    ///
    /// The source's own would make git read every file, since their inodes differ. So where it can,
    /// this starts from the index that was saved at the slot's last use.
    pub(super) fn copy_index(&self, source: &Repository, entries: &[u8], git: &Git) -> Result<()> {
        let saved = fs::File::open(self.slot.file(SAVED_ENTRIES)).ok();
        let changes = saved.and_then(|saved| index_changes(BufReader::new(saved), entries));
        let is_restored = changes.is_some() && self.restore_index()?;
        let changes = changes.filter(|_| is_restored);
        if changes.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        remove_all(&self.slot.file(SAVED_ENTRIES))?;
        if let Some(changes) = changes {
            git.feed(
                &["update-index", "--add", "--replace", "-z", "--index-info"],
                &changes,
            )?;
        } else {
            let is_index = |name: &[u8]| name == b"index" || name.starts_with(b"sharedindex.");
            for (name, _) in list(&source.git_dir)?
                .iter()
                .filter(|it| is_index(it.0.as_bytes()))
            {
                Mirror::new(&source.git_dir, &self.directory()).copy(name.as_ref())?;
            }
            git.ask(&[
                "update-index",
                "-q",
                "--unmerged",
                "--no-split-index",
                "--refresh",
            ])?;
        }
        self.save_index()?;
        Ok(fs::write(self.slot.file(SAVED_ENTRIES), entries)?)
    }

    /// Saves the index for the slot's next use. Its entries must be those that it was given.
    pub(super) fn save_index(&self) -> Result<()> {
        let draft = self.slot.file("index-draft");
        if Mirror::new(&self.directory().join("index"), &draft).copy("".as_ref())? {
            return Ok(fs::rename(draft, self.slot.file(SAVED_INDEX))?);
        }
        Ok(remove_all(&self.slot.file(SAVED_INDEX))?)
    }

    /// Puts the saved index in place. Returns whether there is one.
    pub(super) fn restore_index(&self) -> Result<bool> {
        Ok(Mirror::new(
            &self.slot.file(SAVED_INDEX),
            &self.directory().join("index"),
        )
        .copy("".as_ref())?)
    }

    fn directory(&self) -> PathBuf {
        self.root.join(".git")
    }

    /// A submodule and its git directory name each other by paths, which hold for the copy only if
    /// they are relative and the source is no linked worktree.
    fn connect_submodules(&self, source: &Repository, parent: &Path) -> Result<()> {
        let Ok(listed) = fs::read_to_string(source.root.join(parent).join(".gitmodules")) else {
            return Ok(());
        };
        let paths = listed
            .lines()
            .filter_map(|line| line.trim().strip_prefix("path = "));
        for path in paths.map(|path| parent.join(path)) {
            let tree = self.root.join(&path);
            let found = led_to_by(&source.root.join(&path).join(".git"), b"gitdir: ");
            let name = found
                .as_ref()
                .and_then(|it| it.path.strip_prefix(&source.git_dir).ok());
            let Some(name) = name.filter(|_| real_path(&tree) == tree && tree.is_dir()) else {
                continue;
            };
            let up = |path: &Path| PathBuf::from_iter(path.iter().map(|_| ".."));
            let pointer = up(&path).join(".git").join(name);
            remove_all(&tree.join(".git"))?;
            fs::write(
                tree.join(".git"),
                [b"gitdir: ", pointer.as_os_str().as_bytes(), b"\n"].concat(),
            )?;
            let work_tree = up(name).join("..").join(&path);
            let config = self.directory().join(name).join("config");
            if let Ok(text) = fs::read_to_string(&config) {
                fs::write(&config, without_credentials(&text))?;
            }
            git2::Config::open(&config)?.set_str("core.worktree", &work_tree.to_string_lossy())?;
            self.connect_submodules(source, &path)?;
        }
        Ok(())
    }

    /// The user's settings for their repository, in one file and without credentials.
    fn configuration(&self) -> Result<Vec<u8>> {
        let git = &self.user.git;
        let listed = git
            .output(&git.with_hooks(&["config", "--list", "--show-scope", "-z"]))?
            .stdout;
        let listed: Vec<_> = fields(&listed).collect();
        let has_conditions = listed
            .iter()
            .any(|setting| setting.starts_with(b"includeif."));
        let mut file = Vec::new();
        for pair in listed.chunks_exact(2) {
            let mut parts = pair[1].splitn(2, |byte| *byte == b'\n');
            let key = text(parts.next().unwrap_or_default());
            let is_in = |keys: &str| keys.split_whitespace().any(|it| name_matches(it, &key));
            let is_wanted = match pair[0] {
                b"local" | b"worktree" => true,
                b"global" => has_conditions && is_in(CONDITIONAL),
                _ => false,
            };
            if is_wanted && !is_in(DROPPED) {
                let value =
                    replace_dir(parts.next().unwrap_or(b"true"), &self.user.root, self.root);
                let mut setting = Vec::new();
                write_setting(&mut setting, &key, &value)?;
                // A CI job's checkout has its token there.
                match str::from_utf8(&setting) {
                    Ok(text) => file.extend(without_credentials(text).as_bytes()),
                    Err(_) => file.extend(setting),
                }
            }
        }
        file.extend(OWN_SETTINGS.as_bytes());
        Ok(file)
    }
}

/// Lists an index's entries, for [`GitDir::copy_index`].
pub(super) fn index_entries(git: &Git) -> Result<Vec<u8>> {
    git.run(&["ls-files", "-z", "--stage", "-v"])
}

/// The input for `update-index --index-info` that turns one listing into another. `None` if an
/// entry with a flag, such as a sparse checkout's, has changed.
fn index_changes(old: impl BufRead, new: &[u8]) -> Option<Vec<u8>> {
    // Both are in the order of their paths, which come after a tab.
    let path = |line: &[u8]| line.iter().position(|byte| *byte == b'\t').unwrap_or(0);
    let mut removals = Vec::new();
    let mut additions = Vec::new();
    let mut new = fields(new).peekable();
    for line in old.split(0) {
        let line = line.ok()?;
        while let Some(added) = new.next_if(|it| it[path(it)..] < line[path(&line)..]) {
            additions.push(added);
        }
        if new.next_if_eq(&&line[..]).is_none() {
            // A mode of zero removes the entry.
            removals.extend([b"0", line.strip_prefix(b"H ")?.get(6..)?, b"\0"].concat());
        }
    }
    let mut changes = removals;
    for line in additions.into_iter().chain(new) {
        changes.extend([line.strip_prefix(b"H ")?, b"\0"].concat());
    }
    Some(changes)
}

fn write_setting(file: &mut Vec<u8>, key: &str, value: &[u8]) -> Result<()> {
    let quoted = |bytes: &[u8]| {
        let escaped = bytes.iter().flat_map(|byte| match byte {
            b'\n' => vec![b'\\', b'n'],
            b'"' | b'\\' => vec![b'\\', *byte],
            _ => vec![*byte],
        });
        [b'"']
            .into_iter()
            .chain(escaped)
            .chain([b'"'])
            .collect::<Vec<_>>()
    };
    let (start, name) = key.rsplit_once('.').unwrap_or_default();
    match start.split_once('.') {
        Some((section, inner)) => write!(file, "[{section} {}]", text(&quoted(inner.as_bytes())))?,
        None => write!(file, "[{start}]")?,
    }
    write!(file, "\n\t{name} = ")?;
    file.extend(quoted(value));
    Ok(writeln!(file)?)
}
