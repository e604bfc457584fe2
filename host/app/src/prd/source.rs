//! Has a work source read and change its backlog.

use std::sync::Arc;

use ralph_model::ports::{SourceError, WorkSource};
use ralph_model::{Backlog, Diagnostic, SandboxSettings, StoryUpdate, WorkSourceSpec};
use ralph_runtime::SourcePlugin;

use crate::app::App;
use crate::service::Service;

/// Opens a work source, whose programs get a sandbox with these settings.
pub fn open_source(
    app: &App,
    spec: &WorkSourceSpec,
    sandbox: &SandboxSettings,
) -> Result<Arc<dyn WorkSource>, Diagnostic> {
    let host = Service::for_source(app, &spec.source, sandbox, spec.folder.as_deref())?;
    Ok(Arc::new(SourcePlugin {
        runtime: Arc::clone(&app.runtime),
        host: Arc::new(host),
    }))
}

/// Lists all of a source's items.
pub(super) fn read(
    app: &App,
    spec: &WorkSourceSpec,
    sandbox: &SandboxSettings,
) -> Result<Backlog, Diagnostic> {
    let listed = open_source(app, spec, sandbox)?.list_all();
    listed.map_err(|error| explain(spec, error))
}

/// Changes one item's status.
pub(crate) fn update(
    app: &App,
    spec: &WorkSourceSpec,
    sandbox: &SandboxSettings,
    id: &str,
    update: StoryUpdate,
) -> Result<(), Diagnostic> {
    let updated = open_source(app, spec, sandbox)?.update(id, update);
    updated.map_err(|error| explain(spec, error))
}

fn explain(spec: &WorkSourceSpec, error: SourceError) -> Diagnostic {
    let hint = format!(
        "Remove the cause and try again. Its settings are under `[trackers.{}]`.",
        spec.source.name
    );
    match error {
        SourceError::Failed(error) => spec.failure(&error, &hint),
        SourceError::Halt(halt) => halt.into(),
    }
}
