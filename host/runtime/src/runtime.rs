//! Compiles plugins when they are first needed, and makes a fresh instance for every use.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ralph_model::{Diagnostic, Failure, Halt, Interface, text};
use ralph_util::lock;
use wasmtime::component::{Instance, InstancePre, Linker};
use wasmtime::{Config, Engine, Store};

use crate::attempt::AttemptHost;
use crate::bindings::{
    self, adapter, forge, guard, observer, parser, policy, router, tracker, work_source,
};
use crate::catalog::Catalog;
use crate::guest::{self, Guest, Subject, sole_handle};
use crate::limits::Ticker;
use crate::log::LogListener;
use crate::plugin::Plugin;
use crate::{cache, wasi};

/// Runs the plugins of one catalog.
pub struct Runtime {
    catalog: Catalog,
    /// The directory of the compile cache.
    cache: PathBuf,
    listener: LogListener,
    linker: Linker<Guest>,
    ticker: Ticker,
    /// The plugins that this process has compiled and linked, by digest.
    linked: Mutex<BTreeMap<String, InstancePre<Guest>>>,
}

/// Why a [`Runtime`] could not be made.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SetupError {
    /// Wasmtime cannot work on this machine.
    #[error("failed to set up the plugin runtime")]
    Wasmtime(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The thread that limits plugins' CPU time could not be started.
    #[error(transparent)]
    Ticker(#[from] io::Error),
}

ralph_model::into_diagnostic!(SetupError);

impl Runtime {
    /// Sets up Wasmtime. `cache` is the directory for compiled code, which no agent may be able to
    /// write. `listener` gets what plugins print.
    pub fn new(
        catalog: Catalog,
        cache: PathBuf,
        listener: LogListener,
    ) -> Result<Self, SetupError> {
        let linker = linker().map_err(|error| SetupError::Wasmtime(error.into()))?;
        Ok(Self {
            catalog,
            cache,
            listener,
            ticker: Ticker::start(linker.engine().clone())?,
            linker,
            linked: Mutex::default(),
        })
    }

    /// Returns a runtime for other plugins, which shares this one's engine and cache.
    #[must_use]
    pub fn with(&self, catalog: Catalog) -> Self {
        Self {
            catalog,
            cache: self.cache.clone(),
            listener: self.listener,
            linker: self.linker.clone(),
            ticker: self.ticker.clone(),
            linked: Mutex::default(),
        }
    }

    /// Returns the plugins that this runtime can run.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Returns the plugin of this name, if it exports `interface` and has not been refused.
    pub fn find(&self, name: &str, interface: Interface) -> Result<&Arc<Plugin>, Halt> {
        if let Some(refusal) = self.catalog.refusals().get(name) {
            return Err(refusal.clone().into());
        }
        match self.catalog.get(name) {
            Some(plugin) if plugin.interfaces.contains(&interface) => Ok(plugin),
            _ => {
                let name = text::headline(name, 60);
                let message = format!("there is no {interface} plugin named `{name}`");
                let hint = "`ralph plugin list` shows those that there are.";
                Err(Diagnostic::new(message, hint).into())
            }
        }
    }

    /// Compiles and links a plugin and checks its exports' types, to show whether it can run here.
    pub fn prepare(&self, plugin: &Plugin) -> Result<(), Halt> {
        for interface in &plugin.interfaces {
            let linked = self.link(plugin)?;
            let checked = match interface {
                Interface::Adapter => adapter::AdapterPluginPre::new(linked).map(drop),
                Interface::Parser => parser::ParserPluginPre::new(linked).map(drop),
                Interface::Policy => policy::PolicyPluginPre::new(linked).map(drop),
                Interface::Router => router::RouterPluginPre::new(linked).map(drop),
                Interface::Guard => guard::GuardPluginPre::new(linked).map(drop),
                Interface::Tracker => tracker::TrackerPluginPre::new(linked).map(drop),
                Interface::WorkSource => work_source::WorkSourcePluginPre::new(linked).map(drop),
                Interface::Observer => observer::ObserverPluginPre::new(linked).map(drop),
                Interface::Forge => forge::ForgePluginPre::new(linked).map(drop),
            };
            checked.map_err(|error| unloadable(plugin, &error))?;
        }
        Ok(())
    }

    /// Prunes the compile cache, and removes from it the plugins with the digests `unused`.
    pub fn prune_cache(&self, unused: &[&str]) {
        cache::prune(&self.cache, unused);
    }

    /// Runs an adapter for one attempt. Returns the failure that it reports, if it reports one.
    pub fn run_adapter(
        &self,
        name: &str,
        attempt: &mut dyn AttemptHost,
    ) -> Result<Option<Failure>, Halt> {
        let ended = self.call_once(name, "run", Subject::Adapter(attempt), |store, instance| {
            let plugin = adapter::AdapterPlugin::new(&mut *store, instance)?;
            plugin.ralph_plugin_adapter().call_run(store, sole_handle())
        })?;
        Ok(ended.err().map(Into::into))
    }

    /// Makes one call into a fresh instance, which can call `subject` for as long as that lasts.
    #[expect(unsafe_code, reason = "a store's data has to be `'static`")]
    pub(crate) fn call_once<T: 'static>(
        &self,
        name: &str,
        function: &str,
        subject: Subject<'_>,
        call: impl FnOnce(&mut Store<Guest>, &Instance) -> wasmtime::Result<T>,
    ) -> Result<T, Halt> {
        // SAFETY: only the store holds the reference, and the store is dropped before this function
        // returns or unwinds. No caller takes the subject out of it.
        let subject = unsafe { std::mem::transmute::<Subject<'_>, Subject<'static>>(subject) };
        let (mut store, instance) = self.instantiate(name, subject)?;
        guest::call(&mut store, function, |store| call(store, &instance))
    }

    /// Makes a fresh instance of a plugin, in a store of its own.
    pub(crate) fn instantiate(
        &self,
        name: &str,
        subject: Subject<'static>,
    ) -> Result<(Store<Guest>, Instance), Halt> {
        let plugin = Arc::clone(self.find(name, subject.interface())?);
        let linked = self.link(&plugin)?;
        let engine = self.linker.engine();
        let mut store = Guest::store(engine, self.ticker.clone(), plugin, subject, self.listener);
        let instance = guest::call(&mut store, "instantiate", |store| linked.instantiate(store))?;
        Ok((store, instance))
    }

    /// Compiles a plugin and resolves its imports, once in each process.
    fn link(&self, plugin: &Plugin) -> Result<InstancePre<Guest>, Halt> {
        let mut known = lock(&self.linked);
        if let Some(linked) = known.get(plugin.digest()) {
            return Ok(linked.clone());
        }
        let linked = cache::load_or_compile(self.linker.engine(), &self.cache, plugin)
            .and_then(|component| self.linker.instantiate_pre(&component))
            .map_err(|error| unloadable(plugin, &error))?;
        known.insert(plugin.digest().to_owned(), linked.clone());
        Ok(linked)
    }
}

fn unloadable(plugin: &Plugin, error: &wasmtime::Error) -> Halt {
    let message = format!("cannot be loaded: {error:#}");
    Halt::plugin(&plugin.manifest.name, message)
}

/// Makes the engine, and a linker with everything that a plugin can import.
fn linker() -> wasmtime::Result<Linker<Guest>> {
    let mut config = Config::new();
    // Epochs cost less than fuel, and nothing here depends on where exactly a plugin is stopped.
    config.epoch_interruption(true);
    config.wasm_backtrace_max_frames(None);
    let mut linker = Linker::new(&Engine::new(&config)?);
    wasi::add_to_linker(&mut linker)?;
    bindings::add_to_linker(&mut linker)?;
    Ok(linker)
}
