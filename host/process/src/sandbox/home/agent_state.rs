//! Gives a process its own copy of each directory that holds an agent's settings.
//!
//! The agent has to write its login and its sessions there, and no tier can allow a directory but
//! for some of its names. So the process gets another directory. In it the settings are copies that
//! are thrown away, the other directories are the user's own, and the other files are
//! [mirrored](super::mirror).

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;

use super::layout::Layout;
use super::mirror::{Mirror, Mirrors, is_lock, stays_inside};
use super::scripts::{self, is_code_or_prompt};
use super::{databases, links};
use crate::files::{files_under, links_in};
use crate::paths::{Resolver, is_too_wide, is_under, real_path};
use crate::sandbox::allowlist::toolchains::of_program;
use crate::sandbox::messages;
use crate::sandbox::protect::parts::Part;
use crate::sandbox::protect::protected::Protected;
use crate::sandbox::rules::{PathMapping, SandboxRules};
use crate::sandbox::spec::SandboxSpec;
use crate::sandbox::tier::Tier;

/// The directories and files that a process has copies of.
pub(super) struct AgentState {
    /// The writable directories that have a setting somewhere below them.
    directories: BTreeSet<PathBuf>,
    /// The settings that have a copy.
    settings: Vec<Setting>,
    /// The scripts and instructions that the settings name.
    scripts: Vec<PathBuf>,
    /// The files that the process writes directly, and that need no mirror.
    shared: Vec<PathBuf>,
    ralph_home: PathBuf,
    /// The running mirrors, if any directory has one.
    mirrors: Option<Mirrors>,
}

/// A setting of which the process has a copy.
struct Setting {
    protected: Protected,
    /// The content that the copy started with. `None` if the setting is missing, or a directory.
    content: Option<Vec<u8>>,
    /// Whether the user had the setting when the process started.
    existed: bool,
}

impl AgentState {
    /// Makes the copies, and changes the rules so that the originals can only be read.
    pub(super) fn copy(spec: &mut SandboxSpec, layout: &Layout) -> io::Result<Self> {
        let directories = directories_to_copy(spec);
        let rules = &mut spec.rules;
        let mut scripts = Vec::new();
        for setting in &rules.settings {
            let content = fs::read(&setting.path).unwrap_or_default();
            scripts.extend(scripts::named_in(&setting.part.text_of(&content)));
        }
        // A setting that gets no copy stays in the rules, and so is frozen.
        let outer = Vec::from_iter(directories.iter().cloned());
        let is_copied = |it: &Protected| {
            is_under(&it.path, &outer) || !rules.may_write(&it.path.with_file_name(""))
        };
        let (copied, frozen): (Vec<_>, _) = rules.settings.iter().cloned().partition(is_copied);
        rules.settings = frozen;
        for script in &scripts {
            if rules.may_write(script)
                && !is_under(script, &outer)
                && !rules.is_in_work_tree(script)
            {
                rules.settings.push(Protected::new(real_path(script)));
            }
        }

        let mut needed = Vec::from_iter(scripts.iter().flat_map(|it| of_program(it)));
        let mut state = Self {
            directories,
            settings: Vec::new(),
            scripts: scripts.iter().map(|it| real_path(it)).collect(),
            shared: Vec::new(),
            ralph_home: spec.ralph_home.clone(),
            mirrors: None,
        };
        for protected in copied {
            // The user may have linked a skill or a command from elsewhere.
            needed.extend(links_in(&protected.path));
            let setting = Setting::copy(protected, rules, layout)?;
            state.settings.push(setting);
        }
        let mut mirrors = Vec::new();
        for directory in state.directories.clone() {
            let copy = layout.counterpart(&directory);
            fs::create_dir_all(&copy)?;
            needed.extend(state.fill(&directory, rules, layout)?);
            let databases = databases::link(&state.ralph_home, &directory, layout)?;
            rules.writable.extend(databases);
            if let Some(skipped) = state.skipped_in(&directory) {
                mirrors.push(Mirror::open(&directory, &copy, skipped)?);
            }
        }
        rules.writable.retain(|it| !state.directories.contains(it));
        rules.readable.extend(state.directories.iter().cloned());
        rules.show_needed(&mut Resolver::default(), &needed);
        if !mirrors.is_empty() {
            state.mirrors = Some(Mirrors::start(mirrors));
        }
        Ok(state)
    }

