//! The home directory that each confined process gets in place of the user's.
//!
//! It starts with only what the process may use, so tools find no settings that they may not read,
//! and can write their own. With a mount namespace it is mounted over the user's. Elsewhere `HOME`
//! names it, and links in it lead to the user's files. A keeper makes it, and removes it afterwards.

mod agent_state;
mod databases;
mod layout;
mod links;
mod mirror;
mod scripts;

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;

use self::agent_state::AgentState;
use self::layout::Layout;
pub(super) use self::layout::in_user_home;
use super::denials;
use super::environment::Change;
use super::policy::{Policy, StandIn, is_under};
use super::protect::{files_under, undone_dir};
use crate::Tier;
use crate::launch::{Fence, Launch};
use crate::scratch::Scratch;

/// Tools keep their own files there, as they do in directories whose names begin with a dot.
const TOOLS_DIRS: [&str; 3] = ["Library", "go", "snap"];

pub(crate) struct PrivateHome {
    layout: Layout,
    state: AgentState,
    /// The user's paths that have a copy in it.
    private: Vec<PathBuf>,
    /// It goes last, since the others have files in it.
    _scratch: Scratch,
}

impl PrivateHome {
    /// Makes the home for a launch that needs one, and changes the launch to use it.
    pub(crate) fn make(launch: &mut Launch) -> io::Result<Option<Self>> {
        let Launch {
            fence: Some(fence),
            env,
            ..
        } = launch
        else {
            return Ok(None);
        };
        let Some(user_home) = fence.policy.user_home.clone() else {
            return Ok(None);
        };
        let scratch = Scratch::new(&fence.home)?;
        let layout = Layout::new(scratch.path(), user_home)?;
        let state = AgentState::copy(fence, &layout)?;
        for (path, text) in &fence.policy.copies {
            fs::write(layout.make_room_for(path)?, text)?;
        }
        let private: Vec<_> = state
            .paths()
            .chain(fence.policy.copies.keys())
            .cloned()
            .collect();
        if let Tier::Bubblewrap(_) = fence.tier {
            add_mounts(&mut fence.policy, &layout, &private)?;
        } else {
            let variables: Vec<Change> = links::add(&fence.policy, &layout, &private, env)?;
            env.extend(variables);
            let sources = fence
                .policy
                .stand_ins
                .iter()
                .filter(|it| it.is_writable)
                .map(|it| it.source.clone());
            let sources: Vec<_> = sources.chain([scratch.path().to_owned()]).collect();
            fence.policy.writable.extend(sources);
        }
        Ok(Some(Self {
            layout,
            state,
            private,
            _scratch: scratch,
        }))
    }

    /// Keeps what is to be kept, once the process and all that it started have ended.
    pub(crate) fn finish(self, fence: &Fence) {
        let mut incidents = self.state.finish(&self.layout);
        links::write_back_replaced(&fence.policy, &self.layout);
        incidents.extend(rescue_documents(fence, &self.layout, &self.private));
        incidents.iter().for_each(|it| fence.incidents.add(it));
    }
}

/// Has the home, and each private path that does not lie openly in it, mounted at the user's path.
fn add_mounts(policy: &mut Policy, layout: &Layout, private: &[PathBuf]) -> io::Result<()> {
    let is_closed = policy.closed.contains(&layout.user_home);
    let granted = [&policy.writable[..], &policy.readable].concat();
    let is_in_home = |path: &Path| {
        let mut above = path
            .ancestors()
            .skip(1)
            .take_while(|it| *it != layout.user_home);
        is_closed
            && path.starts_with(&layout.user_home)
            && !above.any(|directory| granted.iter().any(|it| it == directory))
    };
    let is_in_private = |path: &Path| path.parent().is_some_and(|it| is_under(it, private));
    let mut places = Vec::from_iter(is_closed.then_some(&layout.user_home));
    places.extend(
        private
            .iter()
            .filter(|it| !is_in_home(it) && !is_in_private(it)),
    );
    for link in policy
        .links
        .iter()
        .filter(|it| is_in_home(it) && policy.hides_parent_of(it))
    {
        links::make(&super::real_path(link), &layout.make_room_for(link)?)?;
    }
    let stand_ins = places.into_iter().map(|place| StandIn {
        place: super::real_path(place),
        source: layout.place_of(place),
        is_writable: true,
    });
    policy.stand_ins.extend(stand_ins);
    policy.links.retain(|it| !it.starts_with(&layout.user_home));
    // Mounting the user's own file would cover the copy.
    policy.readable.retain(|it| !private.contains(it));
    Ok(())
}

/// Moves out what the process has saved in its home as if that were the user's, such as `~/report.md`.
fn rescue_documents(fence: &Fence, layout: &Layout, private: &[PathBuf]) -> Vec<Diagnostic> {
    let policy = &fence.policy;
    let home = layout.place_of(&layout.user_home);
    let kept = undone_dir(&fence.home);
    let is_own = |path: &Path| {
        let mut granted = [
            &policy.writable[..],
            &policy.readable,
            &policy.sockets,
            private,
        ]
        .into_iter()
        .flatten();
        !granted.any(|it| path.starts_with(it) && *it != layout.user_home)
    };
    let rescue = |entry: std::fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let is_tools = name.starts_with('.') || TOOLS_DIRS.contains(&name.as_str());
        let directory = (!is_tools).then(|| entry.path())?;
        let path = files_under(&directory)
            .filter_map(|it| Some(layout.user_home.join(it.strip_prefix(&home).ok()?)))
            .find(|it| is_own(it))?;
        fs::create_dir_all(&kept)
            .and_then(|()| fs::rename(&directory, kept.join(&name)))
            .ok()?;
        Some(denials::written_to_private_home(&path, &kept))
    };
    home.read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(rescue)
        .collect()
}
