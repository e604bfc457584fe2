//! The logins of an agent that lie outside its own state, as its manifest declares them.
//!
//! A *source* names a value: `$VARIABLE`, `FILE#/key` in JSON or TOML, `FILE` for that file's being
//! there, or `model`. A *condition* is a source, which holds if its value is set and not false, or
//! `SOURCE=PATTERN`.

use serde::{Deserialize, Serialize};

/// One way to log in, and how the host gets it into the sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Login {
    /// Amazon Bedrock: AWS's variables, and the one profile that is in use.
    Aws {
        /// Conditions, any of which shows that this login is in use.
        when: Vec<String>,
        /// Sources of the profile's name that come before `AWS_PROFILE`.
        #[serde(default)]
        profile: Vec<String>,
        /// Sources of the region that come before `AWS_REGION`.
        #[serde(default)]
        region: Vec<String>,
    },
    /// Vertex AI: Google's application default credentials.
    Google {
        /// Conditions, any of which shows that this login is in use.
        when: Vec<String>,
        /// Sources of the credentials' path that come before `GOOGLE_APPLICATION_CREDENTIALS`.
        #[serde(default)]
        file: Vec<String>,
        /// Sources of the region.
        #[serde(default)]
        region: Vec<String>,
    },
    /// A command of the user's that prints a key. The host runs it outside the sandbox.
    Helper {
        /// The source of the command: `FILE#/key`, in a JSON file among the adapter's `settings`.
        command: String,
    },
    /// A key in the system's keyring, which the host passes in a variable.
    Keyring {
        /// Conditions, any of which shows that this login is in use.
        when: Vec<String>,
        /// Conditions that show another login, so that this one is not needed.
        #[serde(default)]
        unless: Vec<String>,
        /// The service of the keyring's item.
        service: String,
        /// The account of the keyring's item.
        account: String,
        /// Where the key is, if the item is JSON, such as `/token`.
        field: Option<String>,
        /// The variable in which the agent gets the key.
        variable: String,
    },
    /// A login that cannot be passed safely.
    Unreachable {
        /// Conditions, any of which shows that this login is in use.
        when: Vec<String>,
        /// Conditions that show another login, so that this one is not needed.
        #[serde(default)]
        unless: Vec<String>,
        /// Where the login is kept, completing "its login is ...".
        place: String,
        /// What the user can do instead.
        #[serde(rename = "remedy")]
        hint: String,
    },
}

impl Login {
    /// Describes the access that this login grants an adapter, if it grants any.
    pub fn privilege(&self) -> Option<String> {
        match self {
            Self::Aws { .. } => Some("aws".to_owned()),
            Self::Google { file, .. } if file.is_empty() => Some("google".to_owned()),
            Self::Google { file, .. } => Some(format!(
                "google, or the file named by {}",
                file.join(" or ")
            )),
            Self::Helper { command } => Some(format!("helper {command}")),
            Self::Keyring {
                service, account, ..
            } => Some(format!("keyring {service}/{account}")),
            Self::Unreachable { .. } => None,
        }
    }
}
