//! The host's side of a policy's calls. Each call is journalled with its answer, and answered from
//! the journal when the policy runs again after a crash.

use ralph_model::checkout::{FileReading, IgnoreRule, ReadRequest};
use ralph_model::ports::{Ignored, PhaseHost, Rendered, RunHost};
use ralph_model::{
    Answer, ChangedFile, CheckReport, CommitResult, Counter, Diagnostic, Halt, Outcome, Patch,
    ReceiptSection, Since, Step, Stored, Submission, UnitResult, WorkItem, WorkPhase, WorkUnit,
    digest, text,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::chain::AgentChain;
use super::view::RunView;
use super::{Worker, artifacts, audit, commits, guards, other_chain, prompts};
use crate::source::units;
use crate::state::{PromptState, REVISION_CALL};

/// The most prompts of one execution of a policy. Each can cost a whole chain of attempts, so a
/// policy that sends them without end is stopped.
pub(crate) const PROMPT_LIMIT: u32 = 20;
/// The most bytes of feedback for an agent.
const FEEDBACK_LIMIT: usize = 64 << 10;
/// The most bytes of a line for the receipt, or of a question for a person.
const REPORT_LIMIT: usize = 2 << 10;

/// Runs a phase's policy to its end.
pub(crate) fn execute(worker: &mut Worker, work: &WorkPhase) -> Result<Outcome, Halt> {
    let plugins = &worker.context().plugins;
    let mut execution = Execution {
        view: RunView::new(worker, &work.policy),
        work,
        calls: 0,
        prompts: 0,
        prompt: None,
        saw_checks_pass: false,
    };
    plugins.execute(&work.policy.name, &mut execution)
}

/// One execution of a policy.
struct Execution<'a> {
    view: RunView<'a>,
    work: &'a WorkPhase,
    /// How many journalled calls the policy has made.
    calls: u32,
    /// How many prompts the policy has sent.
    prompts: u32,
    /// The latest prompt, which is sent again if its answer is refused.
    prompt: Option<String>,
    /// Whether the checks passed when the policy last ran them.
    saw_checks_pass: bool,
}

impl Execution<'_> {
    fn count_prompt(&mut self) -> Result<(), Halt> {
        self.prompts += 1;
        if self.prompts > PROMPT_LIMIT {
            let excess = format!("asked the agents more than {PROMPT_LIMIT} times in one phase");
            return Err(blame(self.work, excess));
        }
        Ok(())
    }

    /// Answers from the journal if this call has been answered before, and else by `answer`.
    fn call<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        request: &impl Serialize,
        answer: impl FnOnce(&mut Worker, &WorkPhase) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let worker = &mut *self.view.worker;
        let request = digest(serde_json::to_vec(request)?)[..16].to_owned();
        self.calls += 1;
        if let Some(earlier) = worker.state().progress.calls.get(self.calls as usize - 1) {
            if earlier.name != name || earlier.request.as_ref().is_some_and(|it| *it != request) {
                let change =
                    format!("made another call than before when it was replayed (`{name}`)");
                let hint = "`ralph resume --reload` starts the phase again.";
                return Err(Diagnostic::new(blame(self.work, change).to_string(), hint).into());
            }
            return worker.load(&earlier.answer);
        }
        let value = answer(worker, self.work)?;
        let answer = worker.store(&value)?;
        let step = Step::CallAnswered {
            call: self.calls,
            name: name.to_owned(),
            request,
            answer,
        };
        if worker.state().tree.is_mid_effect {
            worker.record_with_snapshot(step)?;
        } else {
            worker.record(step)?;
        }
        Ok(value)
    }

    /// Answers a call that only reads, as a router could too.
    fn query<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        request: &impl Serialize,
        read: impl FnOnce(&mut RunView<'_>) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        self.call(name, request, |worker, work| {
            read(&mut RunView::new(worker, &work.policy))
        })
    }

    /// Answers a call that changes the checkout. `act` gets a label that is the same on every try.
    fn effect<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        request: &impl Serialize,
        act: impl FnOnce(&mut Worker, &WorkPhase, &str) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let call = self.calls + 1;
        self.call(name, request, |worker, work| {
            worker.intend(name)?;
            let entry = worker.state().path.entry;
            let label = match worker.id().number() {
                Some(number) => format!("{number}.{entry}.{call}"),
                None => format!("{entry}.{call}"),
            };
            act(worker, work, &label)
        })
    }
}

/// Makes the halt for a policy that has broken its contract.
fn blame(work: &WorkPhase, misdeed: impl Into<String>) -> Halt {
    Halt::plugin(&work.policy.name, misdeed)
}

