//! The *private home*: the home directory that each confined process gets in place of the user's.
//!
//! It starts with only what the process may use, so tools find no settings that they may not read,
//! and can write their own. With a mount namespace it is mounted over the user's. Elsewhere `HOME`
//! names it, and links in it lead to the user's files. A supervisor makes it, and removes it
//! afterwards.

mod agent_state;
mod databases;
pub(super) mod layout;
mod links;
mod mirror;
mod scripts;

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;

use self::agent_state::AgentState;
use self::layout::Layout;
use super::messages;
use super::protect::baseline::undone_dir;
use super::rules::{PathMapping, SandboxRules};
use super::spec::SandboxSpec;
use crate::files::{files_under, list_dir};
use crate::launch::Launch;
use crate::paths::{is_under, real_path};
use crate::scratch::Scratch;

/// Directories in a home that hold tools' own files, as do those whose names begin with a dot.
const TOOLS_DIRS: [&str; 3] = ["Library", "go", "snap"];

/// One process's private home, which is removed when this is dropped.
pub(crate) struct PrivateHome {
    layout: Layout,
    state: AgentState,
    /// The user's paths that have a copy in the private home.
    private: Vec<PathBuf>,
    /// The directory itself. It is dropped last, since the other fields have files in it.
    _scratch: Scratch,
}

impl PrivateHome {
    /// Makes the home for a launch that needs one, and changes the launch to use it.
    pub(crate) fn make(launch: &mut Launch) -> io::Result<Option<Self>> {
        let Some(spec) = &mut launch.spec else {
            return Ok(None);
        };
        let Some(user_home) = spec.rules.user_home.clone() else {
            return Ok(None);
        };
        let scratch = Scratch::new(&spec.ralph_home)?;
        let layout = Layout::new(scratch.path(), user_home)?;
        let state = AgentState::copy(spec, &layout)?;
        for (path, text) in &spec.rules.copies {
            fs::write(layout.prepare_counterpart(path)?, text)?;
        }
        let rules = &mut spec.rules;
        let private = Vec::from_iter(state.paths().chain(rules.copies.keys()).cloned());
        if spec.tier.has_mounts() {
            add_mounts(rules, &layout, &private)?;
        } else {
            let variables = links::add(rules, &layout, &private, &launch.env)?;
            launch.env.extend(variables);
            let mapped = rules.mappings.iter().filter(|it| it.is_writable);
            rules.writable.extend(mapped.map(|it| it.source.clone()));
            rules.writable.push(scratch.path().to_owned());
        }
        Ok(Some(Self {
            layout,
            state,
            private,
            _scratch: scratch,
        }))
    }

    /// Saves what is to outlast the private home, and reports what is not, once the process and all
    /// that it started have ended.
    pub(crate) fn finish(self, spec: &SandboxSpec) {
        let mut incidents = self.state.finish(&self.layout);
        links::write_back_replaced(&spec.rules, &self.layout);
        incidents.extend(rescue_documents(spec, &self.layout, &self.private));
        incidents.iter().for_each(|it| spec.incidents.add(it));
    }
}

/// Adds the mappings that mount the private home, and each private path that is not seen through
/// it, at the user's paths.
fn add_mounts(rules: &mut SandboxRules, layout: &Layout, private: &[PathBuf]) -> io::Result<()> {
    let home = &layout.user_home;
    let is_closed = rules.closed.contains(home);
    let granted = [&rules.writable[..], &rules.readable].concat();
    // A path is seen through the private home's own mount, unless a directory above it is mounted.
    let is_in_home = |path: &Path| {
        let mut above = path.ancestors().skip(1).take_while(|it| it != home);
        let is_covered = above.any(|directory| granted.iter().any(|it| it == directory));
        is_closed && path.starts_with(home) && !is_covered
    };
    let is_in_private = |path: &Path| path.parent().is_some_and(|it| is_under(it, private));
    for link in &rules.links {
        if is_in_home(link) && rules.hides_parent_of(link) {
            links::make(&real_path(link), &layout.prepare_counterpart(link)?)?;
        }
    }
    let needs_mount = |path: &&PathBuf| !is_in_home(path) && !is_in_private(path);
    let closed_home = is_closed.then_some(home).into_iter();
    for place in closed_home.chain(private.iter().filter(needs_mount)) {
        let mapping = PathMapping::writable(real_path(place), layout.counterpart(place));
        rules.mappings.push(mapping);
    }
    rules.links.retain(|it| !it.starts_with(home));
    // Mounting the user's own file would cover the copy.
    rules.readable.retain(|it| !private.contains(it));
    Ok(())
}

/// Moves out what the process has saved in its home as if that were the user's, such as
/// `~/report.md`.
fn rescue_documents(spec: &SandboxSpec, layout: &Layout, private: &[PathBuf]) -> Vec<Diagnostic> {
    let rules = &spec.rules;
    let home = layout.counterpart(&layout.user_home);
    let kept = undone_dir(&spec.ralph_home);
    let mut granted = [
        &rules.writable[..],
        &rules.readable,
        &rules.sockets,
        private,
    ]
    .concat();
    granted.retain(|it| *it != layout.user_home);
    let rescue = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_tools = name.starts_with('.') || TOOLS_DIRS.contains(&name.as_str());
        let directory = (!is_tools).then(|| entry.path())?;
        let path = files_under(&directory)
            .filter_map(|it| Some(layout.user_home.join(it.strip_prefix(&home).ok()?)))
            .find(|it| !is_under(it, &granted))?;
        fs::create_dir_all(&kept).ok()?;
        fs::rename(&directory, kept.join(&name)).ok()?;
        Some(messages::written_to_private_home(&path, &kept))
    };
    list_dir(&home).filter_map(rescue).collect()
}
