//! Passes the calls of policies, routers and guards to the engine, checking each against the grants.

use ralph_model::ports::{PhaseHost, RunHost};
use ralph_model::{Action, Answer, Halt};
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::phase_host::{
    self, AgentReport, CheckReport, CommitResult, Phase, ReceiptSection, Submission, UnitResult,
    WorkUnit,
};
use crate::bindings::run_host::{self, Counter, Patch, Run, Since, WorkItem};
use crate::bindings::types::{self, ChangedFile, Failure};
use crate::guest::{Guest, Subject};
use crate::limits::Violation;
use crate::runtime::subject_handle;

impl Guest {
    fn with_run<T>(&mut self, call: impl FnOnce(&mut dyn RunHost) -> Result<T, Halt>) -> Result<T> {
        self.meter.count_host_call()?;
        let run: &mut dyn RunHost = match &mut self.subject {
            Subject::Run(run) => &mut **run,
            Subject::Phase(phase) => &mut **phase,
            _ => return Err(Violation("used a run that it does not have".to_owned()).into()),
        };
        Ok(self.meter.excluding(|| call(run))?)
    }

    fn with_phase<T>(
        &mut self,
        call: impl FnOnce(&mut dyn PhaseHost) -> Result<T, Halt>,
    ) -> Result<T> {
        self.meter.count_host_call()?;
        let Subject::Phase(phase) = &mut self.subject else {
            return Err(Violation("used a phase that it does not have".to_owned()).into());
        };
        Ok(self.meter.excluding(|| call(&mut **phase))?)
    }

    fn hand_over(&mut self, answer: Answer) -> Result<Result<Resource<AgentReport>, Failure>> {
        let number = u32::try_from(self.reports.len())?;
        Ok(answer.map_err(Into::into).map(|report| {
            self.reports.push(report.final_text);
            Resource::new_own(number)
        }))
    }
}

fn convert_all<T: Into<U>, U>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(Into::into).collect()
}

impl types::Host for Guest {}
impl run_host::Host for Guest {}
impl phase_host::Host for Guest {}

impl run_host::HostRun for Guest {
    fn id(&mut self, _: Resource<Run>) -> Result<String> {
        self.with_run(|run| Ok(run.id()))
    }

    fn folder(&mut self, _: Resource<Run>) -> Result<String> {
        self.with_run(|run| Ok(run.directory()))
    }

    fn item(&mut self, _: Resource<Run>) -> Result<Option<WorkItem>> {
        self.with_run(|run| Ok(run.item()?.map(Into::into)))
    }

    fn task(&mut self, _: Resource<Run>) -> Result<String> {
        self.with_run(|run| Ok(run.task()))
    }

    fn phase_name(&mut self, _: Resource<Run>) -> Result<String> {
        self.with_run(|run| Ok(run.phase_name()))
    }

    fn settings(&mut self, _: Resource<Run>) -> Result<String> {
        self.with_run(|run| Ok(run.settings().to_string()))
    }

    fn counters(&mut self, _: Resource<Run>) -> Result<Vec<Counter>> {
        self.with_run(|run| Ok(convert_all(run.counters())))
    }

    fn feedback(&mut self, _: Resource<Run>) -> Result<Option<String>> {
        self.with_run(|run| Ok(run.feedback()))
    }

    fn artifact(&mut self, _: Resource<Run>, kind: String) -> Result<Option<String>> {
        self.with_run(|run| Ok(run.artifact(&kind)?.map(|content| content.to_string())))
    }

    fn changes(&mut self, _: Resource<Run>, since: Since) -> Result<Vec<ChangedFile>> {
        self.with_run(|run| run.changes(since.into()).map(convert_all))
    }

    fn patches(&mut self, _: Resource<Run>, since: Since) -> Result<Vec<Patch>> {
        self.with_run(|run| run.patches(since.into()).map(convert_all))
    }

    fn pending_commits(&mut self, _: Resource<Run>) -> Result<u32> {
        self.with_run(|run| run.pending_commits())
    }

    fn pending_patches(&mut self, _: Resource<Run>) -> Result<Vec<Patch>> {
        self.with_run(|run| run.pending_patches().map(convert_all))
    }

    fn checks_pass(&mut self, _: Resource<Run>) -> Result<bool> {
        self.with_run(|run| run.checks_pass())
    }

    fn drop(&mut self, _: Resource<Run>) -> Result<()> {
        Ok(())
    }
}

impl phase_host::HostAgentReport for Guest {
    fn final_text(&mut self, report: Resource<AgentReport>) -> Result<String> {
        self.meter.count_host_call()?;
        Ok(self
            .reports
            .get(report.rep() as usize)
            .cloned()
            .unwrap_or_default())
    }

