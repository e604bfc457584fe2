//! What people send to a run, and what its agents ask of them.

use ralph_model::text::headline;
use ralph_model::{Halt, Step, Story};

use crate::Run;

/// It is kept until the iteration that was given its answer has ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    /// `None` in a loop.
    pub story: Option<Story>,
    pub text: String,
    pub answer: Option<String>,
}

impl Question {
    pub fn story_id(&self) -> Option<&str> {
        self.story.as_ref().map(|story| story.id.as_str())
    }

    /// For a prompt.
    pub(crate) fn exchange(&self) -> Option<String> {
        Some(format!(
            "You asked:\n\n{}\n\nThe answer:\n\n{}",
            quoted(&self.text),
            quoted(self.answer.as_ref()?)
        ))
    }
}

impl Run {
    pub(crate) fn read_inbox(&self) -> Result<(), Halt> {
        let mut messages = self.ports.inbox.messages();
        messages.retain(|(id, _)| !self.shared().messages_seen.contains(id));
        messages.into_iter().try_for_each(|(id, message)| {
            self.recorder.append(&self.ports, None, |_| Step::MessageReceived { id, message }, None)
        })
    }

    pub(crate) fn report_unheard_steering(&self) -> Result<(), Halt> {
        self.read_inbox()?;
        let texts = self.state().steering.clone();
        texts.iter().try_for_each(|text| {
            self.tell_reviewer(format!(
                "This came too late for any prompt: {}",
                headline(text, 500)
            ))
        })
    }

    /// The end of a prompt. It is repeated until an agent has answered one.
    pub(crate) fn steering(&self) -> String {
        let section = |text: &String| {
            format!(
                "\n# From the person who started this run\n\nThis is newer than all above, and outranks it.\n\n{}\n",
                quoted(text)
            )
        };
        self.state().carried.iter().map(section).collect()
    }
}

/// So that no line of it is a completion signal.
fn quoted(text: &str) -> String {
    format!("> {}", text.trim().replace('\n', "\n> "))
}
