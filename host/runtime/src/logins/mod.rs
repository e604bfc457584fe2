//! Gets an agent the logins that its manifest declares, and no other process.

mod aws;
mod helper;
mod keyring;

use std::path::PathBuf;
use std::sync::Arc;

use ralph_model::ports::AttemptObserver;
use ralph_model::{Diagnostic, Event, Failure, FailureKind, Grants, Halt, Host, Login};
use ralph_process::{Access, Protected, Sandbox, expand, real_path};

use self::helper::Helpers;
use crate::Catalog;
use crate::sources::{self, first, granted_path, holds};

/// The logins of one launch. Its helpers answer until it is dropped.
pub struct Logins {
    helpers: Helpers,
    obstacles: Vec<Diagnostic>,
}

impl Logins {
    /// Adds to `access` what these adapters need in order to log in, with this model.
    pub fn open<'a>(
        catalog: &Catalog,
        adapters: impl IntoIterator<Item = &'a str>,
        model: Option<&str>,
        sandbox: &Sandbox,
        access: &mut Access,
    ) -> Self {
        let mut logins = Self {
            helpers: Helpers::new(sandbox),
            obstacles: Vec::new(),
        };
        for grants in catalog
            .grants_of(adapters)
            .filter(|_| sandbox.tier().confines())
        {
            for login in &grants.logins {
                let passed = logins.pass(login, grants, model, sandbox, access);
                logins.obstacles.extend(passed.err());
            }
        }
        logins
    }

    /// Why a login could not be passed, with what to do about it.
    pub fn obstacle(&self) -> Option<Diagnostic> {
        self.obstacles
            .first()
            .cloned()
            .or_else(|| self.helpers.failure())
    }

    /// An overseer for the launch, to which a refused login comes with its real cause.
    pub(crate) fn explaining(self, observer: Arc<dyn AttemptObserver>) -> Arc<dyn AttemptObserver> {
        Arc::new(Explaining {
            logins: self,
            observer,
        })
    }

    fn pass(
        &mut self,
        login: &Login,
        grants: &Grants,
        model: Option<&str>,
        sandbox: &Sandbox,
        access: &mut Access,
    ) -> Result<(), Diagnostic> {
        let any = |conditions: &[String]| conditions.iter().any(|it| holds(it, model));
        let first_of = |own: &[String], usual: &[&str]| {
            first(own.iter().map(String::as_str).chain(usual.iter().copied()))
        };
        match login {
            Login::Aws {
                when,
                profile,
                region,
            } if any(when) => {
                let profile = first_of(profile, &["$AWS_PROFILE"]);
                let region = first_of(region, &["$AWS_REGION", "$AWS_DEFAULT_REGION"]);
                aws::pass(profile.as_deref(), region, &mut self.helpers, access)
            }
            Login::Google { when, file, region } if any(when) => {
                let file = first_of(file, &GOOGLE_FILES);
                pass_google(
                    file.map(PathBuf::from),
                    first_of(region, &GOOGLE_REGIONS),
                    access,
                );
                Ok(())
            }
            Login::Helper { command } => self.pass_helper(command, grants, access),
            Login::Keyring {
                when,
                unless,
                service,
                account,
                field,
                variable,
            } if any(when) && !any(unless) => {
                let key = keyring::read(sandbox, service, account, field.as_deref()).map_err(|fault| {
                    Diagnostic::new(
                        format!("its key is in your keyring, and could not be read from there: {fault}"),
                        format!("Unlock the keyring and install `{}`, or set `{variable}`.", keyring::PROGRAM),
                    )
                })?;
                access.env.push((variable.clone(), key));
                Ok(())
            }
            Login::Unreachable {
                when,
                unless,
                place,
                hint,
            } if any(when) && !any(unless) => Err(Diagnostic::new(
                format!("its login is {place}, which the sandbox keeps shut"),
                hint,
            )),
            _ => Ok(()),
        }
    }

    /// Gives the agent its settings with a command that asks the host to run the user's.
    fn pass_helper(
        &mut self,
        source: &str,
        grants: &Grants,
        access: &mut Access,
    ) -> Result<(), Diagnostic> {
        // Only a file that no agent can change may name what runs outside the sandbox.
        let named = source
            .split_once('#')
            .filter(|(file, _)| grants.settings.iter().any(|it| it == file));
        let Some(((file, key), line)) = named.zip(first([source])) else {
            return Ok(());
        };
        let Some(path) = granted_path(file) else {
            return Ok(());
        };
        let earlier = access
            .copies
            .get(&path)
            .and_then(|it| serde_json::from_str(it).ok());
        let mut settings = earlier
            .or_else(|| sources::read_document(file))
            .unwrap_or_default();
        let relay = self.helpers.serve(&line, access)?;
        settings
            .pointer_mut(key)
            .into_iter()
            .for_each(|it| *it = relay.clone().into());
        access.copies.insert(path, format!("{settings:#}"));
        Ok(())
    }
}

