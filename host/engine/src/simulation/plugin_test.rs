//! Plays one phase in the real engine, to test a policy, a router or a guard. All else is scripted.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ralph_model::checkout::{FileReading, ReadRequest};
use ralph_model::ports::{AttemptRequest, PhaseHost, Plugins};
use ralph_model::{
    Agent, Chain, ChangeKind, Check, Choice, Contract, Diagnostic, Edge, Event, Exit, Failure,
    FailureKind, Finding, Halt, Interface, Outcome, Phase, PluginUse, Recovery, Since, Step, Story,
    WorkPhase, Workflow,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::scripted_story::StoryChoice;
use super::tree::{Change, TreeScript};
use super::world::{self, Scenario, lock};

/// The most attempts of one test. The engine would wait a scripted outage out for ever.
const MOST_ATTEMPTS: usize = 100;
/// The file of the phase's artifact.
const ARTIFACT_FILE: &str = ".agent/artifacts/result.json";

/// One test of a plugin, as its author wrote it. `docs/writing-plugins.md` describes the keys.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginTest {
    /// The settings of the plugin under test.
    settings: Map<String, Value>,
    task: String,
    story: StoryChoice,
    /// The project's files that git sees, by path.
    files: BTreeMap<String, String>,
    /// The project's files that git ignores, by path.
    ignored_files: BTreeMap<String, String>,
    /// The replies of each other chain, by its name.
    chains: BTreeMap<String, Vec<Reply>>,
    /// The agent's reply in each attempt. The last one holds for all that follow.
    replies: Vec<Reply>,
    /// Whether the check passes after each attempt. The last one holds for all that follow.
    checks: Vec<bool>,
    /// What the agent changes, in place of one sample file.
    changes: Option<Vec<Change>>,
    /// How the phase ends, if the plugin under test is not its policy.
    outcome: ScriptedOutcome,
    /// The labels of the phase's edges, in place of the usual ones.
    edges: Option<Vec<String>>,
}

/// What the scripted agent does in one attempt.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reply {
    text: String,
    fails: Option<FailureKind>,
    artifact: Option<Value>,
}

impl Reply {
    /// Returns the reply for the attempt with this number. The last holds for all later attempts.
    fn of(replies: &[Self], number: usize) -> Self {
        let reply = replies.get(number - 1).or(replies.last());
        reply.cloned().unwrap_or_default()
    }

    fn into_events(self) -> Vec<Event> {
        match self.fails {
            Some(kind) => vec![Event::Failure(Failure::new(kind, self.text))],
            None => vec![
                Event::Text(self.text),
                Event::MessageEnd,
                Event::Exited(Exit::Code(0)),
            ],
        }
    }
}

/// How the scripted policy ends its phase.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ScriptedOutcome {
    succeeded: Option<bool>,
    decision: Option<String>,
    summary: String,
}

/// What the plugin under test has done.
#[derive(Default, Serialize)]
pub struct Observed {
    prompts: Vec<String>,
    chain_prompts: Vec<ChainPrompt>,
    commits: Vec<String>,
    reports: Vec<String>,
    question: Option<String>,
    outcome: Option<Outcome>,
    route: Option<Choice>,
    /// The first recovery that it chose.
    recovery: Option<Recovery>,
    findings: Vec<Finding>,
}

/// One attempt of a chain other than the phase's own.
#[derive(Serialize)]
struct ChainPrompt {
    chain: String,
    prompt: String,
    read_only: bool,
}

/// How a test has ended, unless the plugin was at fault.
pub enum Played {
    /// The plugin has done this.
    Observed(Box<Observed>),
    /// The plugin asked for the story, and the test does not say whether there is one.
    LackedStory,
}

impl PluginTest {
    /// Runs the test with `plugin` in the role `interface`. `plugins` must have the bundled
    /// routers too.
    pub fn play(
        self,
        plugins: Arc<dyn Plugins>,
        templates: BTreeMap<String, String>,
        plugin: &str,
        interface: Interface,
    ) -> Result<Played, Halt> {
        let mut workflow = self.workflow(plugin, interface);
        workflow.templates = templates;
        let running = Arc::new(RunningTest {
            test: self,
            subject: plugin.to_owned(),
            interface,
            state: Mutex::default(),
        });
        let ending = world::run(workflow, plugins, running.clone())?;
        let state = std::mem::take(&mut *lock(&running.state));
        if state.has_missed_item && matches!(running.test.story, StoryChoice::Unsaid) {
            return Ok(Played::LackedStory);
        }
        if !state.is_over {
            return Err(Diagnostic::without_hint(ending.reason).into());
        }
        Ok(Played::Observed(Box::new(state.observed)))
    }