/// What cannot change during a phase needs no record.
impl RunHost for Execution<'_> {
    fn id(&self) -> String {
        self.view.id()
    }

    fn item(&self) -> Result<Option<WorkItem>, Halt> {
        self.view.item()
    }

    fn task(&self) -> String {
        self.view.task()
    }

    fn directory(&self) -> String {
        self.view.directory()
    }

    fn phase_name(&self) -> String {
        self.view.phase_name()
    }

    fn settings(&self) -> Value {
        self.view.settings()
    }

    fn counters(&self) -> Vec<Counter> {
        self.view.counters()
    }

    fn feedback(&self) -> Option<String> {
        self.view.feedback()
    }

    fn artifact(&mut self, kind: &str) -> Result<Option<Value>, Halt> {
        self.query("artifact", &kind, |view| view.artifact(kind))
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        self.query("changes", &since, |view| view.changes(since))
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        self.query("patches", &since, |view| view.patches(since))
    }

    fn pending_commits(&mut self) -> Result<u32, Halt> {
        self.query("pending-commits", &(), |view| view.pending_commits())
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        self.query("pending-patches", &(), |view| view.pending_patches())
    }

    fn checks_pass(&mut self) -> Result<bool, Halt> {
        self.saw_checks_pass = self.query("checks-pass", &(), |view| view.checks_pass())?;
        Ok(self.saw_checks_pass)
    }

    fn read_file(&mut self, request: ReadRequest<'_>) -> Result<FileReading, Halt> {
        // A file may be secret, so it is a blob however small it is. Records are shown to others.
        let blob = self.query("read-file", &request.path, |view| {
            let reading = serde_json::to_vec(&view.read_file(request)?)?;
            Ok(view.worker.context.journal.put_blob(&reading)?)
        })?;
        self.view.worker.load(&Stored::Blob(blob))
    }
}

