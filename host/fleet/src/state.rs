//! What this machine keeps between steps. Losing it loses unfinished work, and repeats nothing that
//! has reached the forge.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::digest;
use ralph_model::forge::Topic;
use ralph_util::{atomic, pid_lock};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::piece::{PieceId, slug};
use crate::work::Plan;

/// Returns the directory of a piece's story and outcome.
pub(crate) fn piece_dir(home: &Path, id: &PieceId) -> PathBuf {
    home.join("pieces").join(id.as_str())
}

/// Returns the local branch on which a piece works.
pub(crate) fn piece_branch(id: &PieceId) -> String {
    format!("ralph/work/{id}")
}

/// Reads a JSON file. One that is missing or damaged reads as `None`, and is made anew.
pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Writes a JSON file.
pub(crate) fn save(path: &Path, value: &impl Serialize) -> io::Result<()> {
    atomic::write(path, &serde_json::to_vec(value)?)
}

/// Takes a missing file or directory for one that has been removed.
pub(crate) fn unless_missing(removed: io::Result<()>) -> io::Result<()> {
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Returns the name by which claims know this home. It outlasts a restart, and a copy of the home,
/// as in a container's image, has another.
pub(crate) fn instance_name(home: &Path) -> io::Result<String> {
    let directory = home.join("issues");
    fs::create_dir_all(&directory)?;
    let path = directory.join("instance");
    let file = fs::OpenOptions::new()
        .create(true)
        .append(true)
        .open(&path)?;
    file.file().lock()?;
    if file.metadata()?.len() == 0 {
        fs::write(&path, format!("{:032x}\n", fastrand::u128(..)))?;
    }
    let about = file.metadata()?;
    let random = fs::read_to_string(&path)?;
    let identity = format!("{random} {} {:?}", about.ino(), about.created().ok());
    Ok(digest(identity)[..16].to_owned())
}

/// The files of one repository's topics.
pub(crate) struct TopicFiles {
    directory: PathBuf,
}

impl TopicFiles {
    /// `repository` is the repository's host and name.
    pub(crate) fn new(home: &Path, repository: &str) -> Self {
        let directory = home.join("issues").join(&digest(repository)[..16]);
        Self { directory }
    }

    /// Keeps this home's other processes and threads, which have the same name in a claim, off a
    /// topic. Returns `None` if one of them is on it.
    pub(crate) fn lock(&self, topic: Topic) -> io::Result<Option<File>> {
        fs::create_dir_all(&self.directory)?;
        pid_lock::take(&self.path(topic, "lock"))
    }

    /// Returns the last plan that was made for a topic.
    pub(crate) fn plan(&self, topic: Topic) -> Option<Plan> {
        load(&self.path(topic, "json"))
    }

    pub(crate) fn save_plan(&self, plan: &Plan) -> io::Result<()> {
        save(&self.path(plan.piece.topic, "json"), plan)
    }

    pub(crate) fn remove_plan(&self, topic: Topic) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path(topic, "json")))
    }

    fn path(&self, topic: Topic, extension: &str) -> PathBuf {
        self.directory.join(format!("{}.{extension}", slug(topic)))
    }
}
