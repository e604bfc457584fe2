//! Keeps the values of secret variables out of logs and receipts.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use aho_corasick::{AhoCorasick, MatchKind};
use ralph_model::secret_in;

/// A shorter value would turn up by chance.
const SHORTEST: usize = 8;

static KNOWN: LazyLock<RwLock<Arc<Secrets>>> = LazyLock::new(|| {
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    RwLock::new(Arc::new(Secrets::among(variables)))
});

fn known() -> Arc<Secrets> {
    Arc::clone(&KNOWN.read().unwrap_or_else(PoisonError::into_inner))
}

/// The names of this process's variables that hold a secret.
pub(crate) fn secret_variables() -> Vec<String> {
    known().names.clone()
}

/// From now on, also masks a key that is in no variable, such as one from the keyring.
pub fn learn(key: &str) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    if !known.values.iter().any(|it| it == key.trim()) {
        let mut more = Secrets::clone(&known);
        more.add("LOGIN", key);
        *known = Arc::new(more.with_finder());
    }
}

/// From now on, the variables that fit these patterns are secrets, whatever they look like.
pub fn declare(patterns: &[String]) {
    let mut known = KNOWN.write().unwrap_or_else(PoisonError::into_inner);
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy().into_owned();
        if patterns
            .iter()
            .any(|it| ralph_model::name_matches(it, &name))
            && !known.names.contains(&name)
        {
            let mut more = Secrets::clone(&known);
            more.add(&name, &value.to_string_lossy());
            more.names.push(name);
            *known = Arc::new(more.with_finder());
        }
    }
}

pub fn mask(text: &str) -> Cow<'_, str> {
    let known = known();
    match &known.finder {
        Some(finder) if finder.is_match(text) => finder.replace_all(text, &known.labels).into(),
        _ => text.into(),
    }
}

#[derive(Clone, Default)]
struct Secrets {
    names: Vec<String>,
    values: Vec<String>,
    labels: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Secrets {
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

    fn add(&mut self, name: &str, value: &str) {
        let name: String = name
            .chars()
            .filter(|it| it.is_ascii_alphanumeric() || *it == '_')
            .collect();
        // A path is no secret, and a word or a number could be part of an agent's own format.
        let is_word = value
            .bytes()
            .all(|it| it.is_ascii_lowercase() || it == b'_')
            && value.len() < 2 * SHORTEST;
        if value.trim().len() >= SHORTEST
            && !value.starts_with('/')
            && !is_word
            && value.parse::<f64>().is_err()
        {
            let in_json = serde_json::Value::from(value.trim()).to_string();
            self.values.extend([
                value.trim().to_owned(),
                in_json[1..in_json.len() - 1].to_owned(),
            ]);
            self.labels
                .extend([format!("[masked {name}]"), format!("[masked {name}]")]);
        }
    }

    fn with_finder(self) -> Self {
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&self.values)
            .ok();
        Self {
            finder: finder.filter(|_| !self.values.is_empty()),
            ..self
        }
    }

    /// How much of the end of `bytes` could be the beginning of a secret.
    fn unfinished(&self, bytes: &[u8]) -> usize {
        let longest = |value: &String| {
            (1..value.len())
                .rev()
                .find(|length| bytes.ends_with(&value.as_bytes()[..*length]))
        };
        self.values.iter().filter_map(longest).max().unwrap_or(0)
    }
}

/// Masks a stream, however it is cut into chunks.
#[derive(Clone, Default)]
pub struct Masker {
    /// By default, those that this process knows at the time.
    secrets: Option<Arc<Secrets>>,
    held: Vec<u8>,
}

impl Masker {
    /// For these keys, whatever their variables are called.
    pub fn of(keys: impl IntoIterator<Item = String>) -> Self {
        Self {
            secrets: Some(Arc::new(Secrets::among(
                keys.into_iter().map(|it| ("KEY".to_owned(), it)),
            ))),
            held: Vec::new(),
        }
    }

    fn secrets(&self) -> Arc<Secrets> {
        self.secrets.clone().unwrap_or_else(known)
    }

    pub fn whole(&self, text: &str) -> String {
        let secrets = self.secrets();
        secrets.finder.as_ref().map_or_else(
            || text.to_owned(),
            |it| it.replace_all(text, &secrets.labels),
        )
    }

    pub fn finish(&mut self) -> Vec<u8> {
        let held = std::mem::take(&mut self.held);
        let secrets = self.secrets();
        secrets
            .finder
            .as_ref()
            .map(|it| it.replace_all_bytes(&held, &secrets.labels))
            .unwrap_or(held)
    }

    pub fn feed<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let secrets = self.secrets();
        let Some(finder) = &secrets.finder else {
            return bytes.into();
        };
        self.held.extend_from_slice(bytes);
        let (mut masked, mut done) = (Vec::new(), 0);
        let safe = self.held.len() - secrets.unfinished(&self.held);
        for found in finder
            .find_iter(&self.held)
            .take_while(|it| it.start() < safe)
        {
            masked.extend(
                [
                    &self.held[done..found.start()],
                    secrets.labels[found.pattern()].as_bytes(),
                ]
                .concat(),
            );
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
