"""What a policy's `execute` is given and returns: the phase, and the results of its steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from ._host import Json, PluginError, Resource, to_json
from ._run import Run

ReceiptSection = Literal["outcome", "review"]
"""The parts of the receipt that a policy can add to."""


@dataclass
class Outcome:
    """How a phase ended. A router turns this into an edge of the graph."""

    succeeded: bool
    """Whether the phase succeeded."""
    summary: str
    """One line for the person watching."""
    decision: str | None = None
    """A word for the way that the phase went, such as one from its decision vocabulary."""
    feedback: str | None = None
    """Text for the agent of the phase that comes next."""

    @staticmethod
    def success(summary: str, decision: str | None = None) -> "Outcome":
        """Makes a success, with a decision by which a router can choose an edge if one is given."""
        return Outcome(True, summary, decision)

    @staticmethod
    def failure(summary: str, feedback: str | None = None) -> "Outcome":
        """Makes a failure, with feedback for the next phase's agent if any is given."""
        return Outcome(False, summary, feedback=feedback)


@dataclass
class Accepted:
    """The agent handed in a valid artifact."""

    artifact: Json


@dataclass
class NotWanted:
    """The phase has no artifact."""


@dataclass
class Missing:
    """The agent handed in nothing. The feedback is written for it."""

    feedback: str


@dataclass
class Invalid:
    """The artifact breaks its schema. The feedback is written for the agent."""

    feedback: str


Submission = Accepted | NotWanted | Missing | Invalid
"""The result of validating what the agent handed in."""


@dataclass
class Committed:
    """A commit was made."""

    id: str


@dataclass
class NothingToCommit:
    """There was no change to commit."""


@dataclass
class Refused:
    """No commit was made, for a reason such as a hook's output."""

    reason: str


CommitResult = Committed | NothingToCommit | Refused
"""The result of asking for a commit."""


@dataclass
class CheckReport:
    """The result of one of the user's checks."""

    name: str
    """The check's name."""
    passed: bool
    """Whether the check passed."""
    output_tail: str
    """The end of what the check printed."""


@dataclass
class WorkUnit:
    """A part of a plan that one worker can do."""

    id: str
    """The unit's id, of up to 64 letters, digits, `_` and `-`."""
    description: str
    """The work to do."""
    folders: Sequence[str]
    """The project's directories that its worker can write."""
    needs: Sequence[str] = ()
    """The ids of the units that must have succeeded first."""


@dataclass
class UnitResult:
    """The result of one work unit."""

    id: str
    """The unit's id."""
    outcome: Outcome
    """The outcome of the unit's phase."""
    artifact: Json
    """The artifact that the unit's worker handed in, if it succeeded."""


class AgentReport(Resource):
    """What an agent said when it finished."""

    def final_text(self) -> str:
        """The assistant's last message."""
        return self._call("final_text")


