//! The parts that every workflow has, and the steps from a graph's files to its phases.

use std::path::{Path, PathBuf};

use ralph_model::{Check, Committer, CounterSpec, Diagnostic, WORKERS_DIR, Workflow};

use crate::agents::{self, Chains};
use crate::document::{Report, Reporter};
use crate::inventory::Inventory;
use crate::pipeline::validate::{cycles, names, unused};
use crate::pipeline::{
    self, CounterCap, Graph, Inputs, PhaseSpec, PipelineFile, compile, counters,
};
use crate::project::Project;
use crate::settings::{Settings, check_guards, check_services};
use crate::{contracts, templates};

/// The use that a workflow is built for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// A run, whose agents must be installed.
    Run,
    /// Checking or showing it, for which no agent need be installed.
    Inspect,
}

/// A graph of any kind, compiled.
pub(crate) struct CompiledGraph {
    pub workflow: Workflow,
    pub file: PipelineFile,
    pub caps: Vec<CounterCap>,
}

/// The configuration and the machine that one workflow is built from.
pub(crate) struct Builder<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
    pub inventory: &'a dyn Inventory,
    /// The findings about the settings that have not been reported yet.
    pub settings_report: &'a mut Report,
    pub warnings: &'a mut Vec<String>,
}

impl Builder<'_> {
    /// Returns a builder of chains.
    pub(crate) fn chains(&mut self, purpose: Purpose) -> Chains<'_> {
        Chains {
            settings: self.settings,
            inventory: self.inventory,
            warnings: self.warnings,
            needs_agents: purpose == Purpose::Run,
        }
    }

    /// Returns the declared checks and then the commands in `more`, with the real path of each
    /// held-out file.
    pub(super) fn checks(&self, more: &[String]) -> Result<Vec<Check>, Diagnostic> {
        let mut checks = self.settings.checks(more);
        for path in checks.iter_mut().flat_map(|check| &mut check.held_out) {
            *path = resolve_held_out(&self.project.root, path)?;
        }
        Ok(checks)
    }

    /// Returns what every kind of run has, without any phase. Errors in the settings are left in
    /// `settings_report`.
    pub(super) fn base(&mut self, task: String) -> Result<Workflow, Diagnostic> {
        let settings = self.settings;
        let mut report = Report::default();
        agents::validate::warn_of_unused_keys(settings, self.inventory, &mut report);
        check_services(settings, self.inventory, &mut report);
        report.move_warnings(self.warnings);
        check_guards(settings, self.inventory, self.settings_report);
        let mut workflow = Workflow {
            task,
            checks: self.checks(&[])?,
            templates: templates::read(self.project)?,
            sandbox: settings.sandbox(),
            guards: settings.guards(),
            config_files: self.project.config_files(),
            budget: settings.budget(),
            watchdog: settings.watchdog(),
            notify: settings.notify.targets(),
            worktree: settings.worktree(),
            in_place: settings.flags.in_place || settings.general.in_place,
            commit_template: settings.general.commit_template.clone(),
            identity: settings.identity(),
            verbosity: settings.verbosity(),
            committer: Committer::Nobody,
            ..Workflow::default()
        };
        workflow.config_files.extend(settings.flags.config.clone());
        for adapter in self.inventory.adapters() {
            let mut programs = adapter.grants.programs.iter();
            if programs.any(|program| self.inventory.has_program(program)) {
                let files = adapter.project_files.iter().map(PathBuf::from);
                workflow.own_files.extend(files);
            }
        }
        let held_out = workflow.checks.iter().filter_map(|it| it.held_out.clone());
        workflow.sandbox.hide.extend(held_out);
        settings.flags.limits.apply(&mut workflow);
        Ok(workflow)
    }

    /// Reads, validates and compiles a graph. All errors, the settings' too, are reported at once.
    pub(crate) fn compile(
        &mut self,
        graph: Graph,
        task: String,
        purpose: Purpose,
    ) -> Result<CompiledGraph, Diagnostic> {
        tracing::debug!(?graph, "compiling a graph");
        let report = &mut Report::default();
        let file = pipeline::read(self.project, graph, report)?;
        // A bundled story or loop has no artifact and one drain, so other errors do not stop it.
        let checks_all =
            graph == Graph::Pipeline || file.as_ref().is_none_or(PipelineFile::is_customised);
        let mut artifact_files = self.project.layers("artifacts");
        artifact_files.retain(|_| checks_all);
        let contracts = contracts::read(&artifact_files, report)?;
        let mut workflow = self.base(task)?;
        let mut settings_report = std::mem::take(self.settings_report);
        settings_report.move_warnings(self.warnings);
        if checks_all {
            agents::validate::check_all(self.settings, self.inventory, report);
        }
        let Some(mut file) = file else {
            report.add_errors(settings_report);
            return report.finish_with(None, self.warnings);
        };

        pipeline::validate::check(&mut file, &contracts, report);
        let caps = counters::caps(&file, self.settings, report, self.warnings);
        let inputs = Inputs {
            file: &file,
            contracts: &contracts,
            settings: self.settings,
            inventory: self.inventory,
        };
        names::check(inputs, &mut workflow.templates, report);
        if checks_all {
            unused::warn_of_misspelt_drains(inputs, report);
        }
        report.add_errors(settings_report);
        report.finish(self.warnings)?;

        workflow.phases = compile::phases(inputs, &workflow.templates, &mut self.chains(purpose))?;
        // These come last, since an error can make things look unused.
        if graph == Graph::Pipeline {
            unused::warn_of_drains(inputs, &self.phases_of_other_graphs(), report);
        }
        unused::warn_of_keys(&file, !workflow.checks.is_empty(), report);
        cycles::warn_of_unbounded(&workflow.phases, &mut Reporter::new(&file.document, report));
        report.finish(self.warnings)?;

        add_graph_details(&mut workflow, &file, &caps);
        Ok(CompiledGraph {
            workflow,
            file,
            caps,
        })
    }

    /// Returns the phases of the user's graphs for stories and loops. Errors in those files
    /// are ignored here, and reported when they are compiled.
    fn phases_of_other_graphs(&self) -> Vec<PhaseSpec> {
        let mut phases = Vec::new();
        for graph in Graph::REPEATED {
            if let Ok(Some(file)) = pipeline::read(self.project, graph, &mut Report::default())
                && file.is_customised()
            {
                phases.extend(file.pipeline.phases.into_values());
            }
        }
        phases
    }
}