impl PhaseHost for Execution<'_> {
    fn may_edit(&self) -> bool {
        self.work.may_edit
    }

    fn render(&mut self, name: &str, values: Value) -> Result<Rendered, Halt> {
        self.call("render", &(name, &values), |worker, work| {
            prompts::render(worker, work, name, &values)
        })
    }

    fn ask_agent(&mut self, prompt: String) -> Result<Answer, Halt> {
        self.count_prompt()?;
        let answer = self.call("ask-agent", &prompt, |worker, work| {
            AgentChain::new(worker, work).ask(&prompt)
        });
        self.prompt = Some(prompt);
        answer
    }

    fn refuse(&mut self, feedback: String) -> Result<Answer, Halt> {
        let Some(prompt) = self.prompt.clone() else {
            let misdeed = "refused an answer before it had asked for one";
            return Err(blame(self.work, misdeed));
        };
        let feedback = text::head(&feedback, FEEDBACK_LIMIT).to_owned();
        self.call("refuse", &feedback, |worker, work| {
            // Anything else means that the refusal was recorded before a crash.
            if worker.state().progress.prompt == PromptState::Idle {
                let feedback = feedback.clone();
                worker.record(Step::AnswerRefused { feedback })?;
            }
            AgentChain::new(worker, work).ask(&prompt)
        })
    }

    fn chains(&self) -> Vec<String> {
        self.work.other_chains.keys().cloned().collect()
    }

    fn ask_chain(&mut self, chain: &str, prompt: &str, read_only: bool) -> Result<Answer, Halt> {
        self.count_prompt()?;
        let phase = other_chain::phase_for(self.work, chain, read_only)?;
        let contract = self.work.artifact.as_ref();
        let saved = match contract {
            Some(contract) => self.call("save-artifact", &(), |worker, _| {
                other_chain::save_artifact(worker, contract)
            })?,
            None => None,
        };
        self.call("ask-chain", &(chain, prompt, read_only), |worker, _| {
            let answer = other_chain::ask(worker, &phase, chain, prompt)?;
            if let Some(contract) = contract {
                other_chain::restore_artifact(worker, contract, saved.as_deref())?;
            }
            Ok(answer)
        })
    }

    fn collect_artifact(&mut self) -> Result<Submission, Halt> {
        self.call("collect-artifact", &(), |worker, work| {
            match &work.artifact {
                Some(contract) => artifacts::collect(worker, contract),
                None => Ok(Submission::NotWanted),
            }
        })
    }

    fn hand_in(&mut self, artifact: &str) -> Result<Submission, Halt> {
        self.call("hand-in", &artifact, |worker, work| match &work.artifact {
            Some(contract) => artifacts::accept(worker, contract, artifact),
            None => Ok(Submission::NotWanted),
        })
    }

    fn fan_out(&mut self, units: &[WorkUnit]) -> Result<Option<Vec<UnitResult>>, Halt> {
        self.count_prompt()?;
        self.call("fan-out", &units, |worker, work| {
            units::fan_out(worker, work, units)
        })
    }

    fn run_checks(&mut self) -> Result<Vec<CheckReport>, Halt> {
        let reports: Vec<CheckReport> = self.call("run-checks", &(), |worker, work| {
            let mut reports = guards::verify(worker)?;
            if reports.iter().all(|report| report.passed) {
                reports.extend(audit::objection(worker, work)?);
            }
            Ok(reports)
        })?;
        self.saw_checks_pass = reports.iter().all(|report| report.passed);
        Ok(reports)
    }

    fn commit(&mut self, message: &str) -> Result<CommitResult, Halt> {
        let saw_checks_pass = self.saw_checks_pass;
        self.effect("commit", &message, |worker, work, label| {
            let Some(failing) = guards::failing(worker)? else {
                return commits::commit(worker, label, message);
            };
            if saw_checks_pass {
                // Files have changed since the policy looked, as between a stop and a resumption.
                let refusal =
                    format!("Files have changed, and now {failing} fails. Fix the cause.");
                return Ok(CommitResult::Refused(refusal));
            }
            let misdeed = format!("tried to commit without passing the checks: {failing} fails");
            Err(blame(work, misdeed))
        })
    }

    fn shelve(&mut self, paths: &[String], reason: &str) -> Result<Option<String>, Halt> {
        if paths.is_empty() {
            return Ok(None);
        }
        self.effect("shelve", &paths, |worker, _, label| {
            let Some(shelf) = worker.tree().shelve(label, paths)? else {
                return Ok(None);
            };
            let name = shelf.name.clone();
            let reason = text::headline(reason, 200);
            worker.record(Step::Shelved { shelf, reason })?;
            Ok(Some(name))
        })
    }

    fn unshelve(&mut self, shelf: &str) -> Result<(), Halt> {
        self.effect("unshelve", &shelf, |worker, work, _| {
            if worker.tree().unshelve(shelf)? {
                let shelf = shelf.to_owned();
                return worker.record(Step::Unshelved { shelf });
            }
            let name = text::headline(shelf, 60);
            let misdeed = format!("asked for a shelf `{name}`, which does not exist");
            Err(blame(work, misdeed))
        })
    }

    fn ignore(&mut self, pattern: &str, shared: bool, keep: &[String]) -> Result<Ignored, Halt> {
        let rule = IgnoreRule {
            pattern,
            is_shared: shared,
            keep,
        };
        // A journal stores this answer as a `Result`.
        let answer = self.effect("ignore", &(pattern, shared, keep), |worker, _, _| {
            Ok(match worker.tree().ignore(&rule)? {
                Some(refusal) => Err(refusal),
                None => Ok(()),
            })
        })?;
        Ok(answer.err().map_or(Ignored::Added, Ignored::Refused))
    }

    fn is_repeat(&mut self) -> Result<bool, Halt> {
        let now: String = self.call(REVISION_CALL, &(), |worker, _| {
            let fingerprint = worker.tree().fingerprint()?;
            let head = worker.tree().head().unwrap_or_default();
            Ok(digest(format!("{fingerprint}{head}")))
        })?;
        let worker = &*self.view.worker;
        let earlier = worker.state().revisions.get(&worker.phase_name());
        Ok(earlier == Some(&worker.store(&now)?))
    }

    fn item_claimed(&mut self) -> Result<bool, Halt> {
        self.call("item-claimed", &(), |worker, _| {
            Ok(worker.state().iteration().is_some_and(|it| it.is_claimed))
        })
    }

    fn ask_person(&mut self, question: &str) -> Result<(), Halt> {
        let question = text::head(question, REPORT_LIMIT).to_owned();
        self.call("ask-person", &question, |worker, _| {
            let question = question.clone();
            worker.record(Step::QuestionAsked { question })
        })
    }

    fn read_note(&mut self, name: &str) -> Result<String, Halt> {
        self.call("read-note", &name, |worker, _| {
            let workflow = worker.workflow();
            let Some(note) = workflow.notes.get(name) else {
                return Ok(String::new());
            };
            // An agent can have put anything in its place.
            let files = &worker.context.project_files;
            let excerpt = files.excerpt(&note.path, note.prompt_limit);
            Ok(excerpt.unwrap_or_else(|error| format!("[It cannot be read: {error}]")))
        })
    }

    fn report(&mut self, section: ReceiptSection, text: &str) -> Result<(), Halt> {
        let text = text::head(text, REPORT_LIMIT).trim().to_owned();
        self.call("report", &(section, &text), |worker, _| {
            let text = text.clone();
            worker.record(Step::Reported { section, text })
        })
    }
}
