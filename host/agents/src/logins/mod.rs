//! Passes an agent the logins that its manifest declares, which no other process gets.
//!
//! These are the logins that lie outside the agent's own state: a cloud's credentials, a key in the
//! keyring, or a command that prints a key.

mod aws;
mod google;
mod helper;
mod keyring;

use std::sync::Arc;

use ralph_model::ports::AttemptObserver;
use ralph_model::{Diagnostic, Event, Failure, FailureKind, Grants, Halt, Login};
use ralph_process::{Access, Sandbox};
use ralph_runtime::Catalog;

use self::helper::Helpers;
use crate::sources::{first_value, granted_path, holds, read_document};

/// The logins of one start of a program. Its credential helpers answer until it is dropped.
pub struct Logins {
    helpers: Helpers,
    /// Why the first login that could not be passed was not.
    obstacle: Option<Diagnostic>,
}

impl Logins {
    /// Adds to `access` what these adapters need in order to log in, with this model. An
    /// unconfined program finds its logins by itself, and needs nothing.
    pub fn open<'a>(
        catalog: &Catalog,
        adapters: impl IntoIterator<Item = &'a str>,
        model: Option<&str>,
        sandbox: &Sandbox,
        access: &mut Access,
    ) -> Self {
        let mut logins = Self {
            helpers: Helpers::new(sandbox),
            obstacle: None,
        };
        if !sandbox.tier().confines() {
            return logins;
        }
        for grants in catalog.grants_of(adapters) {
            for login in &grants.logins {
                if let Err(obstacle) = logins.pass(login, grants, model, sandbox, access) {
                    logins.obstacle.get_or_insert(obstacle);
                }
            }
        }
        logins
    }

    /// Returns why a login could not be passed, with what to do about it.
    pub fn obstacle(&self) -> Option<Diagnostic> {
        self.obstacle.clone().or_else(|| self.helpers.failure())
    }

    /// Wraps an observer, so that it is told the real cause when a provider refuses the login.
    pub(crate) fn explaining(self, observer: Arc<dyn AttemptObserver>) -> Arc<dyn AttemptObserver> {
        Arc::new(ExplainingObserver {
            logins: self,
            observer,
        })
    }

    /// Passes one login, if its conditions hold.
    fn pass(
        &mut self,
        login: &Login,
        grants: &Grants,
        model: Option<&str>,
        sandbox: &Sandbox,
        access: &mut Access,
    ) -> Result<(), Diagnostic> {
        let any_holds = |conditions: &[String]| conditions.iter().any(|it| holds(it, model));
        let first_of = |own: &[String], usual: &[&str]| {
            first_value(own.iter().map(String::as_str).chain(usual.iter().copied()))
        };
        match login {
            Login::Aws {
                when,
                profile,
                region,
            } if any_holds(when) => {
                let profile = first_of(profile, &["$AWS_PROFILE"]);
                let region = first_of(region, &["$AWS_REGION", "$AWS_DEFAULT_REGION"]);
                aws::pass(profile.as_deref(), region, &mut self.helpers, access)?;
            }
            Login::Google { when, file, region } if any_holds(when) => {
                let file = first_of(file, &google::FILE_SOURCES);
                google::pass(file, first_of(region, &google::REGION_SOURCES), access);
            }
            Login::Helper { command } => self.pass_helper(command, grants, access)?,
            Login::Keyring {
                when,
                unless,
                service,
                account,
                field,
                variable,
            } if any_holds(when) && !any_holds(unless) => {
                let key = keyring::read(sandbox, service, account, field.as_deref());
                let key = key.map_err(|error| unreadable_keyring(&error, variable))?;
                access.env.push((variable.clone(), key));
            }
            Login::Unreachable {
                when,
                unless,
                place,
                hint,
            } if any_holds(when) && !any_holds(unless) => {
                let message = format!("its login is {place}, which the sandbox keeps shut");
                return Err(Diagnostic::new(message, hint));
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the agent a copy of its settings, in which the command at `source` is replaced by one
    /// that asks the host to run it.
    fn pass_helper(
        &mut self,
        source: &str,
        grants: &Grants,
        access: &mut Access,
    ) -> std::io::Result<()> {
        let Some((file, key)) = source.split_once('#') else {
            return Ok(());
        };
        // Only a file that no agent can change may name what runs outside the sandbox.
        if grants.settings.iter().any(|protected| protected == file)
            && let Some(line) = first_value([source])
            && let Some(path) = granted_path(file)
        {
            // Another helper may be named in the same file.
            let earlier_copy = access.copies.get(&path);
            let earlier_copy = earlier_copy.and_then(|text| serde_json::from_str(text).ok());
            let settings = earlier_copy.or_else(|| read_document(file));
            let mut settings = settings.unwrap_or_default();
            let replacement = self.helpers.serve(&line, access)?;
            if let Some(command) = settings.pointer_mut(key) {
                *command = replacement.into();
            }
            access.copies.insert(path, format!("{settings:#}"));
        }
        Ok(())
    }
}

fn unreadable_keyring(error: &keyring::KeyringError, variable: &str) -> Diagnostic {
    let cause = Diagnostic::from_error(error).message;
    let program = keyring::PROGRAM;
    Diagnostic::new(
        format!("its key is in your keyring, and could not be read from there: {cause}"),
        format!("Unlock the keyring and install `{program}`, or set `{variable}`."),
    )
}

/// An observer that replaces a refused login by the reason why the login could not be passed.
/// Advice to log in again would not help then.
struct ExplainingObserver {
    logins: Logins,
    observer: Arc<dyn AttemptObserver>,
}

impl AttemptObserver for ExplainingObserver {
    fn event(&self, event: &Event) {
        let is_refused = matches!(event, Event::Failure(it) if it.kind == FailureKind::Auth);
        if is_refused && let Some(obstacle) = self.logins.obstacle() {
            let failure = Failure::new(FailureKind::Misconfigured, obstacle.in_sentences());
            self.observer.event(&Event::Failure(failure));
        } else {
            self.observer.event(event);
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