    /// Makes a workflow of one phase, with bundled plugins in the roles that `plugin` lacks.
    fn workflow(&self, plugin: &str, interface: Interface) -> Workflow {
        let with_settings = |name: &str, settings: Value| PluginUse {
            name: name.to_owned(),
            settings,
        };
        let bundled = |name| with_settings(name, json!({}));
        let subject = with_settings(plugin, self.settings.clone().into());
        let subject_as = |role| (interface == role).then(|| subject.clone());
        let mut routers = Vec::from_iter(subject_as(Interface::Router));
        routers.extend(["declared", "recovery"].map(bundled));
        let usual_labels = ["success", "failure", "loopback", "finish"].map(String::from);
        let labels = self.edges.clone().unwrap_or(usual_labels.into());
        let edge = |label: String| Edge {
            declaration: label.clone(),
            label,
            target: "next".into(),
            ..Edge::default()
        };
        let agent = |name: &str| Agent {
            name: name.to_owned(),
            ..Agent::default()
        };
        let chain = |prefix: &str| Chain {
            agents: ["first", "second"]
                .map(|it| agent(&format!("{prefix}{it}")))
                .into(),
            max_retries: 1,
            max_refusals: 2,
            ..Chain::default()
        };
        let other_chain = |name: &String| (name.clone(), chain(&format!("{name}-")));
        let has_artifact = self.replies.iter().any(|reply| reply.artifact.is_some());
        let artifact = has_artifact.then(|| Contract {
            kind: "result".to_owned(),
            path: ARTIFACT_FILE.to_owned(),
            schema: json!({"type": "object"}),
            handoff_path: None,
            handoff_template: String::new(),
            is_deliverable: false,
            history: None,
        });
        let work = WorkPhase {
            policy: subject_as(Interface::Policy).unwrap_or(bundled("execution")),
            routers,
            chain: chain(""),
            other_chains: self.chains.keys().map(other_chain).collect(),
            edges: labels.into_iter().map(edge).collect(),
            may_edit: true,
            artifact,
            ..WorkPhase::default()
        };
        let check = Check {
            name: "tests".to_owned(),
            command: "make test".to_owned(),
            timeout_ms: 1000,
            advisory: false,
            retries: 0,
            at_finish: false,
            held_out: None,
        };
        Workflow {
            task: self.task.clone(),
            entry: "work".into(),
            phases: BTreeMap::from([
                ("work".into(), Phase::Work(Box::new(work))),
                ("next".into(), Phase::Success),
                ("failed".into(), Phase::Failure),
            ]),
            failed_route: "failed".into(),
            checks: vec![check],
            guards: Vec::from_iter(subject_as(Interface::Guard)),
            ..Workflow::default()
        }
    }
}

impl Observed {
    fn editing_attempts(&self) -> usize {
        let of_others = self.chain_prompts.iter().filter(|it| !it.read_only);
        self.prompts.len() + of_others.count()
    }
}

/// The scenario of a [`PluginTest`]. It ends the run once the phase's way out has been chosen.
struct RunningTest {
    test: PluginTest,
    /// The name of the plugin under test.
    subject: String,
    /// The role in which that plugin is tested.
    interface: Interface,
    state: Mutex<TestState>,
}

/// How far a test has come.
#[derive(Default)]
struct TestState {
    observed: Observed,
    is_over: bool,
    /// Whether the plugin has asked for a story, and got none.
    has_missed_item: bool,
    /// The content of the artifact's file.
    artifact: Option<Vec<u8>>,
    /// The number of attempts at the last commit.
    committed_at: Option<usize>,
}

impl RunningTest {
    /// Returns the number of attempts so far that could edit.
    fn attempts(&self) -> usize {
        lock(&self.state).observed.editing_attempts()
    }

    /// Returns the item for the latest attempt. The last item holds for all later attempts.
    fn for_attempt<T: Clone>(&self, items: &[T]) -> Option<T> {
        let index = self.attempts().checked_sub(1)?;
        items.get(index).or(items.last()).cloned()
    }
}

impl Scenario for RunningTest {
    const RUN: &str = "test";
    const PROJECT: &str = "/project";

    fn execute(
        &self,
        real: &dyn Plugins,
        policy: &str,
        phase: &mut dyn PhaseHost,
    ) -> Result<Outcome, Halt> {
        if self.interface == Interface::Policy {
            return real.execute(policy, phase);
        }
        let has_answer = phase.ask_agent(phase.task())?.is_ok();
        phase.run_checks()?;
        let wanted = self.test.outcome.clone();
        // What a guard has found is all that is wanted of it.
        lock(&self.state).is_over |= self.interface == Interface::Guard;
        Ok(Outcome {
            succeeded: has_answer && wanted.succeeded.unwrap_or(true),
            decision: wanted.decision,
            summary: wanted.summary,
            feedback: None,
        })
    }

