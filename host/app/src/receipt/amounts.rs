//! Puts tokens and cost into words. What is unknown is never shown as zero, nor a part as the
//! whole.

use ralph_journal::Spend;
use ralph_model::text::dollars;

/// The tokens that some attempts have used.
pub fn tokens(spend: &Spend) -> String {
    let usage = spend.usage.filter(|_| spend.attempts_with_tokens > 0);
    let known = usage.map(|usage| match usage.estimated_tokens {
        Some(_) => format!("{} estimated", usage.tokens()),
        None => usage.tokens().to_string(),
    });
    amount(spend, spend.attempts_with_tokens, known)
}

/// What some attempts have cost.
pub fn cost(spend: &Spend) -> String {
    let usage = spend.usage.unwrap_or_default();
    let estimate = usage.estimated_cost_usd.map(dollars);
    let known = match (usage.cost_usd, estimate) {
        (reported, None) => reported.map(dollars),
        (None | Some(0.0), Some(estimate)) => Some(format!("{estimate} estimated")),
        (Some(cost), Some(estimate)) => Some(format!("{} + {estimate} estimated", dollars(cost))),
    };
    amount(spend, spend.attempts_with_cost, known)
}

/// `known` is the sum over the attempts that have reported, of which there are `reporting`.
fn amount(spend: &Spend, reporting: u32, known: Option<String>) -> String {
    match known {
        _ if spend.attempts == 0 => "-".to_owned(),
        None => "unknown".to_owned(),
        Some(known) if reporting < spend.attempts => format!("{known} + unknown"),
        Some(known) => known,
    }
}
