//! Finds the runs of a project, and caches their summaries.
//!
//! Each journal's first line is read once, and the rest only when its run is shown.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use ralph_journal::{RunDir, Runs};
use ralph_model::{Diagnostic, RunId};
use ralph_util::lock;

use crate::summary::Summary;

const SUMMARIES_CACHED: usize = 100;

/// All the runs in Ralph's home.
pub(crate) struct RunIndex {
    runs: Runs,
    /// By id: each run, with the directories of its project and its work tree.
    places: Mutex<BTreeMap<RunId, (RunDir, [PathBuf; 2])>>,
    /// The summaries made last, newest first, each with the size that its journal had.
    summaries: Mutex<VecDeque<(u64, Arc<Summary>)>>,
}

/// A run whose journal has been found, and not read.
pub(crate) struct ListedRun {
    pub dir: RunDir,
    /// The journal's size in bytes. A journal only grows, so this shows any change.
    pub journal_size: u64,
    /// The time of the last write to the journal.
    pub modified: SystemTime,
}

impl ListedRun {
    pub(crate) fn of(dir: RunDir) -> io::Result<Self> {
        let metadata = dir.journal_path().metadata()?;
        Ok(Self {
            dir,
            journal_size: metadata.len(),
            modified: metadata.modified()?,
        })
    }
}

impl RunIndex {
    pub(crate) fn new(home: &Path) -> Self {
        let this = Self {
            runs: Runs::new(home),
            places: Mutex::default(),
            summaries: Mutex::default(),
        };
        this.refresh();
        this
    }

    /// Adds the runs that are new, and drops those that are gone.
    pub(crate) fn refresh(&self) {
        let mut places = lock(&self.places);
        let mut known = std::mem::take(&mut *places);
        for dir in self.runs.newest_first() {
            if let Some((id, run)) = known.remove_entry(&dir.id) {
                places.insert(id, run);
            } else if let Some(directories) = dir.places() {
                places.insert(dir.id.clone(), (dir, directories));
            }
        }
    }

    fn dirs_of(&self, project: &Path) -> Vec<RunDir> {
        let places = lock(&self.places);
        let newest_first = places.values().rev();
        let found =
            newest_first.filter(|(_, directories)| directories.iter().any(|it| it == project));
        found.map(|(dir, _)| dir.clone()).collect()
    }

    /// Whether any run has `project` as its project or its work tree.
    pub(crate) fn has_any(&self, project: &Path) -> bool {
        !self.dirs_of(project).is_empty()
    }

    /// Lists a project's runs, newest first.
    pub(crate) fn of(&self, project: &Path) -> Vec<ListedRun> {
        let dirs = self.dirs_of(project).into_iter();
        dirs.flat_map(ListedRun::of).collect()
    }

    /// Returns a run's summary, from the cache unless its journal has grown.
    pub(crate) fn summary(&self, run: &ListedRun) -> Result<Arc<Summary>, Diagnostic> {
        for (size, summary) in lock(&self.summaries).iter() {
            if *size == run.journal_size && summary.receipt.run == run.dir.id {
                return Ok(Arc::clone(summary));
            }
        }
        let summary = Arc::new(Summary::read(&run.dir)?);
        let mut cache = lock(&self.summaries);
        cache.retain(|(_, cached)| cached.receipt.run != run.dir.id);
        cache.push_front((run.journal_size, Arc::clone(&summary)));
        cache.truncate(SUMMARIES_CACHED);
        Ok(summary)
    }
}
