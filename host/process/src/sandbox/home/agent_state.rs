//! Gives a process its own copy of each directory that holds an agent's settings.
//!
//! The agent has to write its login and its sessions there, and no tier can allow a directory but for
//! some of its names. So the process gets another directory. In it the settings are copies that are
//! thrown away, the other directories are the user's own, and the other files are [mirrored](super::mirror).

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;

use super::layout::Layout;
use super::mirror::{Mirror, Mirrors, is_lock, stays_inside};
use super::scripts::{self, is_script};
use super::{databases, links};
use crate::Tier;
use crate::launch::Fence;
use crate::sandbox::denials;
use crate::sandbox::needs::{is_too_wide, of_program};
use crate::sandbox::paths::{Resolver, real_path};
use crate::sandbox::policy::{Policy, StandIn, is_under};
use crate::sandbox::protect::{Part, Protected, files_under};

/// The directories and files that a process has copies of.
pub(super) struct AgentState {
    /// Each directory that has a setting somewhere below it, and could be written.
    directories: BTreeSet<PathBuf>,
    settings: Vec<Setting>,
    /// The scripts and instructions that the settings name.
    scripts: Vec<PathBuf>,
    /// The files that the process writes directly, and that need no mirror.
    shared: Vec<PathBuf>,
    ralph_home: PathBuf,
    mirrors: Option<Mirrors>,
}

struct Setting {
    protected: Protected,
    /// What its copy was given. `None` if it is missing, or a directory.
    content: Option<Vec<u8>>,
    existed: bool,
}

