//! Tells which variables are secrets.

/// A name is a secret's if it has one of these in it, ends in one, or has one as its last word.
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
const ENDINGS: [&str; 5] = ["APIKEY", "CONNECTION_STRING", "TOKEN", "WEBHOOK_URL", "_PWD"];
const LAST_WORDS: [&str; 7] = ["AUTH", "COOKIE", "DSN", "JWT", "KEY", "PASS", "PAT"];

/// The secret in a variable: all of it, going by its name, or the password of a URL.
pub fn secret_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    url_password(value).or(looks_secret(name).then_some(value))
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    PARTS.iter().any(|it| name.contains(it))
        || ENDINGS.iter().any(|it| name.ends_with(it))
        || name.rsplit('_').next().is_some_and(|word| LAST_WORDS.contains(&word))
}

pub fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_told_by_its_name_or_by_a_password_in_it() {
        for name in "GITHUB_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY PGPASSWORD MYSQL_PWD npm_config__authToken STRIPE_KEY TF_TOKEN_app_terraform_io".split(' ') {
assert_eq!(secret_in(name, "v"), Some("v"), "{name}");
}
        for name in "PATH PWD OLDPWD SSH_AUTH_SOCK MAX_THINKING_TOKENS TOKENIZERS_PARALLELISM GIT_AUTHOR_NAME KEYTIMEOUT".split(' ') {
assert_eq!(secret_in(name, "v"), None, "{name}");
}
        assert_eq!(secret_in("DATABASE_URL", "postgres://me:pw@db/x"), Some("pw"));
    }
}
