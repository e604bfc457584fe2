//! `run-host` and `phase-host` in `wit/host.wit`: the calls of policies, routers and guards.

use ralph_model::checkout::{FileReading, ReadRequest};
use ralph_model::ports::{Ignored, Rendered};
use ralph_model::{Action, Answer};
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::bindings::Fallible;
use crate::bindings::phase_host::{
    self, AgentReport, CheckReport, CommitResult, Phase, ReceiptSection, Submission, UnitResult,
    WorkUnit,
};
use crate::bindings::run_host::{self, Counter, Patch, Run, Since, WorkItem};
use crate::bindings::types::{self, ChangedFile};
use crate::convert;
use crate::guest::{Guest, sole_handle};

type Handle = Resource<Phase>;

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
        self.with_run(|run| Ok(convert::all(run.counters())))
    }

    fn feedback(&mut self, _: Resource<Run>) -> Result<Option<String>> {
        self.with_run(|run| Ok(run.feedback()))
    }

    fn artifact(&mut self, _: Resource<Run>, kind: String) -> Result<Option<String>> {
        self.with_run(|run| Ok(run.artifact(&kind)?.map(|content| content.to_string())))
    }

    fn changes(&mut self, _: Resource<Run>, since: Since) -> Result<Vec<ChangedFile>> {
        self.with_run(|run| run.changes(since.into()).map(convert::all))
    }

    fn patches(&mut self, _: Resource<Run>, since: Since) -> Result<Vec<Patch>> {
        self.with_run(|run| run.patches(since.into()).map(convert::all))
    }

    fn pending_commits(&mut self, _: Resource<Run>) -> Result<u32> {
        self.with_run(|run| run.pending_commits())
    }

    fn pending_patches(&mut self, _: Resource<Run>) -> Result<Vec<Patch>> {
        self.with_run(|run| run.pending_patches().map(convert::all))
    }

    fn checks_pass(&mut self, _: Resource<Run>) -> Result<bool> {
        self.with_run(|run| run.checks_pass())
    }

    fn read_file(&mut self, _: Resource<Run>, path: String) -> Fallible<Option<String>, String> {
        self.meter.count_file_read()?;
        let request = ReadRequest {
            path: &path,
            may_read_ignored: self.require(Action::ReadIgnored).is_ok(),
        };
        Ok(
            match self.with_run_uncounted(|run| run.read_file(request))? {
                FileReading::Text(text) => Ok(Some(text)),
                FileReading::Missing => Ok(None),
                FileReading::Refused(reason) => Err(reason),
            },
        )
    }

    fn drop(&mut self, _: Resource<Run>) -> Result<()> {
        Ok(())
    }
}

impl phase_host::HostAgentReport for Guest {
    fn final_text(&mut self, report: Resource<AgentReport>) -> Result<String> {
        self.meter.count_host_call()?;
        let text = self.final_texts.get(report.rep() as usize);
        Ok(text.cloned().unwrap_or_default())
    }

    fn drop(&mut self, report: Resource<AgentReport>) -> Result<()> {
        if let Some(text) = self.final_texts.get_mut(report.rep() as usize) {
            *text = String::new();
        }
        Ok(())
    }
}

impl phase_host::HostPhase for Guest {
    fn run(&mut self, _: Handle) -> Result<Resource<Run>> {
        self.with_phase(|_| Ok(sole_handle()))
    }

    fn may_edit(&mut self, _: Handle) -> Result<bool> {
        self.with_phase(|phase| Ok(phase.may_edit()))
    }

    fn render(&mut self, _: Handle, name: String, values: String) -> Fallible<String, String> {
        let rendered = match serde_json::from_str(&values) {
            Ok(values) => self.with_phase(|phase| phase.render(&name, values))?,
            Err(error) => {
                Rendered::Failed(format!("the values for `{name}` are not JSON: {error}"))
            }
        };
        Ok(match rendered {
            Rendered::Text(text) => Ok(text),
            Rendered::Failed(error) => Err(error),
        })
    }