impl AgentState {
    /// Makes the copies, and changes the policy so that the originals can only be read.
    pub(super) fn copy(fence: &mut Fence, layout: &Layout) -> io::Result<Self> {
        let policy = &mut fence.policy;
        let named = |it: &Protected| {
            scripts::named_in(&it.part.text_of(&fs::read(&it.path).unwrap_or_default()))
        };
        let scripts = Vec::from_iter(policy.settings.iter().flat_map(named));
        // Seatbelt can refuse a write by its path, so it needs a copy only for other content.
        let needs_copy =
            |it: &&Protected| fence.tier != Tier::Seatbelt || policy.copies.contains_key(&it.path);
        let directories: BTreeSet<PathBuf> = (policy.settings.iter().filter(needs_copy))
            .flat_map(|it| {
                it.path
                    .ancestors()
                    .skip(usize::from(!matches!(it.part, Part::AllBut(_))))
            })
            .filter(|it| policy.may_write(it) && it.is_dir() && !it.is_symlink())
            .map(Path::to_owned)
            .collect();
        let outer = Vec::from_iter(directories.iter().cloned());
        let is_copied = |it: &Protected| {
            is_under(&it.path, &outer) || !policy.may_write(&it.path.with_file_name(""))
        };
        let (copied, frozen): (Vec<_>, _) = policy.settings.iter().cloned().partition(is_copied);
        policy.settings = frozen;

        let mut linked = Vec::from_iter(scripts.iter().flat_map(|it| of_program(it)));
        let writable = scripts
            .iter()
            .filter(|it| policy.may_write(it) && !is_under(it, &outer));
        let writable = writable.filter(|it| !is_under(it, policy.work_tree.as_slice()));
        let writable = Vec::from_iter(writable.map(|it| Protected::new(real_path(it))));
        policy.settings.extend(writable);
        let mut state = Self {
            directories,
            settings: Vec::new(),
            scripts: scripts.iter().map(|it| real_path(it)).collect(),
            shared: Vec::new(),
            ralph_home: fence.home.clone(),
            mirrors: None,
        };
        for protected in copied {
            let path = &protected.path;
            let own = policy.copies.get(path).map(|it| it.clone().into_bytes());
            let content = own.or_else(|| fs::read(path).ok());
            if let Some(bytes) = &content {
                let place = layout.make_room_for(path)?;
                fs::write(&place, bytes)?;
                let mode = path.metadata().map_or(0, |it| it.permissions().mode());
                fs::set_permissions(place, PermissionsExt::from_mode(mode | 0o600))?;
            }
            // The user may have linked a skill or a command from elsewhere.
            let entries = path
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path());
            linked.extend(entries.filter(|it| it.is_symlink()));
            let real = real_path(path);
            if real.is_dir() && policy.writable.contains(&real) {
                policy.readable.push(real.clone());
            }
            policy.writable.retain(|it| *it != real);
            state.settings.push(Setting {
                existed: path.exists(),
                protected,
                content,
            });
        }
        let mut mirrors = Vec::new();
        for directory in state.directories.clone() {
            fs::create_dir_all(layout.place_of(&directory))?;
            linked.extend(state.fill(&directory, policy, layout)?);
            policy
                .writable
                .extend(databases::link(&state.ralph_home, &directory, layout)?);
            if let Some(skipped) = state.skipped_in(&directory) {
                mirrors.push(Mirror::open(
                    &directory,
                    &layout.place_of(&directory),
                    skipped,
                )?);
            }
        }
        policy.writable.retain(|it| !state.directories.contains(it));
        policy.readable.extend(state.directories.iter().cloned());
        policy.show_needed(&mut Resolver::default(), &linked);
        if !mirrors.is_empty() {
            state.mirrors = Some(Mirrors::start(mirrors));
        }
        Ok(state)
    }

    /// The user's paths that have a copy.
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.settings.iter().filter(|it| it.content.is_some());
        self.directories
            .iter()
            .chain(files.map(|it| &it.protected.path))
    }

    fn setting(&self, path: &Path) -> Option<&Setting> {
        self.settings.iter().find(|it| it.protected.path == path)
    }

    /// The paths below a directory that never go back to the user. `None` if none does.
    fn skipped_in(&self, directory: &Path) -> Option<Vec<PathBuf>> {
        let paths = self.settings.iter().map(|it| &it.protected.path);
        let paths = paths.chain(&self.directories).chain(&self.shared);
        let inside = paths
            .filter(|it| *it != directory)
            .filter_map(|it| it.strip_prefix(directory).ok());
        self.setting(directory)
            .is_none()
            .then(|| inside.map(Path::to_owned).collect())
    }

    /// Puts into a directory's copy what is neither copied nor mirrored. Gives the links among that.
    fn fill(
        &mut self,
        directory: &Path,
        policy: &mut Policy,
        layout: &Layout,
    ) -> io::Result<Vec<PathBuf>> {
        let own_part = self.setting(directory).map(|it| it.protected.part.clone());
        let mut linked = Vec::new();
        for entry in fs::read_dir(directory)?.flatten() {
            let path = entry.path();
            let name = entry.file_name();
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            let is_left_out = matches!(&own_part, Some(Part::AllBut(it)) if name == **it);
            let has_copy = self.paths().any(|it| *it == path);
            if is_left_out || has_copy || policy.hidden.contains(&path) {
                continue;
            }
            let is_setting = own_part.is_some() || self.setting(&path).is_some();
            let is_lifted = policy.writable.contains(&path);
            let real = real_path(&path);
            let is_users = is_setting
                || self.scripts.iter().any(|it| it.starts_with(&real))
                || (real.is_file() && is_script(&name, real.metadata()?.permissions().mode()));
            let is_writable = is_lifted || !is_users;
            if metadata.is_symlink() {
                // The mirror passes on a link that stays inside, so an agent may have made that.
                if is_setting || !stays_inside(&fs::read_link(&path)?) {
                    links::make(&real, &layout.place_of(&path))?;
                    if is_writable && is_only_state(&real, policy) {
                        policy.writable.push(real);
                        self.shared.push(path.clone());
                    }
                    linked.push(path);
                }
            } else if is_lifted
                || is_users
                || is_history(&path)
                || (metadata.is_dir() && !is_lock(&name))
            {
                policy.writable.extend(is_writable.then(|| path.clone()));
                self.shared.extend(metadata.is_file().then(|| path.clone()));
                policy.stand_ins.push(StandIn {
                    place: path.clone(),
                    source: path,
                    is_writable,
                });
            }
        }
        Ok(linked)
    }

    /// Gives the user what is new in the copies, and tells of each setting that was changed there.
    pub(super) fn finish(mut self, layout: &Layout) -> Vec<Diagnostic> {
        let mut incidents = self.mirrors.take().map(Mirrors::finish).unwrap_or_default();
        for link in self.shared.iter().filter(|it| it.is_symlink()) {
            links::write_back(&layout.place_of(link), link);
        }
        for directory in &self.directories {
            let _ = databases::keep_new(&self.ralph_home, directory, layout);
        }
        let changed = self
            .settings
            .iter()
            .filter(|it| it.was_changed(&layout.place_of(&it.protected.path)));
        let changed = Vec::from_iter(changed.map(|it| it.protected.path.as_path()));
        incidents.extend((!changed.is_empty()).then(|| denials::changed_settings(&changed)));
        incidents
    }
}

/// Whether all of an agent's sessions append to this file. A mirror would lose lines that cross.
fn is_history(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "jsonl")
}

/// Whether the target of a link in an agent's state can be written as a part of that state.
fn is_only_state(target: &Path, policy: &Policy) -> bool {
    let is_secret = policy
        .hiding(target)
        .is_some_and(|it| !policy.closed.contains(it));
    let holds_hidden = policy.hidden.iter().any(|it| it.starts_with(target));
    target.exists() && !is_secret && !holds_hidden && !is_too_wide(target)
}

impl Setting {
    /// Whether the process has changed its copy, which lies at `place`, in a way that matters.
    fn was_changed(&self, place: &Path) -> bool {
        const SIZE_LIMIT: u64 = 64 << 20;
        let Protected {
            part, is_transient, ..
        } = &self.protected;
        if *is_transient || real_path(place) != place || (self.existed && self.content.is_none()) {
            return false;
        }
        match place.metadata() {
            Ok(it) if it.is_file() && it.len() <= SIZE_LIMIT => {
                fs::read(place).is_ok_and(|new| part.differs(self.content.as_deref(), &new))
            }
            _ => files_under(place).any(|it| !part.leaves_out(place, &it)),
        }
    }
}
