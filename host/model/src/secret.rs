//! Tells which environment variables hold secrets, by their names and by the shape of their values.

/// A variable whose name contains one of these holds a secret.
const PARTS: [&str; 8] = [
    "ACCESS_KEY",
    "CREDENTIAL",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATE_KEY",
    "SECRET",
    "TOKEN_",
];
/// A variable whose name ends in one of these holds a secret.
const ENDINGS: [&str; 5] = [
    "APIKEY",
    "CONNECTION_STRING",
    "TOKEN",
    "WEBHOOK_URL",
    "_PWD",
];
/// A variable whose name has one of these as its last word holds a secret.
const LAST_WORDS: [&str; 7] = ["AUTH", "COOKIE", "DSN", "JWT", "KEY", "PASS", "PAT"];
/// How the keys of well-known services begin.
const KEY_PREFIXES: [&str; 14] = [
    "AIza",
    "AKIA",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "pypi-",
    "sk-",
    "sk_live_",
    "xoxb-",
    "xoxp-",
];

/// Returns the secret in a variable: the password if it is a URL with one, or else all of it if its
/// name or its shape suggests a secret.
pub fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    url_password(value).or((looks_secret(name) || has_known_key(value)).then_some(value))
}

/// Whether a text has a private key, or a word in the shape of a well-known service's key.
pub fn has_known_key(text: &str) -> bool {
    let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && !"_-/.".contains(letter);
    let is_key = |word: &str| {
        let has_digit = word.contains(|letter: char| letter.is_ascii_digit());
        let has_prefix = KEY_PREFIXES.iter().any(|prefix| word.starts_with(prefix));
        word.len() >= 20 && has_digit && has_prefix && !word.contains('/')
    };
    text.contains("PRIVATE KEY-----") || text.split(is_separator).any(is_key)
}

/// Whether a variable's name suggests that it holds a secret.
fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let last_word = name.rsplit('_').next().unwrap_or_default();
    PARTS.iter().any(|part| name.contains(part))
        || (name.starts_with("OTEL_") && name.ends_with("_HEADERS"))
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || LAST_WORDS.contains(&last_word)
}

/// Returns the password in a URL, if it has one.
fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_its_name_or_by_a_password_in_it() {
        let secrets = "GITHUB_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD \
            npm_config__authToken STRIPE_KEY TF_TOKEN_app_terraform_io OTEL_EXPORTER_OTLP_HEADERS \
            OTEL_EXPORTER_OTLP_TRACES_HEADERS";
        for name in secrets.split(' ') {
            assert_eq!(secret_in(name, "v"), Some("v"), "{name}");
        }
        let others = "PATH PWD OLDPWD SSH_AUTH_SOCK MAX_THINKING_TOKENS TOKENIZERS_PARALLELISM \
            GIT_AUTHOR_NAME KEYTIMEOUT";
        for name in others.split(' ') {
            assert_eq!(secret_in(name, "v"), None, "{name}");
        }
        assert_eq!(
            secret_in("DATABASE_URL", "postgres://me:pw@db/x"),
            Some("pw")
        );
    }

    #[test]
    fn a_key_of_a_known_shape_is_a_secret_under_any_name() {
        let key = format!("ghp_{}", "a1".repeat(18));
        assert_eq!(secret_in("GH", &key), Some(key.as_str()));
        for plain in [
            "/home/ada/sk-learn-experiments-2024/bin",
            "npm_config_user_agent",
            "hf_hub",
        ] {
            assert_eq!(secret_in("PLAIN", plain), None);
        }
    }
}
