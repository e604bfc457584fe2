//! Reads, validates and compiles a policy.

use std::collections::BTreeMap;

use ralph_model::text::list;
use ralph_model::{Committer, CounterSpec, Diagnostic, WORKERS_DIR, Workflow};
use serde::Serialize;

use super::compile::{Compiler, HISTORY_DIR};
use super::layers::{self, Source, Written};
use super::{BlockKind, CYCLE_BUDGET, Graph, Role, cycles};
use crate::agents::Chains;
use crate::document::key;
use crate::report::{Report, Spot};
use crate::{Configuration, Flags, Inventory, contracts};

/// A workflow, with what its files say beyond that.
pub struct Policy {
    pub workflow: Workflow,
    pub sources: Vec<Source>,
    pub caps: Vec<Cap>,
    pub groups: Vec<Group>,
    /// By phase.
    pub drains: BTreeMap<String, String>,
}

#[derive(Debug, Serialize)]
pub struct Cap {
    pub name: String,
    pub cap: u32,
    pub is_budget: bool,
    /// The flag or key that has set it.
    pub set_by: &'static str,
    pub description: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Group {
    pub name: String,
    pub children: Vec<String>,
    pub completion: String,
    pub before_complete: Vec<String>,
    pub after_complete: Vec<String>,
}

/// A graph of any kind, compiled.
pub(crate) struct Compiled {
    pub workflow: Workflow,
    pub written: Written,
    pub caps: Vec<Cap>,
}

impl Configuration {
    pub fn pipeline_workflow(
        &mut self,
        task: String,
        inventory: &dyn Inventory,
    ) -> Result<Workflow, Diagnostic> {
        if self.settings.flags.review.is_some() {
            return Err(Diagnostic::new(
                "`--review` is for builds and loops, and a pipeline has its own reviewing phases",
                "Leave it out. `[agent_chains]` gives those phases their agents.",
            ));
        }
        Ok(self.pipeline_policy(task, inventory, true)?.workflow)
    }

    /// For looking at, so no agent has to be installed.
    pub fn policy(&mut self, inventory: &dyn Inventory) -> Result<Policy, Diagnostic> {
        self.pipeline_policy(String::new(), inventory, false)
    }

    pub(crate) fn compile(
        &mut self,
        graph: Graph,
        task: String,
        inventory: &dyn Inventory,
        needs_agents: bool,
    ) -> Result<Compiled, Diagnostic> {
        let mut report = Report::default();
        let written = layers::read(&self.project, graph, &mut report)?;
        // A bundled story or loop has no artifact and one drain, so faults in others do not stop it.
        let checks_all =
            graph == Graph::Pipeline || written.as_ref().is_none_or(Written::is_customised);
        let contracts = if checks_all {
            contracts::read(&self.project, &mut report)?
        } else {
            contracts::read_layers(&[], &mut report)?
        };
        let mut workflow = self.common_despite_faults(task, inventory)?;
        let mut in_settings = std::mem::take(&mut self.faults);
        in_settings.hand_over_warnings(&mut self.warnings);
        if checks_all {
            Chains {
                needs_agents,
                ..self.chains(inventory)
            }
            .check(&mut report);
        }
        let Some(mut written) = written else {
            report.add_faults(in_settings);
            return report.conclude_with(None, &mut self.warnings);
        };
        written.validate(&contracts, &mut report);
        let caps = self.caps(&written, &mut report);
        let other_drains = (graph == Graph::Pipeline).then(|| self.iteration_drains());
        let chains = Chains {
            needs_agents,
            ..self.chains(inventory)
        };
        let mut compiler = Compiler {
            written: &written,
            contracts: &contracts,
            chains,
            templates: &mut workflow.templates,
        };
        compiler.check_names(&mut report);
        if checks_all {
            compiler.check_spellings(&mut report);
        }
        report.add_faults(in_settings);
        report.conclude(compiler.chains.warnings)?;
        let phases = compiler.phases()?;
        let pipeline = &written.pipeline;
        if let Some(drains) = other_drains {
            compiler.warn_of_unused_drains(&drains, &mut report);
        }
        compiler.warn_of_unused(!workflow.checks.is_empty(), &mut report);

        for cycle in cycles::unbounded(&phases) {
            let first = cycle
                .iter()
                .find(|it| written.document.is_users(&key!["phases", it]))
                .or(cycle.first());
            let spot = written
                .document
                .name_at(key!["phases", first.unwrap_or(&"")]);
            report.warn(
                spot,
                format!(
                    "no counter bounds the cycle through {}, so only ralph's own cap would stop it",
                    list(&cycle)
                ),
            );
        }
        report.conclude(&mut self.warnings)?;
        workflow.own_files.extend(
            pipeline
                .phases
                .values()
                .any(|it| it.artifact_history.is_some())
                .then(|| HISTORY_DIR.into()),
        );
        workflow.own_files.extend(
            phases
                .values()
                .filter_map(|it| it.work()?.fan_out.as_ref())
                .take(1)
                .map(|_| WORKERS_DIR.into()),
        );
        workflow.phases = phases;
        workflow.entry = pipeline.entry().to_owned();
        workflow.failed_route = pipeline.failed_route().to_owned();
        workflow.counters = caps
            .iter()
            .map(|it| {
                (
                    it.name.clone(),
                    CounterSpec {
                        cap: it.cap,
                        is_budget: it.is_budget,
                    },
                )
            })
            .collect();
        Ok(Compiled {
            workflow,
            written,
            caps,
        })
    }

