//! Which runs belong to a project. Each journal's first line is read once, and the rest only when shown.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use ralph_journal::{RunDir, Runs};
use ralph_model::Diagnostic;

use crate::summary::Summary;

const SUMMARIES_KEPT: usize = 100;

pub(crate) struct RunIndex {
    runs: Runs,
    /// By id: the run, its project and its work tree.
    places: Mutex<BTreeMap<String, (RunDir, [PathBuf; 2])>>,
    /// With the length of the journal that each was made of, newest first.
    summaries: Mutex<VecDeque<(u64, Arc<Summary>)>>,
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub dir: RunDir,
    pub length: u64,
    pub changed: SystemTime,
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

    pub(crate) fn refresh(&self) {
        let mut places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        let mut known = std::mem::take(&mut *places);
        let place = |dir: RunDir| {
            known
                .remove_entry(&dir.id)
                .or_else(|| dir.places().map(|it| (dir.id.clone(), (dir, it))))
        };
        places.extend(self.runs.newest_first().filter_map(place));
    }

    fn dirs_of(&self, project: &Path) -> Vec<RunDir> {
        let places = self.places.lock().unwrap_or_else(PoisonError::into_inner);
        places
            .values()
            .rev()
            .filter(|it| it.1.iter().any(|it| it == project))
            .map(|it| it.0.clone())
            .collect()
    }

    pub(crate) fn has_any(&self, project: &Path) -> bool {
        !self.dirs_of(project).is_empty()
    }

    /// Newest first.
    pub(crate) fn of(&self, project: &Path) -> Vec<Listed> {
        let listed = |dir: RunDir| {
            let facts = dir.journal_path().metadata().ok()?;
            Some(Listed {
                dir,
                length: facts.len(),
                changed: facts.modified().ok()?,
            })
        };
        self.dirs_of(project)
            .into_iter()
            .filter_map(listed)
            .collect()
    }

    pub(crate) fn summary(&self, run: &Listed) -> Result<Arc<Summary>, Diagnostic> {
        let kept = || {
            self.summaries
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        if let Some((_, summary)) = kept()
            .iter()
            .find(|(length, it)| *length == run.length && it.receipt.run == run.dir.id)
        {
            return Ok(Arc::clone(summary));
        }
        let (summary, mut kept) = (Arc::new(Summary::read(&run.dir)?), kept());
        kept.retain(|it| it.1.receipt.run != run.dir.id);
        kept.push_front((run.length, Arc::clone(&summary)));
        kept.truncate(SUMMARIES_KEPT);
        Ok(summary)
    }
}