    /// Returns the user's paths that have a copy.
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let files = self.settings.iter().filter(|it| it.content.is_some());
        let files = files.map(|it| &it.protected.path);
        self.directories.iter().chain(files)
    }

    fn setting(&self, path: &Path) -> Option<&Setting> {
        self.settings.iter().find(|it| it.protected.path == path)
    }

    /// Returns the paths below a directory that its mirror leaves out, relative to it. Returns
    /// `None` for a directory that is itself a setting, and so is not mirrored at all.
    fn skipped_in(&self, directory: &Path) -> Option<Vec<PathBuf>> {
        let paths = self.settings.iter().map(|it| &it.protected.path);
        let paths = paths.chain(&self.directories).chain(&self.shared);
        let inside = paths
            .filter(|it| *it != directory)
            .filter_map(|it| it.strip_prefix(directory).ok());
        let is_mirrored = self.setting(directory).is_none();
        is_mirrored.then(|| inside.map(Path::to_owned).collect())
    }

    /// Puts into a directory's copy what is neither copied nor mirrored. Returns the links among
    /// that.
    fn fill(
        &mut self,
        directory: &Path,
        rules: &mut SandboxRules,
        layout: &Layout,
    ) -> io::Result<Vec<PathBuf>> {
        let own_part = self.setting(directory).map(|it| it.protected.part.clone());
        let mut linked = Vec::new();
        let mut resolver = Resolver::default();
        for entry in fs::read_dir(directory)?.flatten() {
            let path = entry.path();
            let name = entry.file_name();
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            let is_left_out = matches!(&own_part, Some(Part::AllBut(it)) if name == **it);
            let has_copy = self.paths().any(|it| *it == path);
            if is_left_out || has_copy || rules.hidden.contains(&path) {
                continue;
            }
            let is_setting = own_part.is_some() || self.setting(&path).is_some();
            let is_exempt = rules.writable.contains(&path);
            let real = resolver.resolve(&path).real;
            // Settings, and the scripts that they could run, can only be read.
            let is_protected = is_setting
                || self.scripts.iter().any(|it| it.starts_with(&real))
                || (real.is_file()
                    && is_code_or_prompt(&name, real.metadata()?.permissions().mode()));
            let is_writable = is_exempt || !is_protected;
            if metadata.is_symlink() {
                // The mirror passes on a link that stays inside, so an agent may have made that.
                if is_setting || !stays_inside(&fs::read_link(&path)?) {
                    links::make(&real, &layout.counterpart(&path))?;
                    if is_writable && is_only_state(&real, rules) {
                        rules.writable.push(real);
                        self.shared.push(path.clone());
                    }
                    linked.push(path);
                }
                continue;
            }
            // The rest is mapped to the user's own file, unless the mirror takes care of it.
            let is_plain_dir = metadata.is_dir() && !is_lock(&name);
            if is_exempt || is_protected || is_history(&path) || is_plain_dir {
                rules.writable.extend(is_writable.then(|| path.clone()));
                self.shared.extend(metadata.is_file().then(|| path.clone()));
                rules.mappings.push(PathMapping {
                    place: path.clone(),
                    source: path,
                    is_writable,
                });
            }
        }
        Ok(linked)
    }

    /// Passes on to the user what is new in the copies, and reports each setting that was changed
    /// there.
    pub(super) fn finish(mut self, layout: &Layout) -> Vec<Diagnostic> {
        let mut incidents = self.mirrors.take().map(Mirrors::finish).unwrap_or_default();
        for link in self.shared.iter().filter(|it| it.is_symlink()) {
            links::write_back(&layout.counterpart(link), link);
        }
        for directory in &self.directories {
            let _ = databases::keep_new(&self.ralph_home, directory, layout);
        }
        let changed = self.settings.iter().filter(|it| it.was_changed(layout));
        let changed = Vec::from_iter(changed.map(|it| it.protected.path.as_path()));
        if !changed.is_empty() {
            incidents.push(messages::changed_settings(&changed));
        }
        incidents
    }
}

/// Returns each writable directory that has a setting somewhere below it.
fn directories_to_copy(spec: &SandboxSpec) -> BTreeSet<PathBuf> {
    let rules = &spec.rules;
    let mut directories = BTreeSet::new();
    for setting in &rules.settings {
        // Seatbelt can refuse a write by its path, so it needs a copy only for other content.
        if spec.tier == Tier::Seatbelt && !rules.copies.contains_key(&setting.path) {
            continue;
        }
        // A directory of which only a part is protected is itself copied.
        let includes_itself = matches!(setting.part, Part::AllBut(_));
        let above = setting.path.ancestors().skip(usize::from(!includes_itself));
        let writable = above.filter(|it| rules.may_write(it) && it.is_dir() && !it.is_symlink());
        directories.extend(writable.map(Path::to_owned));
    }
    directories
}

/// Whether all of an agent's sessions append to this file. A mirror would lose lines that cross.
fn is_history(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "jsonl")
}

/// Whether the target of a link in an agent's state can be written as a part of that state.
fn is_only_state(target: &Path, rules: &SandboxRules) -> bool {
    let hidden = rules.hiding(target);
    let is_secret = hidden.is_some_and(|it| !rules.closed.contains(it));
    let holds_hidden = rules.hidden.iter().any(|it| it.starts_with(target));
    target.exists() && !is_secret && !holds_hidden && !is_too_wide(target)
}

impl Setting {
    /// Copies a setting, if it is a file, and takes away the right to write the original.
    fn copy(protected: Protected, rules: &mut SandboxRules, layout: &Layout) -> io::Result<Self> {
        let path = &protected.path;
        let replacement = rules.copies.get(path).map(|it| it.clone().into_bytes());
        let content = replacement.or_else(|| fs::read(path).ok());
        if let Some(bytes) = &content {
            let place = layout.prepare_counterpart(path)?;
            fs::write(&place, bytes)?;
            let mode = path.metadata().map_or(0, |it| it.permissions().mode());
            fs::set_permissions(place, PermissionsExt::from_mode(mode | 0o600))?;
        }
        let real = real_path(path);
        if real.is_dir() && rules.writable.contains(&real) {
            rules.readable.push(real.clone());
        }
        rules.writable.retain(|it| *it != real);
        Ok(Self {
            existed: path.exists(),
            protected,
            content,
        })
    }

    /// Whether the process has changed its copy in a way that the user should hear of.
    fn was_changed(&self, layout: &Layout) -> bool {
        const SIZE_LIMIT: u64 = 64 << 20;
        let part = &self.protected.part;
        let place = &layout.counterpart(&self.protected.path);
        let is_original = self.existed && self.content.is_none();
        if self.protected.is_transient || real_path(place) != *place || is_original {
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
