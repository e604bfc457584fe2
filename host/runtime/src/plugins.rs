//! The engine's calls into policies, routers, guards and trackers.

use ralph_model::ports::{BacklogReading, PhaseHost, Plugins, RunHost};
use ralph_model::{
    AttemptFailure, BacklogFileSpec, Choice, Diagnostic, Edge, Finding, Halt, Outcome, PluginInfo,
    Recovery, StoryUpdate, text,
};
use serde_json::Value;
use wasmtime::Store;

use crate::bindings::guard::GuardPlugin;
use crate::bindings::policy::PolicyPlugin;
use crate::bindings::router::RouterPlugin;
use crate::bindings::tracker::TrackerPlugin;
use crate::bindings::tracker::exports::ralph::plugin::tracker::Guest as Tracker;
use crate::convert;
use crate::guest::{Guest, Subject, sole_handle};
use crate::imports::tracker::{Findings, TrackerCall};
use crate::runtime::Runtime;

impl Plugins for Runtime {
    fn info(&self, plugin: &str) -> Option<PluginInfo> {
        self.catalog().get(plugin).map(|plugin| plugin.info())
    }

    fn template(&self, plugin: &str, name: &str) -> Option<String> {
        let manifest = &self.catalog().get(plugin)?.manifest;
        manifest.templates.get(name).cloned()
    }

    fn execute(&self, name: &str, phase: &mut dyn PhaseHost) -> Result<Outcome, Halt> {
        let subject = Subject::Policy(phase);
        let ended = self.call_once(name, "execute", subject, |store, instance| {
            let plugin = PolicyPlugin::new(&mut *store, instance)?;
            let policy = plugin.ralph_plugin_policy();
            policy.call_execute(store, sole_handle())
        })?;
        let outcome = ended.map_err(|message| misconfigured(name, &message))?;
        Ok(outcome.into())
    }

    fn route(
        &self,
        name: &str,
        run: &mut dyn RunHost,
        outcome: &Outcome,
        edges: &[Edge],
    ) -> Result<Option<Choice>, Halt> {
        let outcome = outcome.clone().into();
        let edges = convert::all(edges.to_vec());
        let choice = self.call_once(name, "route", Subject::Router(run), |store, instance| {
            let plugin = RouterPlugin::new(&mut *store, instance)?;
            let router = plugin.ralph_plugin_router();
            router.call_route(store, sole_handle(), &outcome, &edges)
        })?;
        Ok(choice.map(Into::into))
    }

    fn recover(
        &self,
        name: &str,
        run: &mut dyn RunHost,
        failed: &AttemptFailure,
    ) -> Result<Option<Recovery>, Halt> {
        let failed = failed.clone().into();
        let chosen = self.call_once(name, "recover", Subject::Router(run), |store, instance| {
            let plugin = RouterPlugin::new(&mut *store, instance)?;
            let router = plugin.ralph_plugin_router();
            router.call_recover(store, sole_handle(), &failed)
        })?;
        Ok(chosen.map(Into::into))
    }

    fn inspect(&self, name: &str, run: &mut dyn RunHost) -> Result<Vec<Finding>, Halt> {
        let mut findings = Vec::new();
        let found = self.call_once(name, "inspect", Subject::Guard(run), |store, instance| {
            let plugin = GuardPlugin::new(&mut *store, instance)?;
            let guard = plugin.ralph_plugin_guard();
            let found = guard.call_inspect(&mut *store, sole_handle())?;
            findings.append(&mut store.data_mut().findings);
            Ok(found)
        })?;
        for found in found.map_err(|message| misconfigured(name, &message))? {
            let severity = found.severity.into();
            findings.push(convert::finding(name, found.path, &found.message, severity));
        }
        Ok(findings)
    }

    fn read_backlog(
        &self,
        file: &BacklogFileSpec,
        is_chosen: bool,
        content: &str,
    ) -> Result<BacklogReading, Halt> {
        let mut findings = Findings::default();
        let subject = TrackerCall {
            file,
            is_chosen,
            findings: Some(&mut findings),
        };
        let read = call_tracker(self, subject, "read", |tracker, store| {
            tracker.call_read(store, &file.file_name(), content)
        })?;
        Ok(match read {
            Ok(Some(backlog)) => {
                let mut backlog = backlog.into();
                findings.add_to(&mut backlog);
                BacklogReading::Backlog(backlog)
            }
            Ok(None) => BacklogReading::OtherFormat,
            Err(error) => BacklogReading::Invalid(text::headline(&error, 1000)),
        })
    }

    fn describe_story(
        &self,
        file: &BacklogFileSpec,
        content: &str,
        id: &str,
    ) -> Result<Value, Halt> {
        let name = &file.tracker;
        let failed = |error| Halt::plugin(name, format!("failed to describe `{id}`: {error}"));
        let details = call_tracker(
            self,
            TrackerCall::after_read(file),
            "describe",
            |tracker, store| tracker.call_describe(store, content, id),
        )?;
        serde_json::from_str(&details.map_err(failed)?).map_err(|error| failed(error.to_string()))
    }

    fn update_story(
        &self,
        file: &BacklogFileSpec,
        content: &str,
        id: &str,
        update: StoryUpdate,
    ) -> Result<String, Halt> {
        let name = &file.tracker;
        let updated = call_tracker(
            self,
            TrackerCall::after_read(file),
            "update",
            |tracker, store| tracker.call_update(store, content, id, &update.into()),
        )?;
        updated.map_err(|error| Halt::plugin(name, format!("failed to update `{id}`: {error}")))
    }
}

/// Makes one call into a fresh instance of a tracker.
fn call_tracker<T: 'static>(
    runtime: &Runtime,
    subject: TrackerCall<'_>,
    function: &str,
    call: impl FnOnce(&Tracker, &mut Store<Guest>) -> wasmtime::Result<T>,
) -> Result<T, Halt> {
    let name = &subject.file.tracker;
    runtime.call_once(
        name,
        function,
        Subject::Tracker(subject),
        |store, instance| {
            let plugin = TrackerPlugin::new(&mut *store, instance)?;
            call(plugin.ralph_plugin_tracker(), store)
        },
    )
}

/// Makes the error for a policy or guard that has rejected its settings with `message`.
fn misconfigured(plugin: &str, message: &str) -> Diagnostic {
    let message = text::headline(message, 1000);
    Diagnostic::new(
        format!("plugin `{plugin}` cannot work as it is configured: {message}"),
        "Mend the configuration. A run reads it anew only with `--reload`.",
    )
}
