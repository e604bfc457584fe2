//! Classifies Codex's failures, which it reports only in words.

use ralph_plugin_sdk::{Failure, FailureKind};

/// Codex's own phrases, in lower case. The first that is found decides.
const PHRASES: [(&str, FailureKind); 15] = [
    ("hit your usage limit", FailureKind::UsageLimit),
    ("quota exceeded", FailureKind::UsageLimit),
    ("status 402", FailureKind::UsageLimit),
    ("status 401", FailureKind::Auth),
    ("status 403", FailureKind::Auth),
    ("missing environment variable", FailureKind::Auth),
    ("no rollout found", FailureKind::BadSession),
    ("status 404", FailureKind::Misconfigured),
    ("model is not supported", FailureKind::Misconfigured),
    ("cannot be used with this model", FailureKind::Misconfigured),
    ("blocked by cloudflare", FailureKind::Misconfigured),
    ("exceeded retry limit", FailureKind::Transient),
    ("status 429", FailureKind::Transient),
    ("status 5", FailureKind::Transient),
    ("stream disconnected", FailureKind::Transient),
];

/// Classifies a message. One in no known wording is of the kind `otherwise`.
pub(crate) fn classify(message: String, otherwise: FailureKind) -> Failure {
    let lower = message.to_ascii_lowercase();
    let found = PHRASES
        .into_iter()
        .find(|(phrase, _)| lower.contains(phrase));
    let kind = match (FailureKind::of_words(&message), found) {
        // Codex's phrase for a broken stream can come before either of these causes.
        (Some(kind @ (FailureKind::ContextOverflow | FailureKind::Offline)), _) => kind,
        (_, Some((_, kind))) => kind,
        (usual, None) => usual.unwrap_or(otherwise),
    };
    Failure::new(kind, message)
}