    fn see_step(&self, step: &Step) {
        let state = &mut *lock(&self.state);
        let observed = &mut state.observed;
        match step {
            Step::Reported { text, .. } => observed.reports.push(text.clone()),
            Step::QuestionAsked { question } => observed.question = Some(question.clone()),
            Step::PhaseEnded { outcome } => _ = observed.outcome.get_or_insert(outcome.clone()),
            Step::Routed(_) => state.is_over = true,
            _ => {}
        }
    }

    fn is_over(&self) -> bool {
        lock(&self.state).is_over
    }

    fn see_route(&self, router: &str, choice: Option<&Choice>) {
        let mut state = lock(&self.state);
        if router == self.subject && self.interface == Interface::Router {
            state.observed.route = choice.cloned();
        }
        // The engine has yet to vet the subject's choice, but other routers' do not matter.
        state.is_over |= choice.is_none() || router != self.subject;
    }

    fn see_recovery(&self, router: &str, recovery: Option<&Recovery>) {
        let mut state = lock(&self.state);
        if router == self.subject && state.observed.recovery.is_none() {
            state.observed.recovery = recovery.cloned();
        }
        state.is_over |= matches!(recovery, Some(Recovery::Halt { .. }));
    }

    fn see_findings(&self, findings: &[Finding]) {
        lock(&self.state).observed.findings = findings.to_vec();
    }

    fn see_no_item(&self) {
        lock(&self.state).has_missed_item = true;
    }

    fn story(&self) -> Option<(Story, Value)> {
        self.test.story.in_hand()
    }

    fn answer(&self, request: AttemptRequest) -> Result<Vec<Event>, Halt> {
        let state = &mut *lock(&self.state);
        let Observed {
            prompts,
            chain_prompts,
            ..
        } = &mut state.observed;
        if prompts.len() + chain_prompts.len() >= MOST_ATTEMPTS {
            let message = format!("the phase has not ended after {MOST_ATTEMPTS} attempts");
            return Err(Diagnostic::without_hint(message).into());
        }
        let Some((_, chain)) = request.env.iter().find(|(name, _)| name == "RALPH_CHAIN") else {
            prompts.push(request.prompt);
            let mut reply = Reply::of(&self.test.replies, prompts.len());
            state.artifact = reply.artifact.take().map(|it| it.to_string().into_bytes());
            return Ok(reply.into_events());
        };
        chain_prompts.push(ChainPrompt {
            chain: chain.clone(),
            prompt: request.prompt,
            read_only: !request.may_edit,
        });
        let number = chain_prompts.iter().filter(|it| it.chain == *chain).count();
        Ok(Reply::of(&self.test.chains[chain], number).into_events())
    }

    fn read_for_plugin(&self, request: ReadRequest<'_>) -> FileReading {
        let is_wanted = |path: &str| Path::new(".").join(path) == Path::new(".").join(request.path);
        let find = |files: &BTreeMap<String, String>| {
            let (_, text) = files.iter().find(|(path, _)| is_wanted(path))?;
            Some(text.replace("\r\n", "\n"))
        };
        let ignored = find(&self.test.ignored_files);
        if ignored.is_some() && !request.may_read_ignored {
            return request.refusal(ReadRequest::NEEDS_GRANT);
        }
        // A file that the agent adds holds just its added lines.
        let mut changes = self.changes(Since::Run).into_iter();
        let added = changes.find(|it| it.kind == Some(ChangeKind::Added) && is_wanted(&it.path));
        let added = added.map(|it| it.added.join("\n") + "\n");
        let text = ignored.or(find(&self.test.files)).or(added);
        text.map_or(FileReading::Missing, FileReading::Text)
    }

    fn check_passes(&self) -> Result<bool, Halt> {
        Ok(self.for_attempt(&self.test.checks).unwrap_or(true))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let artifact = lock(&self.state).artifact.clone();
        artifact.filter(|_| path == ARTIFACT_FILE)
    }
}

impl TreeScript for RunningTest {
    fn changes(&self, since: Since) -> Vec<Change> {
        let attempts = self.attempts();
        let is_committed = lock(&self.state).committed_at == Some(attempts);
        if is_committed && matches!(since, Since::LastCommit | Since::Accepted) {
            return Vec::new();
        }
        let usual = || Vec::from_iter((attempts > 0).then(Change::sample));
        self.test.changes.clone().unwrap_or_else(usual)
    }

    fn version(&self) -> usize {
        self.attempts()
    }

    fn note_commit(&self, message: &str) {
        let mut state = lock(&self.state);
        state.committed_at = Some(state.observed.editing_attempts());
        state.observed.commits.push(message.trim().to_owned());
    }
}
