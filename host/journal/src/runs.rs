//! The store of all runs: makes new ones, and finds old ones.

use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use jiff::Timestamp;
use ralph_model::RunId;

use crate::run_dir::RunDir;

/// The directory that holds a subdirectory for each run.
pub struct Runs(PathBuf);

impl Runs {
    /// Returns the store in `home`, which is `$RALPH_HOME`.
    pub fn new(home: &Path) -> Self {
        Self(home.join("runs"))
    }

    /// Makes the directory of a new run. Its id is the present time, so ids sort by age.
    pub fn create(&self) -> io::Result<RunDir> {
        fs::create_dir_all(&self.0)?;
        loop {
            let now = Timestamp::now();
            let fraction = now.subsec_microsecond() / 100;
            let id = format!("{}-{fraction:04}", now.strftime("%Y%m%d-%H%M%S"));
            let path = self.0.join(&id);
            // The directory is private, since it will hold the user's files and agents' output.
            match std::fs::DirBuilder::new().mode(0o700).create(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => {
                    return made.map(|()| RunDir {
                        id: id.into(),
                        path,
                    });
                }
            }
        }
    }

    /// Returns the run with this id, if there is one.
    pub fn find(&self, id: &str) -> Option<RunDir> {
        self.newest_first().find(|run| run.id == id)
    }

    /// Returns the runs whose project and work tree satisfy `is_wanted`, newest first.
    pub fn matching<F: Fn(&Path, &Path) -> bool>(
        &self,
        is_wanted: F,
    ) -> impl Iterator<Item = RunDir> + use<F> {
        self.newest_first().filter(move |run| {
            run.places()
                .is_some_and(|[project, repository]| is_wanted(&project, &repository))
        })
    }

    /// Returns every run, newest first. A store that cannot be read has none.
    pub fn newest_first(&self) -> impl Iterator<Item = RunDir> + use<> {
        let mut runs = Vec::new();
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if let Some(id) = entry.file_name().to_str().map(RunId::new) {
                let path = entry.path();
                runs.push(RunDir { id, path });
            }
        }
        runs.sort_by(|a, b| b.id.cmp(&a.id));
        runs.into_iter()
    }
}