    fn drop(&mut self, report: Resource<AgentReport>) -> Result<()> {
        self.reports
            .get_mut(report.rep() as usize)
            .map(std::mem::take);
        Ok(())
    }
}

impl phase_host::HostPhase for Guest {
    fn run(&mut self, _: Resource<Phase>) -> Result<Resource<Run>> {
        self.with_phase(|_| Ok(subject_handle()))
    }

    fn may_edit(&mut self, _: Resource<Phase>) -> Result<bool> {
        self.with_phase(|phase| Ok(phase.may_edit()))
    }

    fn render(
        &mut self,
        _: Resource<Phase>,
        name: String,
        values: String,
    ) -> Result<Result<String, String>> {
        self.with_phase(|phase| match serde_json::from_str(&values) {
            Ok(values) => phase.render(&name, values),
            Err(error) => Ok(Err(format!(
                "the values for `{name}` are not JSON: {error}"
            ))),
        })
    }

    fn ask_agent(
        &mut self,
        _: Resource<Phase>,
        prompt: String,
    ) -> Result<Result<Resource<AgentReport>, Failure>> {
        self.require(Action::AskAgent)?;
        let answer = self.with_phase(|phase| phase.ask_agent(prompt))?;
        self.hand_over(answer)
    }

    fn refuse(
        &mut self,
        _: Resource<Phase>,
        feedback: String,
    ) -> Result<Result<Resource<AgentReport>, Failure>> {
        self.require(Action::AskAgent)?;
        let answer = self.with_phase(|phase| phase.refuse(feedback))?;
        self.hand_over(answer)
    }

    fn collect_artifact(&mut self, _: Resource<Phase>) -> Result<Submission> {
        self.with_phase(|phase| phase.collect_artifact().map(Into::into))
    }

    fn hand_in(&mut self, _: Resource<Phase>, artifact: String) -> Result<Submission> {
        self.with_phase(|phase| phase.hand_in(&artifact).map(Into::into))
    }

    fn fan_out(
        &mut self,
        _: Resource<Phase>,
        units: Vec<WorkUnit>,
    ) -> Result<Option<Vec<UnitResult>>> {
        self.require(Action::AskAgent)?;
        self.with_phase(|phase| Ok(phase.fan_out(&convert_all(units))?.map(convert_all)))
    }

    fn run_checks(&mut self, _: Resource<Phase>) -> Result<Vec<CheckReport>> {
        self.require(Action::RunChecks)?;
        self.with_phase(|phase| phase.run_checks().map(convert_all))
    }

    fn commit(&mut self, _: Resource<Phase>, message: String) -> Result<CommitResult> {
        self.require(Action::Commit)?;
        self.with_phase(|phase| phase.commit(&message).map(Into::into))
    }

    fn shelve(
        &mut self,
        _: Resource<Phase>,
        paths: Vec<String>,
        reason: String,
    ) -> Result<Option<String>> {
        self.require(Action::Shelve)?;
        self.with_phase(|phase| phase.shelve(&paths, &reason))
    }

    fn unshelve(&mut self, _: Resource<Phase>, shelf: String) -> Result<()> {
        self.require(Action::Shelve)?;
        self.with_phase(|phase| phase.unshelve(&shelf))
    }

    fn ignore(
        &mut self,
        _: Resource<Phase>,
        pattern: String,
        shared: bool,
        keep: Vec<String>,
    ) -> Result<Result<(), String>> {
        self.require(Action::Ignore)?;
        self.with_phase(|phase| phase.ignore(&pattern, shared, &keep))
    }

    fn is_repeat(&mut self, _: Resource<Phase>) -> Result<bool> {
        self.with_phase(|phase| phase.is_repeat())
    }

    fn item_claimed(&mut self, _: Resource<Phase>) -> Result<bool> {
        self.with_phase(|phase| phase.item_claimed())
    }

    fn ask_person(&mut self, _: Resource<Phase>, question: String) -> Result<()> {
        self.with_phase(|phase| phase.ask_person(&question))
    }

    fn read_note(&mut self, _: Resource<Phase>, name: String) -> Result<String> {
        self.with_phase(|phase| phase.read_note(&name))
    }

    fn report(&mut self, _: Resource<Phase>, section: ReceiptSection, text: String) -> Result<()> {
        self.with_phase(|phase| phase.report(section.into(), &text))
    }

    fn drop(&mut self, _: Resource<Phase>) -> Result<()> {
        Ok(())
    }
}
