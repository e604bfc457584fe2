//! A run that is to be taken up again.

use ralph_config::Flags;
use ralph_engine::{RunDir, State};
use ralph_model::{Problem, Record, Step, Workflow};

use crate::commands::receipt;
use crate::machine::Machine;

/// A run as its journal has it.
pub(crate) struct Earlier {
    pub dir: RunDir,
    pub state: State,
    pub flags: Flags,
    /// Of the journal's whole lines.
    pub length: u64,
    /// The start of the iteration that it is in.
    pub iteration: Option<Record>,
}

impl Earlier {
    pub(crate) fn read(dir: RunDir) -> Result<Self, Problem> {
        let (mut state, mut iteration) = (State::default(), None);
        let length = dir.read(|record| {
            state.apply(&record);
            if matches!(record.step, Step::IterationStarted { .. }) {
                iteration = Some(record);
            }
        })?;
        let flags =
            dir.load(&state.setup.as_ref().ok_or_else(|| receipt::never_began(&dir))?.flags)?;
        Ok(Self {
            iteration: iteration.filter(|_| state.is_mid_iteration()),
            dir,
            state,
            flags,
            length,
        })
    }

    /// The workflow to go on with: its own, or with `reloaded` that of the files as they are.
    pub(crate) fn workflow(
        &self,
        machine: &Machine,
        flags: &Flags,
        reloaded: bool,
    ) -> Result<Workflow, Problem> {
        let workflow = match &self.state.setup {
            Some(setup) if !reloaded => self.dir.load(&setup.workflow)?,
            _ => crate::workflow::load(machine, flags, self.trusted_prd()?)?,
        };
        if let Some(phase) =
            self.state.phase.as_ref().filter(|it| !workflow.phases.contains_key(*it))
        {
            let message =
                format!("the run is at phase `{phase}`, which the pipeline no longer has");
            return Err(Problem::new(message, "Resume without `--reload`, or start a new run."));
        }
        Ok(workflow)
    }

    pub(crate) fn trusted_prd(&self) -> std::io::Result<Option<Vec<u8>>> {
        self.state.unvetted_backlog().map(|digest| self.dir.blob(digest)).transpose()
    }
}