class Phase(Resource):
    """The host's side of one execution of a phase.

    After a crash the host runs the policy again and answers from the journal, so a policy must
    make the same calls when given the same answers.
    """

    def run(self) -> Run:
        """The run, from which this policy reads its settings and the run's state."""
        return self._call("run")

    def may_edit(self) -> bool:
        """Whether the agent's edits are kept. Where they are not, the host shelves them."""
        return self._call("may_edit")

    def render(self, name: str, values: Mapping[str, Json] | None = None) -> str:
        """Fills a template: the project's, the user's or the plugin's. Raises `PluginError`."""
        return self._call("render", name, to_json(dict(values or {})))

    def ask_agent(self, prompt: str) -> AgentReport:
        """Runs the chain until an attempt succeeds, or raises `Failure`. Needs `ask-agent`."""
        return self._call("ask_agent", prompt)

    def ask(self, template: str, values: Mapping[str, Json] | None = None) -> AgentReport:
        """Fills a template, and asks the phase's agents with it."""
        return self.ask_agent(self.render(template, values))

    def chains(self) -> list[str]:
        """The names of the chains that `ask_chain` can ask."""
        return self._call("chains")

    def ask_chain(self, chain: str, prompt: str, *, read_only: bool = False) -> AgentReport:
        """Runs one of the user's chains in a new conversation, or raises `Failure`.

        With `read_only`, its edits are shelved. It hands in no artifact, and `refuse` still applies
        to the last answer of `ask_agent`. An unknown name stops the run. Needs `ask-chain`.
        """
        return self._call("ask_chain", chain, prompt, read_only)

    def refuse(self, feedback: str) -> AgentReport:
        """Turns the last answer down and gets another, or raises `Failure`. Needs `ask-agent`."""
        return self._call("refuse", feedback)

    def collect_artifact(self) -> Submission:
        """Validates the phase's artifact. An accepted one gets its Markdown handoff."""
        return self._call("collect_artifact")

    def require_artifact(self) -> Json:
        """The phase's artifact. The agent's answer is refused until there is a valid one."""
        while not isinstance(submission := self.collect_artifact(), Accepted):
            if isinstance(submission, NotWanted):
                raise PluginError("the phase's drain needs an entry in `artifacts.toml`")
            self.refuse(submission.feedback)
        return submission.artifact

    def hand_in(self, artifact: Json) -> Submission:
        """Validates an artifact that the policy has made itself."""
        return self._call("hand_in", to_json(artifact))

    def fan_out(self, units: Sequence[WorkUnit]) -> list[UnitResult] | None:
        """Runs this policy once for each unit, side by side, with that unit as the run's `item`.

        `None` if the phase does not fan out, or has already succeeded with these units in this
        cycle. Needs `ask-agent`.
        """
        return self._call("fan_out", units)

    def run_checks(self) -> list[CheckReport]:
        """Runs the user's checks. A guard that blocks the work is one too. Needs `run-checks`."""
        return self._call("run_checks")

    def check_failures(self) -> str | None:
        """Runs the checks. If any fails, returns what to tell the agent."""
        failures = ""
        for check in self.run_checks():
            if not check.passed:
                output = check.output_tail.rstrip().replace("\n", "\n    ")
                failures += f"The check `{check.name}` fails.\n\n    {output}\n\n"
        advice = "Fix the cause. Do not weaken, skip or delete a test to get past it."
        return failures + advice if failures else None

    def commit(self, message: str) -> CommitResult:
        """Commits the run's changes. It must not be called while a check fails. Needs `commit`."""
        return self._call("commit", message)

    def check_and_commit(self, message: str) -> str | None:
        """Runs the checks and, if they pass, commits. Returns the reason if either step fails."""
        if failures := self.check_failures():
            return failures
        result = self.commit(message)
        return result.reason if isinstance(result, Refused) else None

    def shelve(self, paths: Sequence[str], reason: str) -> str | None:
        """Moves uncommitted changes to a shelf, and returns its name. Needs `shelve`."""
        return self._call("shelve", paths, reason)

    def unshelve(self, shelf: str) -> None:
        """Puts a shelf's changes back. Needs `shelve`."""
        self._host("unshelve", [shelf])

    def ignore(self, pattern: str, *, shared: bool, keep: Sequence[str] = ()) -> None:
        """Adds a pattern to `.gitignore` (`shared`) or to this clone's own list. Needs `ignore`.

        Raises `PluginError` if it matches a tracked file or one in `keep`.
        """
        self._host("ignore", [pattern, shared, keep])

    def is_repeat(self) -> bool:
        """Whether the commit and the files are as they were when the phase last succeeded.

        That success counts only if the policy called this then.
        """
        return self._call("is_repeat")

    def item_claimed(self) -> bool:
        """Whether the agent has marked its story done in the backlog. That is only a claim."""
        return self._call("item_claimed")

    def ask_person(self, question: str) -> None:
        """Leaves a question for a person, whose answer comes as `feedback`.

        When this iteration ends, its story is parked, or its loop stops, until then.
        """
        self._host("ask_person", [question])

    def read_note(self, name: str) -> str:
        """Reads one of the workflow's notes, such as `memory`. Of a long one, only both ends."""
        return self._call("read_note", name)

    def report(self, section: ReceiptSection, text: str) -> None:
        """Adds a line to the receipt."""
        self._host("report", [section, text])
