//! Remembers each project's backlog between requests, so that an open page neither keeps loading
//! plugins to find it nor floods a service.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use jiff::Timestamp;
use ralph_model::{Backlog, BacklogOrigin, Diagnostic};
use ralph_util::lock;

use crate::backend::Backend;

/// The seconds for which a work source's listing is reused. Nothing tells when one has changed.
const PERIOD_SECONDS: i64 = 10;

/// What was last read of each project's backlog, by the project's directory.
#[derive(Default)]
pub(crate) struct Backlogs(Mutex<BTreeMap<PathBuf, Known>>);

#[derive(Clone)]
struct Known {
    origin: BacklogOrigin,
    /// A work source's listing, and the period in which it was read.
    listing: Option<(i64, Backlog)>,
}

impl Backlogs {
    /// Reads the backlog of the last build, or else the project's.
    pub(crate) fn read(
        &self,
        backend: &dyn Backend,
        project: &Path,
        last_build: Option<&BacklogOrigin>,
    ) -> Result<Option<(BacklogOrigin, Backlog)>, Diagnostic> {
        let known = lock(&self.0).get(project).cloned();
        if let Some(Known { origin, listing }) = known
            && let Some((read_in, backlog)) = listing
            && read_in == period()
            && last_build.is_none_or(|it| *it == origin)
        {
            return Ok(Some((origin, backlog)));
        }
        let read = backend.read_backlog(project, last_build)?;
        if let Some((origin, backlog)) = &read {
            let known = Known {
                origin: origin.clone(),
                listing: backlog.is_from_source.then(|| (period(), backlog.clone())),
            };
            lock(&self.0).insert(project.to_owned(), known);
        }
        Ok(read)
    }

    /// Returns where a project's backlog was last found.
    pub(crate) fn origin(&self, project: &Path) -> Option<BacklogOrigin> {
        Some(lock(&self.0).get(project)?.origin.clone())
    }

    /// Returns a number that changes whenever a project's work source is due to be listed again.
    pub(crate) fn version(&self, project: &Path) -> Option<i64> {
        lock(&self.0)
            .get(project)?
            .listing
            .as_ref()
            .map(|_| period())
    }

    /// Has the next request read a project's backlog anew.
    pub(crate) fn forget(&self, project: &Path) {
        lock(&self.0).remove(project);
    }
}

fn period() -> i64 {
    Timestamp::now().as_second() / PERIOD_SECONDS
}
