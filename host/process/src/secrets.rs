//! Keeps secret values out of logs and receipts.
//!
//! The secrets are known process-wide. They start as the environment variables that look like
//! credentials, and each is replaced by `[masked NAME]`.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use aho_corasick::{AhoCorasick, MatchKind};
use ralph_model::{name_matches, secret_in};

/// The length of the shortest value that is masked. A shorter one would turn up by chance.
const SHORTEST: usize = 8;

/// The secrets that this process knows. Adding one replaces the whole set, so readers hold no lock.
static KNOWN: LazyLock<RwLock<Arc<Secrets>>> = LazyLock::new(|| {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    RwLock::new(Arc::new(Secrets::among(variables)))
});

fn known() -> Arc<Secrets> {
    Arc::clone(&KNOWN.read().unwrap_or_else(PoisonError::into_inner))
}

/// Returns the names of this process's variables that hold a secret.
pub(crate) fn secret_variables() -> Vec<String> {
    known().names.clone()
}

/// Adds a secret that is in no variable, such as a key from the keyring.
pub fn learn(key: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if !known.values.iter().any(|it| it == key.trim()) {
        let mut more = Secrets::clone(&known);
        more.add("LOGIN", key);
        *known = Arc::new(more.with_finder());
    }
}

/// Treats the variables whose names match `patterns` as secrets, whatever their values look like.
pub fn declare(patterns: &[String]) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        let is_declared = patterns.iter().any(|it| name_matches(it, &name));
        if is_declared && !known.names.contains(&name) {
            let mut more = Secrets::clone(&known);
            more.add(&name, &value.to_string_lossy());
            more.names.push(name);
            *known = Arc::new(more.with_finder());
        }
    }
}

/// Replaces each known secret in `text` with its label.
pub fn mask(text: &str) -> Cow<'_, str> {
    known().mask(text)
}

/// A set of secrets, and the automaton that finds them.
#[derive(Clone, Default)]
struct Secrets {
    /// The variables that hold a secret.
    names: Vec<String>,
    /// The texts to mask.
    values: Vec<String>,
    /// The replacement for each of `values`.
    labels: Vec<String>,
    /// The automaton over `values`. `None` if there are none.
    finder: Option<AhoCorasick>,
}

impl Secrets {
    /// Collects the secrets in pairs of a variable's name and its value.
    fn among(variables: impl Iterator<Item = (String, String)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in variables {
            if let Some(secret) = secret_in(&name, &value) {
                secrets.add(&name, secret);
                secrets.names.push(name);
            }
        }
        secrets.with_finder()
    }

    /// Adds `value` as it is and as JSON escapes it, unless masking it would do harm.
    fn add(&mut self, name: &str, value: &str) {
        // A path is no secret, and a word or a number could be part of an agent's own format.
        let is_lowercase = value
            .bytes()
            .all(|it| it.is_ascii_lowercase() || it == b'_');
        let is_word = is_lowercase && value.len() < 2 * SHORTEST;
        let is_ordinary = is_word || value.starts_with('/') || value.parse::<f64>().is_ok();
        let value = value.trim();
        if is_ordinary || value.len() < SHORTEST {
            return;
        }
        let name = name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "");
        let quoted = serde_json::Value::from(value).to_string();
        for spelling in [value, &quoted[1..quoted.len() - 1]] {
            self.values.push(spelling.to_owned());
            self.labels.push(format!("[masked {name}]"));
        }
    }

    /// Rebuilds the finder, after values have been added.
    fn with_finder(mut self) -> Self {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest);
        let finder = builder.build(&self.values).ok();
        self.finder = finder.filter(|_| !self.values.is_empty());
        self
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.finder {
            Some(finder) if finder.is_match(text) => finder.replace_all(text, &self.labels).into(),
            _ => text.into(),
        }
    }

    /// Returns the length of the longest end of `bytes` that could be the beginning of a secret.
    fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = |value: &String| {
            (1..value.len())
                .rev()
                .find(|length| bytes.ends_with(&value.as_bytes()[..*length]))
        };
        self.values.iter().filter_map(longest).max().unwrap_or(0)
    }
}

/// A filter that masks a stream, however that is cut into chunks.
#[derive(Clone, Default)]
pub struct Masker {
    /// The secrets to mask. `None` stands for those that this process knows at the time.
    secrets: Option<Arc<Secrets>>,
    /// The end of the stream so far, held back because a secret may begin in it.
    held: Vec<u8>,
}

impl Masker {
    /// Creates a masker for only these keys, whatever their variables are called.
    pub fn of(keys: impl IntoIterator<Item = String>) -> Self {
        let variables = keys.into_iter().map(|key| ("KEY".to_owned(), key));
        Self {
            secrets: Some(Arc::new(Secrets::among(variables))),
            held: Vec::new(),
        }
    }

    fn secrets(&self) -> Arc<Secrets> {
        self.secrets.clone().unwrap_or_else(known)
    }

    /// Masks a complete text, apart from the stream.
    pub fn whole(&self, text: &str) -> String {
        self.secrets().mask(text).into_owned()
    }

    /// Ends the stream, and returns what was held back, masked.
    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let secrets = self.secrets();
        match &secrets.finder {
            Some(finder) => finder.replace_all_bytes(&held, &secrets.labels),
            None => held,
        }
    }

    /// Takes the next chunk, and returns as much masked output as is safe to pass on.
    pub fn feed<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let secrets = self.secrets();
        let Some(finder) = &secrets.finder else {
            return bytes.into();
        };
        self.held.extend_from_slice(bytes);
        let mut masked = Vec::new();
        let mut done = 0;
        let safe = self.held.len() - secrets.unfinished(&self.held);
        let matches = finder.find_iter(&self.held);
        for found in matches.take_while(|it| it.start() < safe) {
            masked.extend_from_slice(&self.held[done..found.start()]);
            masked.extend_from_slice(secrets.labels[found.pattern()].as_bytes());
            done = found.end();
        }
        masked.extend_from_slice(&self.held[done..safe.max(done)]);
        self.held.drain(..safe.max(done));
        masked.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_stream_is_cut() {
        let variables = [
            ("A_KEY", "sk-ab\"12-sk"),
            ("MAX_TOKEN", "12345678"),
            ("B_KEY", "assistant"),
            ("PLAIN", "not-a-secret"),
        ];
        let secrets = Arc::new(Secrets::among(
            variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        ));
        let text = br#"sk-sk-ab"12-sk "sk-ab\"12-sk" 12345678 assistant not-a-secret."#;
        for size in 1..text.len() {
            let mut masker = Masker {
                secrets: Some(Arc::clone(&secrets)),
                held: Vec::new(),
            };
            let masked: Vec<_> = text
                .chunks(size)
                .flat_map(|it| masker.feed(it).into_owned())
                .collect();
            assert_eq!(
                String::from_utf8(masked).unwrap(),
                r#"sk-[masked A_KEY] "[masked A_KEY]" 12345678 assistant not-a-secret."#
            );
        }
    }
}