/// Gives a workflow that has its phases the graph's ends, counters and directories.
fn add_graph_details(workflow: &mut Workflow, file: &PipelineFile, caps: &[CounterCap]) {
    let pipeline = &file.pipeline;
    workflow.entry = pipeline.entry().into();
    workflow.failed_route = pipeline.failed_route().into();
    for counter in caps {
        let spec = CounterSpec {
            cap: counter.cap,
            is_budget: counter.is_budget,
        };
        workflow.counters.insert(counter.name.clone(), spec);
    }
    let mut specs = pipeline.phases.values();
    if specs.any(|phase| phase.artifact_history.is_some()) {
        workflow.own_files.push(compile::HISTORY_DIR.into());
    }
    let mut work_phases = workflow.phases.values().filter_map(|phase| phase.work());
    if work_phases.any(|work| work.fan_out.is_some()) {
        workflow.own_files.push(WORKERS_DIR.into());
    }
}

/// Returns the real path of a held-out file, which is written from the project or from `~`.
fn resolve_held_out(root: &Path, path: &Path) -> Result<PathBuf, Diagnostic> {
    let whole = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => root.join(path),
    };
    whole.canonicalize().map_err(|error| {
        let path = whole.display();
        let message = format!("the held-out `{path}` cannot be opened: {error}");
        Diagnostic::new(message, "Correct `held_out` in the check.")
    })
}
