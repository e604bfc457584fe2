//! Keeps keys and `.env` files out of commits. It knows keys by their published formats, so it
//! seldom raises a false alarm, and misses a password that looks like any other word.

use std::collections::BTreeSet;

use ralph_plugin_sdk::{
    ChangeKind, Finding, Globs, Guard, Patch, Run, Severity, Since, export_guard,
};
use serde::Deserialize;

/// This plugin's settings.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// Files that may hold what looks like a secret, as test fixtures do.
    allow: Globs,
}

const SECRET_FILES: [&str; 8] = [
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
];
const SECRET_ENDINGS: [&str; 4] = [".p12", ".pfx", ".jks", ".keystore"];
const HARMLESS_ENDINGS: [&str; 5] = [".example", ".sample", ".template", ".dist", ".defaults"];

/// The formats of tokens: each one's prefixes, its least length and its description.
const TOKENS: [(&[&str], usize, &str); 11] = [
    (&["AKIA", "ASIA"], 20, "an AWS access key"),
    (
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        36,
        "a GitHub token",
    ),
    (&["glpat-"], 26, "a GitLab token"),
    (&["sk-ant-"], 32, "an Anthropic key"),
    (&["sk-or-"], 32, "an OpenRouter key"),
    (&["sk-"], 40, "an OpenAI key"),
    (&["sk_live_", "rk_live_"], 28, "a Stripe key"),
    (&["xoxb-", "xoxp-", "xoxa-", "xapp-"], 24, "a Slack token"),
    (&["AIza"], 39, "a Google API key"),
    (&["npm_", "hf_"], 37, "an npm or Hugging Face token"),
    (&["pypi-AgE"], 60, "a PyPI token"),
];

struct Secrets;

impl Guard for Secrets {
    fn inspect(run: &Run) -> Result<Vec<Finding>, String> {
        let settings: Settings = run.settings_as()?;
        let present = run
            .patches(Since::Accepted)
            .into_iter()
            .map(|it| (it, true));
        // A key that one commit adds and the next removes would still be in the history. Its line
        // there says nothing of the file as it is now.
        let earlier = run.pending_patches().into_iter().map(|it| (it, false));
        let mut seen = BTreeSet::new();
        let mut findings = Vec::new();
        for (patch, is_present) in present.chain(earlier) {
            if patch.kind == ChangeKind::Deleted || settings.allow.find(&patch.path).is_some() {
                continue;
            }
            let Some((what, line)) = first_secret(&patch) else {
                continue;
            };
            // The finding goes into prompts and receipts, so it never quotes the secret.
            let message = format!("it holds {what}");
            let finding = Finding::at(&patch.path, Severity::BlocksCommit, message);
            if seen.insert((patch.path, what)) {
                match line.filter(|_| is_present) {
                    Some(line) => finding.report_on_line(line),
                    None => findings.push(finding),
                }
            }
        }
        Ok(findings)
    }
}

/// Describes the first secret that a patch adds, with its line unless it is the whole file.
fn first_secret(patch: &Patch) -> Option<(&'static str, Option<u32>)> {
    if let Some(what) = secret_file(patch) {
        return Some((what, None));
    }
    let mut lines = patch.numbered_added();
    lines.find_map(|(number, line)| Some((secret_in(line)?, Some(number))))
}

/// Describes a new file whose name marks it as secret. One that is already in the repository is
/// there by the user's choice.
fn secret_file(patch: &Patch) -> Option<&'static str> {
    let name = patch
        .path
        .rsplit('/')
        .next()
        .filter(|_| patch.kind == ChangeKind::Added)?;
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if (name.ends_with(".env") || name.starts_with(".env.")) && !ends_with(&HARMLESS_ENDINGS) {
        return Some("environment settings, which are often secret");
    }
    (SECRET_FILES.contains(&name) || ends_with(&SECRET_ENDINGS)).then_some("credentials")
}

/// Describes the first secret in a line.
fn secret_in(line: &str) -> Option<&'static str> {
    // Code that only looks for a key's first line has no key after it.
    let after_header = line
        .split_once("-----BEGIN")
        .and_then(|(_, rest)| rest.split_once("PRIVATE KEY")?.1.split_once("-----"));
    let is_body = |rest: &str| {
        rest.chars().filter(char::is_ascii_alphanumeric).count() >= 40 && !rest.contains('(')
    };
    if after_header
        .is_some_and(|(_, rest)| matches!(rest.trim(), "" | "\\n\" +" | "\\n\"") || is_body(rest))
    {
        return Some("a private key");
    }
    let mut words = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '-' && it != '_');
    words.find_map(token)
}

/// Describes a word, if it is a token in a known format.
fn token(word: &str) -> Option<&'static str> {
    if word.len() < 20 || word.contains("EXAMPLE") {
        return None;
    }
    let (prefixes, _, description) = TOKENS.into_iter().find(|(prefixes, length, _)| {
        word.len() >= *length && prefixes.iter().any(|prefix| word.starts_with(prefix))
    })?;
    let is_capital_or_digit = |it: char| it.is_ascii_uppercase() || it.is_ascii_digit();
    let is_plausible = if prefixes[0] == "AKIA" {
        word.len() == 20 && word.chars().all(is_capital_or_digit)
    } else {
        // Names such as `sk-spinner-2` and stand-ins such as `sk-xxxx` have no long, mixed part.
        let mut parts = word.split(['-', '_']);
        parts.any(|part| part.len() >= 12 && part.contains(is_capital_or_digit))
    };
    is_plausible.then_some(description)
}

export_guard!(Secrets);