struct Explaining {
    logins: Logins,
    observer: Arc<dyn AttemptObserver>,
}

impl AttemptObserver for Explaining {
    fn event(&self, event: &Event) {
        let is_refused = matches!(event, Event::Failure(it) if it.kind == FailureKind::Auth);
        // To be told to log in would not help.
        match is_refused.then(|| self.logins.obstacle()).flatten() {
            Some(it) => self.observer.event(&Event::Failure(Failure::new(
                FailureKind::Misconfigured,
                it.in_sentences(),
            ))),
            None => self.observer.event(event),
        }
    }

    fn model_usage(&self, model: &str, usage: ralph_model::Usage) {
        self.observer.model_usage(model, usage);
    }

    fn overage(&self) {
        self.observer.overage();
    }

    fn may_go_on(&self) -> Result<(), Halt> {
        self.observer.may_go_on()
    }

    fn last_file_change(&self) -> Option<jiff::Timestamp> {
        self.observer.last_file_change()
    }
}

const GOOGLE_FILES: [&str; 3] = [
    "$GOOGLE_APPLICATION_CREDENTIALS",
    "$CLOUDSDK_CONFIG/application_default_credentials.json",
    "~/.config/gcloud/application_default_credentials.json",
];
const GOOGLE_REGIONS: [&str; 3] = [
    "$CLOUD_ML_REGION",
    "$GOOGLE_CLOUD_LOCATION",
    "$VERTEX_LOCATION",
];

fn pass_google(file: Option<PathBuf>, region: Option<String>, access: &mut Access) {
    // Settings may name any file, so only one that holds Google's credentials is shown.
    let is_credentials = |path: &PathBuf| {
        let json = std::fs::read(path)
            .ok()
            .and_then(|it| serde_json::from_slice::<serde_json::Value>(&it).ok());
        json.is_some_and(|it| it["type"].is_string())
    };
    access
        .readable
        .extend(file.and_then(|it| expand(&it)).filter(is_credentials));
    access
        .variables
        .push("GOOGLE_APPLICATION_CREDENTIALS".to_owned());
    let regional = region.map(|it| format!("{it}-aiplatform"));
    let services = ["aiplatform", "oauth2", "sts", "iamcredentials", "www"].map(String::from);
    let hosts = services
        .into_iter()
        .chain(regional)
        .map(|it| format!("{it}.googleapis.com"));
    access.hosts.extend(hosts.flat_map(|it| it.parse::<Host>()));
}

/// The files that a command line names, which must stay as the user has written them.
fn scripts_in(line: &str) -> Vec<Protected> {
    let words = line.split(|it: char| it.is_whitespace() || "\"';|&()".contains(it));
    // A helper runs in the home directory.
    let home = std::env::home_dir().unwrap_or_default();
    let paths = words
        .filter_map(|it| expand(it.as_ref()))
        .map(|it| home.join(it));
    let paths = paths.filter(|it| it.is_file());
    paths.map(|it| Protected::new(real_path(&it))).collect()
}
