//! The engine's calls into policies, routers, guards and trackers.

use ralph_model::ports::{PhaseHost, Plugins, RunHost};
use ralph_model::{
    AttemptFailure, Backlog, Choice, Diagnostic, Edge, Finding, Halt, Interface, Outcome,
    PluginInfo, Recovery, StoryUpdate, text,
};
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::Instance;

use crate::bindings::guard::GuardPlugin;
use crate::bindings::policy::PolicyPlugin;
use crate::bindings::router::RouterPlugin;
use crate::bindings::tracker::TrackerPlugin;
use crate::bindings::tracker::exports::ralph::plugin::tracker::Guest as Tracker;
use crate::guest::{self, Guest, Subject};
use crate::runtime::subject_handle;
use crate::{Runtime, convert};

/// A part of the engine that a plugin may call back into, for the length of one call.
enum Loan<'a> {
    Run(&'a mut dyn RunHost),
    Phase(&'a mut dyn PhaseHost),
}

impl Runtime {
    /// Makes one call into a fresh instance that can reach `loan`.
    #[expect(
        unsafe_code,
        reason = "Wasmtime requires a store's data to be `'static`"
    )]
    fn lending<T: 'static>(
        &self,
        name: &str,
        interface: Interface,
        loan: Loan<'_>,
        call: impl FnOnce(&mut Store<Guest>, &Instance) -> wasmtime::Result<T>,
    ) -> Result<T, Halt> {
        // SAFETY: only the store holds the reference, and the store is dropped before this function
        // returns or unwinds. No caller takes the subject out of it.
        let subject = match unsafe { std::mem::transmute::<Loan<'_>, Loan<'static>>(loan) } {
            Loan::Run(run) => Subject::Run(run),
            Loan::Phase(phase) => Subject::Phase(phase),
        };
        let (mut store, instance) =
            self.instantiate(name, interface, subject, |_, instance| Ok(*instance))?;
        guest::call(&mut store, |store| call(store, &instance))
    }

    fn ask_tracker<T>(
        &self,
        name: &str,
        ask: impl FnOnce(&Tracker, &mut Store<Guest>) -> wasmtime::Result<T>,
    ) -> Result<T, Halt> {
        let (mut store, plugin) =
            self.instantiate(name, Interface::Tracker, Subject::Backlog, |store, it| {
                TrackerPlugin::new(store, it)
            })?;
        guest::call(&mut store, |store| {
            ask(plugin.ralph_plugin_tracker(), store)
        })
    }
}

fn misconfigured(plugin: &str, message: &str) -> Halt {
    let message = format!(
        "plugin `{plugin}` cannot work as it is configured: {}",
        text::headline(message, 1000)
    );
    Diagnostic::new(
        message,
        "Mend the configuration. A run reads it anew only with `--reload`.",
    )
    .into()
}

impl Plugins for Runtime {
    fn info(&self, plugin: &str) -> Option<PluginInfo> {
        self.catalog().get(plugin).map(|plugin| plugin.info())
    }

    fn template(&self, plugin: &str, name: &str) -> Option<String> {
        self.catalog()
            .get(plugin)?
            .manifest
            .templates
            .get(name)
            .cloned()
    }

    fn execute(&self, policy: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        let ended = self.lending(
            policy,
            Interface::Policy,
            Loan::Phase(phase),
            |store, instance| {
                let plugin = PolicyPlugin::new(&mut *store, instance)?;
                plugin
                    .ralph_plugin_policy()
                    .call_execute(store, subject_handle())
            },
        )?;
        ended
            .map(Outcome::from)
            .map_err(|message| misconfigured(policy, &message))
    }

    fn route(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        let outcome = outcome.clone().into();
        let edges: Vec<_> = edges.iter().map(Into::into).collect();
        let choice = self.lending(
            router,
            Interface::Router,
            Loan::Run(run),
            |store, instance| {
                let plugin = RouterPlugin::new(&mut *store, instance)?;
                plugin
                    .ralph_plugin_router()
                    .call_route(store, subject_handle(), &outcome, &edges)
            },
        )?;
        Ok(choice.map(Into::into))
    }

    fn recover(
        &self,
        router: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        let failed = failed.clone().into();
        let recovery = self.lending(
            router,
            Interface::Router,
            Loan::Run(run),
            |store, instance| {
                let plugin = RouterPlugin::new(&mut *store, instance)?;
                plugin
                    .ralph_plugin_router()
                    .call_recover(store, subject_handle(), &failed)
            },
        )?;
        Ok(recovery.map(Into::into))
    }

    fn inspect(&self, guard: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        let found = self.lending(
            guard,
            Interface::Guard,
            Loan::Run(run),
            |store, instance| {
                let plugin = GuardPlugin::new(&mut *store, instance)?;
                plugin
                    .ralph_plugin_guard()
                    .call_inspect(store, subject_handle())
            },
        )?;
        let found = found.map_err(|message| misconfigured(guard, &message))?;
        Ok(found
            .into_iter()
            .map(|it| convert::finding(guard, it))
            .collect())
    }

    fn read_backlog(
        &self,
        tracker: &str,
        file_name: &str,
        content: &str,
    ) -> Result<Result<Option<Backlog>, String>, Halt> {
        let read =
            self.ask_tracker(tracker, |it, store| it.call_read(store, file_name, content))?;
        Ok(read
            .map(|it| it.map(Into::into))
            .map_err(|fault| text::headline(&fault, 1000)))
    }

    fn describe_story(&self, tracker: &str, content: &str, id: &str) -> Result<Value, Halt> {
        let details =
            self.ask_tracker(tracker, |it, store| it.call_describe(store, content, id))?;
        let details =
            details.and_then(|json| serde_json::from_str(&json).map_err(|error| error.to_string()));
        details
            .map_err(|fault| Halt::plugin(tracker, format!("failed to describe `{id}`: {fault}")))
    }

    fn update_story(
        &self,
        tracker: &str,
        content: &str,
        id: &str,
        update: StoryUpdate,
    ) -> Result<String, Halt> {
        let updated = self.ask_tracker(tracker, |it, store| {
            it.call_update(store, content, id, &update.into())
        })?;
        updated.map_err(|fault| Halt::plugin(tracker, format!("failed to update `{id}`: {fault}")))
    }
}