    fn ask_agent(&mut self, _: Handle, prompt: String) -> Fallible<Resource<AgentReport>> {
        self.require(Action::AskAgent)?;
        let answer = self.with_phase(|phase| phase.ask_agent(prompt))?;
        report_of(self, answer)
    }

    fn refuse(&mut self, _: Handle, feedback: String) -> Fallible<Resource<AgentReport>> {
        self.require(Action::AskAgent)?;
        let answer = self.with_phase(|phase| phase.refuse(feedback))?;
        report_of(self, answer)
    }

    fn chains(&mut self, _: Handle) -> Result<Vec<String>> {
        self.with_phase(|phase| Ok(phase.chains()))
    }

    fn ask_chain(
        &mut self,
        _: Handle,
        chain: String,
        prompt: String,
        read_only: bool,
    ) -> Fallible<Resource<AgentReport>> {
        self.require(Action::AskChain)?;
        let answer = self.with_phase(|phase| phase.ask_chain(&chain, &prompt, read_only))?;
        report_of(self, answer)
    }

    fn collect_artifact(&mut self, _: Handle) -> Result<Submission> {
        self.with_phase(|phase| phase.collect_artifact().map(Into::into))
    }

    fn hand_in(&mut self, _: Handle, artifact: String) -> Result<Submission> {
        self.with_phase(|phase| phase.hand_in(&artifact).map(Into::into))
    }

    fn fan_out(&mut self, _: Handle, units: Vec<WorkUnit>) -> Result<Option<Vec<UnitResult>>> {
        self.require(Action::AskAgent)?;
        self.with_phase(|phase| Ok(phase.fan_out(&convert::all(units))?.map(convert::all)))
    }

    fn run_checks(&mut self, _: Handle) -> Result<Vec<CheckReport>> {
        self.require(Action::RunChecks)?;
        self.with_phase(|phase| phase.run_checks().map(convert::all))
    }

    fn commit(&mut self, _: Handle, message: String) -> Result<CommitResult> {
        self.require(Action::Commit)?;
        self.with_phase(|phase| phase.commit(&message).map(Into::into))
    }

    fn shelve(&mut self, _: Handle, paths: Vec<String>, reason: String) -> Result<Option<String>> {
        self.require(Action::Shelve)?;
        self.with_phase(|phase| phase.shelve(&paths, &reason))
    }

    fn unshelve(&mut self, _: Handle, shelf: String) -> Result<()> {
        self.require(Action::Shelve)?;
        self.with_phase(|phase| phase.unshelve(&shelf))
    }

    fn ignore(
        &mut self,
        _: Handle,
        pattern: String,
        shared: bool,
        keep: Vec<String>,
    ) -> Fallible<(), String> {
        self.require(Action::Ignore)?;
        let ignored = self.with_phase(|phase| phase.ignore(&pattern, shared, &keep))?;
        Ok(match ignored {
            Ignored::Added => Ok(()),
            Ignored::Refused(reason) => Err(reason),
        })
    }

    fn is_repeat(&mut self, _: Handle) -> Result<bool> {
        self.with_phase(|phase| phase.is_repeat())
    }

    fn item_claimed(&mut self, _: Handle) -> Result<bool> {
        self.with_phase(|phase| phase.item_claimed())
    }

    fn ask_person(&mut self, _: Handle, question: String) -> Result<()> {
        self.with_phase(|phase| phase.ask_person(&question))
    }

    fn read_note(&mut self, _: Handle, name: String) -> Result<String> {
        self.with_phase(|phase| phase.read_note(&name))
    }

    fn report(&mut self, _: Handle, section: ReceiptSection, text: String) -> Result<()> {
        self.with_phase(|phase| phase.report(section.into(), &text))
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}

/// Turns an agent's answer into a handle, through which the policy can read its last message.
fn report_of(guest: &mut Guest, answer: Answer) -> Fallible<Resource<AgentReport>> {
    let number = u32::try_from(guest.final_texts.len())?;
    Ok(answer.map_err(Into::into).map(|report| {
        guest.final_texts.push(report.final_text);
        Resource::new_own(number)
    }))
}
