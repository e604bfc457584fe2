//! The marks in an agent's reply: its claim to be done, a commit message and a question.

use crate::{AgentReport, Failure, Phase};

/// A completion signal. It counts only on a line of its own in the assistant's last message.
///
/// Prompts go through it, so that none has the signal on a line of its own, whatever a task, a
/// note or a template holds. An agent that echoes its prompt then claims nothing.
#[derive(Debug, Clone, Copy)]
pub struct Signal(pub &'static str);

impl Signal {
    /// Whether the agent has given the signal.
    pub fn is_in(self, report: &AgentReport) -> bool {
        report.final_text().lines().any(|line| self.is(line))
    }

    /// Asks the phase's agents, with any line of the prompt that is the signal put in backticks.
    pub fn ask(self, phase: &Phase, prompt: &str) -> Result<AgentReport, Failure> {
        phase.ask_agent(&self.defuse(prompt))
    }

    /// Turns a claim down, and says how to make it again.
    pub fn refuse(self, phase: &Phase, reason: &str) -> Result<AgentReport, Failure> {
        let again = format!(
            "Once that is done, end your reply with `{}` on a line of its own.",
            self.0
        );
        phase.refuse(&self.defuse(&format!("{reason}\n\n{again}")))
    }

    fn is(self, line: &str) -> bool {
        line.trim() == self.0
    }

    /// Puts backticks around each line that is the signal, so that an echo of it does not count.
    fn defuse(self, text: &str) -> String {
        let quoted = format!("`{}`", self.0);
        let quote = |line: &str| {
            if self.is(line) {
                line.replace(self.0, &quoted)
            } else {
                line.to_owned()
            }
        };
        text.split_inclusive('\n').map(quote).collect()
    }
}

impl AgentReport {
    /// Returns the commit message that the agent's last message proposes as `<commit>...</commit>`.
    pub fn commit_message(&self) -> Option<String> {
        let text = format!("\n{}", self.final_text());
        let (message, _) = text.rsplit_once("\n<commit>")?.1.split_once("</commit>")?;
        Some(message.trim().to_owned()).filter(|message| !message.is_empty())
    }

    /// Returns the agent's question for a person, if its last message ends with
    /// `<question>...</question>`.
    pub fn question(&self) -> Option<String> {
        let text = format!("\n{}", self.final_text());
        let (_, question) = text
            .trim_end()
            .strip_suffix("</question>")?
            .rsplit_once("\n<question>")?;
        Some(question.trim().to_owned()).filter(|question| !question.is_empty())
    }
}
