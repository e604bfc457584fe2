//! A coding agent: it asks a model, runs the tools that the model calls, and asks again.

mod conversation;
mod endpoint;
mod reply;

use ralph_plugin_sdk::{
    Adapter, Attempt, Event, Failure, FailureKind, Reset, Usage, export_adapter,
};

use crate::conversation::Conversation;
use crate::endpoint::Endpoint;
use crate::reply::Reply;

/// The most retries in a row by this plugin, which keep the conversation. Beyond them the host
/// decides, and may use another agent.
const RETRIES: u32 = 2;
const LONGEST_WAIT_MS: u64 = 8_000;

struct OpenRouter;

impl Adapter for OpenRouter {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        let endpoint = Endpoint::of(attempt);
        let mut conversation = Conversation::begin(attempt);
        let mut used = Usage::NONE;
        let mut retries = 0;
        let mut cut_short = 0;
        loop {
            let mut reply = Reply::default();
            let asked = endpoint.ask(attempt, conversation.messages(), &mut reply);
            attempt.emit(&Event::MessageEnd);
            if let Some(usage) = reply.usage {
                used = used.plus(usage);
                attempt.emit(&Event::Usage(used));
            }
            match asked {
                Ok(()) if reply.calls.is_empty() && reply.is_cut_short => {
                    cut_short += 1;
                    if cut_short > RETRIES {
                        return Err(Failure::new(
                            FailureKind::Agent,
                            "its replies keep being cut off for their length; raise \
                             `request.max_tokens`",
                        ));
                    }
                    conversation.add_unfinished(&reply)
                }
                // After its work, some models have nothing to add.
                Ok(())
                    if reply.calls.is_empty()
                        && reply.text.trim().is_empty()
                        && !conversation.has_used_tools() =>
                {
                    return Err(Failure::new(
                        FailureKind::Agent,
                        "the model's reply was empty",
                    ));
                }
                Ok(()) if reply.calls.is_empty() => break,
                Ok(()) => {
                    retries = 0;
                    cut_short = 0;
                    conversation.add_reply(&mut reply);
                    for call in &reply.calls {
                        conversation.add_result(attempt.call_tool(
                            &call.id,
                            &call.name,
                            &call.arguments,
                        )?);
                    }
                }
                Err(failure) if failure.kind == FailureKind::ContextOverflow => {
                    conversation.shorten().ok_or(failure)?;
                    attempt.emit(&Event::Notice(
                        "its context is full, so it has dropped older steps".to_owned(),
                    ));
                }
                Err(failure) => {
                    let wait = wait_ms(&failure, retries).ok_or_else(|| failure.clone())?;
                    attempt.emit(&Event::Retrying(failure));
                    attempt.sleep(wait)?;
                    retries += 1;
                }
            }
        }
        attempt.emit(&Event::Finished);
        Ok(())
    }
}

/// Returns how long to wait before a retry, or `None` if the failure is left to the host.
fn wait_ms(failure: &Failure, retries: u32) -> Option<u64> {
    let wait = match failure.reset {
        None => 1000 << retries,
        Some(Reset::AfterMs(ms)) => ms,
        Some(_) => return None,
    };
    (failure.kind == FailureKind::Transient && retries < RETRIES && wait <= LONGEST_WAIT_MS)
        .then_some(wait)
}

export_adapter!(OpenRouter);
