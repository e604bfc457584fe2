//! Classifies providers' errors, by their wording and their HTTP status.

use crate::{Failure, FailureKind, is_usage_limit};

/// Providers' phrases for each kind of failure, in lower case. The first that is found decides. All
/// three SDKs have this list.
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
/// The words with which a 403 refuses the request, and not the login.
const BLOCKED_REQUEST: [&str; 5] = [
    "moderation",
    "flagged",
    "guardrail",
    "content policy",
    "content filter",
];

impl Failure {
    /// Makes a failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            reset: None,
        }
    }

    /// Classifies a provider's error by its words and its HTTP status. Never use it on the model's
    /// own words.
    pub fn of_provider(status: Option<u16>, message: impl Into<String>) -> Self {
        let message = message.into();
        let lower = message.to_ascii_lowercase();
        if status == Some(403) && BLOCKED_REQUEST.iter().any(|it| lower.contains(it)) {
            return Self::new(FailureKind::Refused, message);
        }
        let by_words = FailureKind::of_words(&message);
        let by_status = status.map_or(FailureKind::Agent, FailureKind::of_status);
        let kind = match by_words {
            // These share their HTTP statuses with other kinds, so only the words tell them apart.
            Some(kind @ (FailureKind::ContextOverflow | FailureKind::UsageLimit)) => kind,
            Some(kind) if by_status == FailureKind::Agent => kind,
            _ => by_status,
        };
        Self::new(kind, message)
    }
}

impl FailureKind {
    /// Returns the kind that an HTTP status from a model's provider stands for.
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

    /// Returns the kind for a message in one of the usual wordings of providers and their client
    /// libraries.
    pub fn of_words(message: &str) -> Option<Self> {
        if is_usage_limit(message) {
            return Some(Self::UsageLimit);
        }
        let lower = message.to_ascii_lowercase();
        let has_any = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let (kind, _) = PHRASES.into_iter().find(|(_, phrases)| has_any(phrases))?;
        Some(kind)
    }
}