    /// The drains that the user's graphs for stories and loops name. Their faults are reported when
    /// they are compiled.
    fn iteration_drains(&self) -> Vec<String> {
        let read = |graph| layers::read(&self.project, graph, &mut Report::default()).ok()?;
        let graphs = Graph::REPEATED
            .into_iter()
            .filter_map(read)
            .filter(Written::is_customised);
        graphs
            .flat_map(|it| it.pipeline.phases.into_values())
            .filter_map(|it| it.drain)
            .chain([crate::review::REVIEW.to_owned()])
            .collect()
    }

    fn pipeline_policy(
        &mut self,
        task: String,
        inventory: &dyn Inventory,
        needs_agents: bool,
    ) -> Result<Policy, Diagnostic> {
        let Compiled {
            mut workflow,
            written,
            caps,
        } = self.compile(Graph::Pipeline, task, inventory, needs_agents)?;
        let pipeline = &written.pipeline;
        let commits = pipeline
            .phases
            .values()
            .any(|it| it.policy.is_some() || it.is(Role::Commit));
        let handover = self.settings.flags.handover.clone();
        workflow.own_files.extend(
            handover
                .iter()
                .flat_map(|it| [it.source.as_str(), ".agent/tmp"])
                .map(Into::into),
        );
        let groups = pipeline
            .blocks
            .iter()
            .filter(|(_, it)| it.kind == Some(BlockKind::Group))
            .map(|(name, it)| Group {
                name: name.clone(),
                children: it.child_blocks.clone(),
                completion: it.completion_block.clone().unwrap_or_default(),
                before_complete: it.before_complete.clone(),
                after_complete: it.after_complete.clone(),
            });
        Ok(Policy {
            workflow: Workflow {
                cycle_cap: pipeline.recovery.cycle_cap.map_or(200, u32::from),
                committer: if commits {
                    Committer::Ralph
                } else {
                    Committer::Agents
                },
                adopts_changes: handover
                    .as_ref()
                    .is_some_and(|it| it.phase != pipeline.entry()),
                handover,
                ..workflow
            },
            groups: groups.collect(),
            drains: pipeline
                .phases
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), it.drain.clone()?)))
                .collect(),
            sources: written.sources,
            caps,
        })
    }

    fn caps(&mut self, written: &Written, report: &mut Report) -> Vec<Cap> {
        let pipeline = &written.pipeline;
        // The flags and the key that set caps are for pipelines alone.
        let is_pipeline = written.graph == Graph::Pipeline;
        let flags = if is_pipeline {
            &self.settings.flags
        } else {
            &Flags::default()
        };
        let from_file = self
            .settings
            .general
            .developer_iters
            .filter(|_| is_pipeline);
        let cycles = flags
            .cycles
            .map(|it| (it, "a flag"))
            .or(from_file.map(|it| (it.get(), "developer_iters")));
        if cycles.is_some() && !pipeline.budget_counters.contains_key(CYCLE_BUDGET) {
            self.warnings.push(format!("the number of cycles has no effect: the pipeline has no `{CYCLE_BUDGET}` budget; `--counter NAME=N` sets another"));
        }
        for name in flags
            .counters
            .keys()
            .filter(|it| !pipeline.budget_counters.contains_key(*it))
        {
            let spot = Spot::nowhere(key!["--counter"]);
            if pipeline.loop_counters.contains_key(name) {
                report.fault(
                    spot,
                    format!("`{name}` is a loop counter, and `--counter` sets only budgets"),
                    format!("Set `default_max` under `[loop_counters.{name}]`."),
                );
            } else {
                report.unknown(spot, "budget", name, pipeline.budget_counters.keys());
            }
        }
        let budgets = pipeline.budget_counters.iter().map(|(name, counter)| {
            let given = flags
                .counters
                .get(name)
                .map(|it| (*it, "--counter"))
                .or(cycles.filter(|_| name == CYCLE_BUDGET));
            let (cap, set_by) = given.unwrap_or((counter.default_max.unwrap_or(0), "default_max"));
            Cap {
                name: name.clone(),
                cap,
                is_budget: pipeline.tracks(name),
                set_by,
                description: counter.description.clone(),
            }
        });
        let loops = pipeline.loop_counters.iter().map(|(name, counter)| Cap {
            name: name.clone(),
            cap: counter.default_max.unwrap_or(3),
            is_budget: false,
            set_by: "default_max",
            description: counter.description.clone(),
        });
        budgets.chain(loops).collect()
    }
}
