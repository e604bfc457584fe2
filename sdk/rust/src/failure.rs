//! How providers say what has gone wrong.

use crate::{Failure, FailureKind, is_usage_limit};

/// In lower case. The first that is found decides.
const PHRASES: [(FailureKind, &[&str]); 7] = [
    (
        FailureKind::ContextOverflow,
        &[
            "context_length_exceeded",
            "context length",
            "context window",
            "context_window_exceeded",
            "context size",
            "context limit",
            "context overflow",
            "prompt is too long",
            "prompt too long",
            "prompt exceeds max length",
            "input is too long",
            "exceeds the maximum number of tokens",
            "maximum prompt length",
            "maximum allowed input length",
            "reduce the length of the messages",
            "range of input length",
            "prompt token count of",
            "exceeded model token limit",
            "request_too_large",
            "request too large (max",
            "decoded body exceeds",
            "too large to compact",
            "autocompact is thrashing",
        ],
    ),
    (
        FailureKind::UsageLimit,
        &[
            "insufficient_quota",
            "exceeded your current quota",
            "insufficient credits",
            "credit balance is too low",
            "usage_limit_reached",
            "usage_limit_exceeded",
            "usagelimiterror",
            "specified api usage limits",
            "key limit exceeded",
        ],
    ),
    (FailureKind::Transient, &["is usually transient"]),
    (
        FailureKind::Auth,
        &[
            "invalid_api_key",
            "invalid api key",
            "incorrect api key",
            "no api key",
            "authentication",
            "failed to authenticate",
            "unauthorized",
            "not logged in",
            "login expired",
            "sign in again",
            "oauth refresh failed",
            "credentials expired",
            "organization has been disabled",
            "disabled organization",
            "disabled for your org",
        ],
    ),
    (
        FailureKind::Misconfigured,
        &[
            "model_not_found",
            "model not found",
            "unsupported_value",
            "unsupported_parameter",
            "no providers found",
            "failed to initialize provider",
            "not a valid model",
            "issue with the selected model",
            "does not support tools",
            "ssl certificate",
            "self-signed certificate",
        ],
    ),
    (
        FailureKind::Offline,
        &[
            "econnrefused",
            "enotfound",
            "eai_again",
            "enetunreach",
            "connection refused",
            "connection error",
            "connection failed",
            "connection lost",
            "cannot connect",
            "unable to connect",
        ],
    ),
    (
        FailureKind::Transient,
        &[
            "rate limit",
            "rate_limit",
            "too many requests",
            "temporarily limiting",
            "throttling",
            "resource has been exhausted",
            "overloaded",
            "at capacity",
            "capacity is unavailable",
            "capacity unavailable",
            "capacity_exhausted",
            "high demand",
            "high load",
            "service unavailable",
            "server error",
            "server_error",
            "provider returned error",
            "no response from api",
            "stream ended",
            "other side closed",
            "econnreset",
            "etimedout",
            "socket hang up",
            "no messages returned",
        ],
    ),
];
/// A 403 with one of these refuses the request, and not the login. That counts against the task.
const BLOCKED_REQUEST: [&str; 5] = [
    "moderation",
    "flagged",
    "guardrail",
    "content policy",
    "content filter",
];

impl Failure {
    /// A failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            reset: None,
        }
    }

    /// A provider's error, by its words and its HTTP status. Never use it on the model's own words.
    pub fn of_provider(status: Option<u16>, message: impl Into<String>) -> Self {
        let message = message.into();
        let lower = message.to_ascii_lowercase();
        if status == Some(403) && BLOCKED_REQUEST.iter().any(|it| lower.contains(it)) {
            return Self::new(FailureKind::Refused, message);
        }
        let kind = match (
            FailureKind::of_words(&message),
            status.map(FailureKind::of_status),
        ) {
            // No status tells these from the others that have it.
            (Some(kind @ (FailureKind::ContextOverflow | FailureKind::UsageLimit)), _) => kind,
            (by_words, None | Some(FailureKind::Agent)) => by_words.unwrap_or(FailureKind::Agent),
            (_, Some(kind)) => kind,
        };
        Self::new(kind, message)
    }
}

impl FailureKind {
    /// What an HTTP status from a model's provider stands for.
    pub fn of_status(status: u16) -> Self {
        match status {
            401 | 403 => Self::Auth,
            402 => Self::UsageLimit,
            404 => Self::Misconfigured,
            413 => Self::ContextOverflow,
            408 | 409 | 429 | 500.. => Self::Transient,
            _ => Self::Agent,
        }
    }

    /// What the usual wordings of providers and their client libraries stand for.
    pub fn of_words(message: &str) -> Option<Self> {
        let lower = message.to_ascii_lowercase();
        let has_any = |phrases: &[&str]| phrases.iter().any(|it| lower.contains(it));
        let found = || {
            PHRASES
                .into_iter()
                .find(|(_, phrases)| has_any(phrases))
                .map(|(kind, _)| kind)
        };
        is_usage_limit(message)
            .then_some(Self::UsageLimit)
            .or_else(found)
    }
}
