//! Compiles plugins when they are first needed, and takes a fresh instance for every use.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use ralph_model::{Diagnostic, Halt, Interface, text};
use wasmtime::component::{Instance, InstancePre, Linker, Resource};
use wasmtime::{Config, Engine, Store};

use crate::bindings::{self, adapter, guard, parser, policy, router, tracker};

use crate::guest::{self, Guest, Subject};
use crate::limits::Ticker;
use crate::{Catalog, Listener, Plugin, cache, wasi};

pub struct Runtime {
    catalog: Catalog,
    cache: PathBuf,
    listener: Listener,
    linker: Linker<Guest>,
    ticker: Ticker,
    compiled: Mutex<BTreeMap<String, InstancePre<Guest>>>,
}

impl Runtime {
    /// `cache` is the directory for compiled code. No agent may be able to write it.
    pub fn new(catalog: Catalog, cache: PathBuf, listener: Listener) -> Result<Self, Diagnostic> {
        let linker = linker().map_err(|error| Diagnostic {
            message: format!("failed to set up the plugin runtime: {error:#}"),
            hint: None,
        })?;
        let ticker = Ticker::start(linker.engine().clone())?;
        Ok(Self {
            catalog,
            cache,
            listener,
            linker,
            ticker,
            compiled: Mutex::default(),
        })
    }

    /// The same engine and cache, with other plugins.
    #[must_use]
    pub fn with(&self, catalog: Catalog) -> Self {
        Self {
            catalog,
            cache: self.cache.clone(),
            listener: self.listener,
            linker: self.linker.clone(),
            ticker: self.ticker.clone(),
            compiled: Mutex::default(),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Compiles and links a plugin, which shows whether it can run here.
    pub fn prepare(&self, plugin: &Plugin) -> Result<(), Halt> {
        let linked = self.link(plugin)?;
        let fits = |interface: &Interface| match interface {
            Interface::Adapter => adapter::AdapterPluginPre::new(linked.clone()).map(drop),
            Interface::Parser => parser::ParserPluginPre::new(linked.clone()).map(drop),
            Interface::Policy => policy::PolicyPluginPre::new(linked.clone()).map(drop),
            Interface::Router => router::RouterPluginPre::new(linked.clone()).map(drop),
            Interface::Guard => guard::GuardPluginPre::new(linked.clone()).map(drop),
            Interface::Tracker => tracker::TrackerPluginPre::new(linked.clone()).map(drop),
        };
        plugin
            .interfaces
            .iter()
            .try_for_each(fits)
            .map_err(|error| {
                Halt::plugin(
                    &plugin.manifest.name,
                    format!("cannot be loaded: {error:#}"),
                )
            })
    }

    fn link(&self, plugin: &Plugin) -> Result<InstancePre<Guest>, Halt> {
        let name = &plugin.manifest.name;
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(linked) = compiled.get(plugin.digest()) {
            return Ok(linked.clone());
        }
        let linked = cache::load_or_compile(self.linker.engine(), &self.cache, plugin)
            .and_then(|component| self.linker.instantiate_pre(&component))
            .map_err(|error| Halt::plugin(name, format!("cannot be loaded: {error:#}")))?;
        Ok(compiled
            .entry(plugin.digest().to_owned())
            .or_insert(linked)
            .clone())
    }

    /// A fresh instance, seen through the bindings that `bind` makes.
    pub(crate) fn instantiate<B>(
        &self,
        name: &str,
        interface: Interface,
        subject: Subject,
        bind: impl FnOnce(&mut Store<Guest>, &Instance) -> wasmtime::Result<B>,
    ) -> Result<(Store<Guest>, B), Halt> {
        self.catalog
            .refusals()
            .get(name)
            .cloned()
            .map_or(Ok(()), Err)?;
        let plugin = self
            .catalog
            .get(name)
            .filter(|plugin| plugin.interfaces.contains(&interface));
        let plugin = plugin.ok_or_else(|| {
            let message = format!(
                "there is no {interface} plugin named `{}`",
                text::headline(name, 60)
            );
            Diagnostic::new(message, "`ralph plugin list` shows those that there are.")
        })?;
        let linked = self.link(plugin)?;
        let mut store = Guest::store(
            self.linker.engine(),
            self.ticker.clone(),
            Arc::clone(plugin),
            subject,
            self.listener,
        );
        let bindings = guest::call(&mut store, |store| {
            let instance = linked.instantiate(&mut *store)?;
            bind(store, &instance)
        })?;
        Ok((store, bindings))
    }
}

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

/// An instance has one subject, so the handle to it needs no number of its own.
pub(crate) fn subject_handle<T: 'static>() -> Resource<T> {
    Resource::new_own(0)
}
