//! The world as a work source or an observer has it: HTTP, programs and a folder.
//!
//! `ralph-runtime` checks each call against the plugin's grants, and a [`Service`] carries it out.

mod folder;
mod http;
mod key;
mod program;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

use std::path::Path;

use ralph_model::text::list;
use ralph_model::{Diagnostic, Grants, Host, Interface, PluginUse, SandboxSettings};
use ralph_process::{Interrupt, Tier, secrets};
use ralph_runtime::{ProgramOutput, ServiceError, ServiceHost, ServiceRequest, ServiceResponse};
use ralph_util::env::text_variable;

use self::folder::Folder;
pub(crate) use self::http::Http;
use self::program::Programs;
use crate::app::App;
use crate::checkout::UserCheckout;

/// The host of one work source or observer. It takes no lock, and threads can share it.
pub struct Service {
    plugin: PluginUse,
    http: Http,
    folder: Option<Folder>,
    programs: Option<Programs>,
}

impl Service {
    /// Makes the host of an observer, which can only send requests.
    pub fn for_observer(app: &App, plugin: &PluginUse) -> Result<Self, Diagnostic> {
        let grants = vet(app, plugin, Interface::Observer)?;
        // An observer has yet to tell of an interruption, so none ends its request.
        Ok(Self::new(plugin, grants, None))
    }

    /// Makes the host of a work source, which works on the user's checkout. Its `folder` must be a
    /// directory inside the project, to which the path may be relative.
    pub fn for_source(
        app: &App,
        plugin: &PluginUse,
        sandbox: &SandboxSettings,
        folder: Option<&Path>,
    ) -> Result<Self, Diagnostic> {
        let grants = vet(app, plugin, Interface::WorkSource)?;
        let mut service = Self::new(plugin, grants, Some(app.interrupt.clone()));
        if folder.is_none() && grants.programs.is_empty() {
            return Ok(service);
        }
        let mut settings = sandbox.clone();
        settings.keys.extend(plugin.key_variable().map(Into::into));
        let mut sandbox = app.sandbox(&settings)?;
        // Files can be read on a machine that has no sandbox. Only programs are refused there.
        let mut refusal = None;
        if *sandbox.tier() == Tier::Unavailable {
            refusal = sandbox.check_strength().err().map(Diagnostic::from);
            sandbox = app.sandbox_off()?;
        }
        let checkout = UserCheckout::for_commands(app, sandbox)?;
        service.folder = folder.map(|it| Folder::open(&checkout, it)).transpose()?;
        service.programs = Some(Programs::new(&checkout, refusal));
        Ok(service)
    }

    fn new(plugin: &PluginUse, grants: &Grants, interrupt: Option<Interrupt>) -> Self {
        let variables = grants.key_variables().chain(plugin.key_variable());
        let variables = Vec::from_iter(variables.map(String::from));
        secrets::declare(&variables);
        let with_key = |name: String| text_variable(&name).map(|key| (name, key));
        let keys = variables.into_iter().filter_map(with_key).collect();
        Self {
            plugin: plugin.clone(),
            http: Http::new(keys, interrupt),
            folder: None,
            programs: None,
        }
    }

    fn require_folder(&self) -> Result<&Folder, ServiceError> {
        let missing = || ServiceError::Failed("this work source has no folder".to_owned());
        self.folder.as_ref().ok_or_else(missing)
    }
}

/// Returns a plugin's grants, if it is installed and may be used with these settings.
fn vet<'a>(app: &'a App, plugin: &PluginUse, kind: Interface) -> Result<&'a Grants, Diagnostic> {
    let grants = &app.runtime.find(&plugin.name, kind)?.manifest.grants;
    if plugin.key_variable().is_some() && plugin.base_url().is_none() && grants.keys.len() != 1 {
        return Err(Diagnostic::new(
            format!(
                "the settings of plugin `{}` do not say which host `api_key_env` is for",
                plugin.name
            ),
            "Give that host's address as `base_url`.",
        ));
    }
    app.library.rules.vet_service(plugin, grants)?;
    Ok(grants)
}

/// Checks that an observer can be used, and that it has a key if its service needs one.
pub(crate) fn examine_observer(app: &App, plugin: &PluginUse) -> Result<(), Diagnostic> {
    let name = &plugin.name;
    let grants = vet(app, plugin, Interface::Observer)?;
    let mut variables = Vec::from_iter(grants.key_variables());
    if let Some(variable) = plugin.key_variable() {
        variables = vec![variable];
    } else if let Some(host) = plugin.base_url().and_then(|it| it.parse::<Host>().ok())
        && !variables.is_empty()
        && !grants.keys.contains_key(&host.name)
    {
        return Err(Diagnostic::new(
            format!("`{name}` has no key for its `base_url`"),
            format!("If that needs one, name its variable as `observers.{name}.api_key_env`."),
        ));
    }
    if variables.is_empty() || variables.iter().any(|it| text_variable(it).is_some()) {
        return Ok(());
    }
    let verb = if variables.len() == 1 { "is" } else { "are" };
    Err(Diagnostic::new(
        format!(
            "`{name}` lacks its key: {} {verb} not set",
            list(&variables)
        ),
        "Set the variable wherever `ralph` is started.",
    ))
}

impl ServiceHost for Service {
    fn plugin(&self) -> &PluginUse {
        &self.plugin
    }

    fn send(
        &self,
        request: ServiceRequest,
        key_variable: Option<&str>,
    ) -> Result<ServiceResponse, ServiceError> {
        self.http.send(request, key_variable)
    }

    fn folder(&self) -> Option<String> {
        self.folder.as_ref().map(|folder| folder.name().to_owned())
    }

    fn run_program(
        &self,
        program: &str,
        args: &[String],
    ) -> Result<Option<ProgramOutput>, ServiceError> {
        let Some(programs) = &self.programs else {
            return Ok(None);
        };
        let writable = self.folder.as_ref().map(Folder::top).transpose()?;
        programs.run(program, args, writable)
    }

    fn list_files(&self, directory: &str) -> Result<Vec<String>, ServiceError> {
        Ok(self.require_folder()?.list(directory)?)
    }

    fn read_file(&self, path: &str) -> Result<Option<String>, ServiceError> {
        Ok(self.require_folder()?.read(path)?)
    }

    fn write_file(&self, path: &str, content: &str) -> Result<(), ServiceError> {
        Ok(self.require_folder()?.write(path, content)?)
    }
}
