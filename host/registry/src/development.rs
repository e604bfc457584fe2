//! The plugins that are being developed on this machine, and where each is installed.
//!
//! **Invariant:** nothing loads from a plugin's project. A build installs its result in the usual
//! way, with the user's consent and under the rules, and only a process that can write Ralph's home
//! can do that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files::{self, FORMAT};
use crate::install::Installer;
use crate::library::{Library, Scope};

/// A lock file whose pin follows the builds of a plugin's project.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Follower {
    /// The file that a build writes.
    file: PathBuf,
    /// The project whose lock file it is, or `None` for the user's.
    pub project: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Followers {
    format: u32,
    followers: BTreeSet<Follower>,
}

impl Library {
    /// Lists the lock files that follow the builds of `file`.
    pub fn followers(&self, file: &Path) -> Result<Vec<Follower>> {
        let all = self.all_followers()?.into_iter();
        Ok(all.filter(|it| it.file == file).collect())
    }

    fn all_followers(&self) -> Result<BTreeSet<Follower>> {
        const HINT: &str = "Delete it, and add the plugins' folders again.";
        let read = files::read_toml::<Followers>(&self.followers_file(), HINT)?;
        Ok(read.map(|it| it.followers).unwrap_or_default())
    }

    fn followers_file(&self) -> PathBuf {
        self.store.directory.join("development.toml")
    }
}

impl Installer {
    /// Sets whether a lock file follows the builds of `file`.
    pub fn set_following(&self, scope: Scope, file: &Path, follows: bool) -> Result<()> {
        let library = &self.library;
        let follower = Follower {
            file: file.to_owned(),
            project: (scope == Scope::Project).then(|| library.store.project.clone()),
        };
        let mut followers = library.all_followers()?;
        let has_changed = if follows {
            followers.insert(follower)
        } else {
            followers.remove(&follower)
        };
        if has_changed {
            let format = FORMAT;
            files::write_toml(&library.followers_file(), &Followers { format, followers })?;
        }
        Ok(())
    }
}
