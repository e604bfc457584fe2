//! What the settings say about a drain: its class, its chain and, for the review, who reviews.

use ralph_model::{Diagnostic, Review};

use crate::settings::{ChainEntry, DrainEntry, Settings};

/// The drain, and also the class, of the phases that write code.
pub(crate) const DEVELOPMENT: &str = "development";
/// The drain, and also the phase, of the review of a story or of a loop's completion.
pub(crate) const REVIEW: &str = Review::PHASE;
/// The value of `--review` or `general.review` that turns the review off.
pub(crate) const REVIEW_OFF: &str = "off";

/// Returns the kind of work that a drain does: as declared, or else going by its name.
pub(crate) fn class<'a>(settings: &'a Settings, drain: &'a str) -> &'a str {
    match settings.agent_drains.get(drain).and_then(DrainEntry::class) {
        Some(class) => class,
        None if drain == REVIEW => "review",
        None if drain.ends_with("_analysis") => "analysis",
        None if drain.ends_with("_commit") => "commit",
        None => drain,
    }
}

/// Returns the value of `--review` or else of `general.review`.
pub(crate) fn review_choice(settings: &Settings) -> Option<&str> {
    let from_flag = settings.flags.review.as_deref();
    from_flag.or(settings.general.review.as_deref())
}

/// Whether the user has given the review a chain of its own, and has not turned it off.
pub(crate) fn review_has_chain(settings: &Settings) -> bool {
    let is_declared =
        settings.agent_drains.contains_key(REVIEW) || settings.agent_chains.contains_key(REVIEW);
    is_declared && review_choice(settings) != Some(REVIEW_OFF)
}

/// Returns the drain whose chain does the work of `drain`. A story's builder is also its reviewer,
/// in a new conversation, unless the review has a chain of its own.
pub(super) fn serving<'a>(settings: &Settings, drain: &'a str) -> &'a str {
    if drain == REVIEW && !review_has_chain(settings) {
        DEVELOPMENT
    } else {
        drain
    }
}

/// Returns the name of a drain's chain: as the drain is bound, or else the chain that is named
/// after the drain, its class, or the nearest other class.
pub(crate) fn chain_name<'a>(settings: &'a Settings, drain: &'a str) -> Option<&'a str> {
    let drain = serving(settings, drain);
    if let Some(binding) = settings.agent_drains.get(drain) {
        return Some(binding.chain());
    }
    let class = class(settings, drain);
    let sibling = match class {
        "review" => "analysis",
        "fix" => DEVELOPMENT,
        other => other,
    };
    let mut candidates = [drain, class, sibling].into_iter();
    candidates.find(|name| settings.agent_chains.contains_key(*name))
}

/// Returns a drain's chain as the files have it, or else `general.agent`.
pub(super) fn chain_entry<'a>(
    settings: &'a Settings,
    drain: &str,
) -> Result<Option<&'a ChainEntry>, Diagnostic> {
    let Some(name) = chain_name(settings, drain) else {
        return Ok(settings.general.agent.as_ref());
    };
    settings.agent_chains.get(name).map(Some).ok_or_else(|| {
        let message =
            format!("`agent_drains.{drain}` names the chain `{name}`, which is not declared");
        Diagnostic::new(message, format!("Add `{name}` under `[agent_chains]`."))
    })
}

/// Whether the settings say how many times a drain's agents retry, and so when to give up.
pub(crate) fn limits_retries(settings: &Settings, drain: &str) -> bool {
    let entry = chain_entry(settings, drain).ok().flatten();
    settings.general.max_retries.is_some() || entry.is_some_and(|it| it.retries().max.is_some())
}
