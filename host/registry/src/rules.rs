//! An organisation's rules, and what a user or a project adds to them.
//!
//! Each file is enforced by itself, and none is merged with another. So a further file can only
//! tighten the rules. `docs/registries.md` describes the keys.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use ralph_config::{Dollars, RULES_FILE, SCRIPT_ADAPTER, TimeLimit};
use ralph_model::{
    Agent, Grants, Host, Interface, Manifest, Measure, PluginUse, SandboxMode, Workflow,
};
use ralph_process::Tier;
use ralph_runtime::Plugin;
use serde::Deserialize;
use tracing::debug;

use crate::digest::Digest;
use crate::error::{Objection, Result, RulesError};
use crate::files;
use crate::privileges::{Ceiling, Privilege, privileges};
use crate::vetted::{Address, Registry};

/// The rules that a machine's administrator has set.
const MACHINE_FILE: &str = "/etc/ralph/rules.toml";

/// One file of rules.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layer {
    #[serde(skip)]
    path: PathBuf,
    #[serde(rename = "format")]
    _format: Option<u32>,
    /// Registries that are in force whether or not the user has added them.
    registries: BTreeMap<String, Address>,
    /// Whether a plugin that is not bundled needs the approval of one of `registries` or, if that
    /// is empty, of any registry.
    only_registries: bool,
    /// The bundled plugins that may load, as names or `KIND:*`. If unset, all may.
    bundled: Option<Vec<String>>,
    /// The age of a registry's index beyond which only bundled plugins load.
    max_index_age: Option<TimeLimit>,
    /// The most that any plugin may ask for. A kind that it does not list is not capped.
    grants: Ceiling,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_time: Option<TimeLimit>,
    /// The guards that every run must use, with their settings.
    guards: BTreeMap<String, toml::Table>,
    min_sandbox: Option<MinSandbox>,
    /// By setting, the values that a project may set without the user's trusting it.
    trust: BTreeMap<String, Vec<String>>,
}

/// The weakest sandbox that a file of rules accepts.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MinSandbox {
    Landlock,
    Bubblewrap,
    Strict,
}

/// A guard that one file of rules requires.
pub(crate) struct RequiredGuard {
    pub name: String,
    pub file: PathBuf,
    /// That file's registries, from one of which it must come unless it is bundled.
    pub registries: Vec<String>,
}

impl RequiredGuard {
    /// Returns the error that says that the guard is not installed.
    pub(crate) fn missing(&self) -> RulesError {
        let hint = if self.registries.is_empty() {
            "A required guard must be bundled, or come from a registry that the same file names. \
             Ask whoever keeps that file."
        } else {
            "Run `ralph plugin sync`, with `--mirror` if this machine has no network."
        };
        RulesError::GuardMissing(self.file.clone(), self.name.clone(), hint)
    }
}

/// Every file of rules that holds for a project, the machine's first.
#[derive(Debug, Default)]
pub struct Rules(Vec<Layer>);

impl Rules {
    /// Reads the rules of the machine, of `RALPH_RULES`, of the user and of the project. `named` is
    /// that variable's file, and the only one that must exist.
    pub fn read(
        named: Option<PathBuf>,
        user_config: Option<&Path>,
        project: &Path,
    ) -> Result<Self> {
        const HINT: &str = "Have it corrected. Until then no plugin loads.";
        if let Some(path) = named.as_ref().filter(|it| !it.is_file()) {
            return Err(RulesError::Missing(path.clone()).into());
        }
        let project_file = project.join(RULES_FILE);
        let mut paths = vec![PathBuf::from(MACHINE_FILE)];
        paths.extend(named);
        paths.extend(user_config.map(|it| it.join("ralph-rules.toml")));
        paths.push(project_file.clone());
        let mut rules = Self::default();
        for path in paths {
            let Some(layer) = files::read_toml::<Layer>(&path, HINT)? else {
                continue;
            };
            debug!(?path, "read a file of rules");
            let loosens = !layer.registries.is_empty() || !layer.trust.is_empty();
            if path == project_file && loosens {
                return Err(RulesError::ProjectLoosens(path).into());
            }
            let earlier = rules.registries();
            for (name, address) in &layer.registries {
                if !Manifest::is_name(name) || earlier.get(name).is_some_and(|it| it != address) {
                    return Err(RulesError::BadRegistry(path, name.clone()).into());
                }
            }
            if let Err(error) = layer.grants.check_kinds() {
                return Err(RulesError::BadGrants(path, error).into());
            }
            rules.0.push(Layer { path, ..layer });
        }
        Ok(rules)
    }

    /// Lists the files that the rules were read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|it| it.path.as_path())
    }

    /// Returns the registries that any file names.
    pub(crate) fn registries(&self) -> BTreeMap<String, Address> {
        self.0.iter().flat_map(|it| it.registries.clone()).collect()
    }

    /// Lists the guards that each file requires.
    pub(crate) fn required_guards(&self) -> Vec<RequiredGuard> {
        let mut guards = Vec::new();
        for layer in &self.0 {
            guards.extend(layer.guards.keys().map(|name| RequiredGuard {
                name: name.clone(),
                file: layer.path.clone(),
                registries: layer.registries.keys().cloned().collect(),
            }));
        }
        guards
    }

    /// Returns the file that forbids using a registry, if any does.
    pub(crate) fn forbidding(&self, registry: &str) -> Option<&Path> {
        let forbids = |layer: &&Layer| layer.only_registries && !layer.relies_on(registry);
        self.0.iter().find(forbids).map(|it| it.path.as_path())
    }

    /// Returns, by setting, the values that a project may set without the user's trusting it.
    pub fn trusted(&self) -> BTreeMap<String, Vec<String>> {
        let mut trusted = BTreeMap::<_, Vec<_>>::new();
        for (key, values) in self.0.iter().flat_map(|it| it.trust.clone()) {
            trusted.entry(key).or_default().extend(values);
        }
        trusted
    }

    /// Checks that every file allows a plugin. `fetched` is this machine's copies of registries.
    pub(crate) fn vet(
        &self,
        plugin: &Plugin,
        fetched: &BTreeMap<String, Registry>,
    ) -> Result<(), RulesError> {
        for layer in &self.0 {
            layer.vet(plugin, fetched).map_err(|why| {
                RulesError::ForbidsPlugin(layer.path.clone(), plugin.manifest.name.clone(), why)
            })?;
        }
        Ok(())
    }

    /// Checks that every file allows an agent as it is configured. `manifest` is its adapter's.
    pub fn vet_agent(&self, agent: &Agent, manifest: &Manifest) -> Result<(), RulesError> {
        for layer in &self.0 {
            let forbids =
                |why| RulesError::ForbidsAgent(layer.path.clone(), agent.name.clone(), why);
            layer.vet_agent(agent, manifest).map_err(forbids)?;
        }
        Ok(())
    }

    /// Checks that every file allows the host and the key that a work source's or an observer's
    /// settings add to its `grants`.
    pub fn vet_service(&self, plugin: &PluginUse, grants: &Grants) -> Result<(), RulesError> {
        let host = match plugin.base_url() {
            Some(url) => url.parse().ok().map(|host: Host| host.name),
            None => plugin
                .key_variable()
                .and(grants.keys.keys().next().cloned()),
        };
        let Some(host) = host else { return Ok(()) };
        let granted = grants.keys.get(&host).map(String::as_str);
        let variable = plugin.key_variable().or(granted).unwrap_or_default();
        let asked = [("keys", format!("{host}={variable}")), ("hosts", host)];
        let asked = asked.map(|(kind, value)| Privilege { kind, value });
        for layer in &self.0 {
            if let Some(excess) = asked.iter().find(|it| layer.grants.caps(it)) {
                let why = Objection::AboveCeiling(excess.clone());
                let file = layer.path.clone();
                return Err(RulesError::ForbidsPlugin(file, plugin.name.clone(), why));
            }
        }
        Ok(())
    }

    /// Lowers a workflow's budgets to the caps, and sets the guards that are required.
    pub fn apply(&self, workflow: &mut Workflow) {
        fn lower<T: PartialOrd + Copy>(value: &mut Option<T>, cap: Option<T>) {
            if cap.is_some() && (value.is_none() || *value > cap) {
                *value = cap;
            }
        }
        workflow.required_guards.clear();
        for layer in &self.0 {
            lower(&mut workflow.budget.cost_usd, layer.max_cost.map(|it| it.0));
            lower(&mut workflow.budget.tokens, layer.max_tokens.map(u64::from));
            lower(&mut workflow.budget.time_ms, layer.max_time.map(|it| it.ms));
            for (name, settings) in &layer.guards {
                workflow.required_guards.push(PluginUse {
                    name: name.clone(),
                    settings: serde_json::json!(settings),
                });
            }
        }
    }

    /// Returns the sandbox mode to use when the user has asked for `wanted`.
    pub fn sandbox_mode(&self, wanted: SandboxMode) -> SandboxMode {
        let is_strict = |layer: &Layer| layer.min_sandbox == Some(MinSandbox::Strict);
        match wanted {
            SandboxMode::Auto if self.0.iter().any(is_strict) => SandboxMode::Strict,
            _ => wanted,
        }
    }

    /// Checks that a sandbox's tier is as strong as every file requires.
    pub fn check_tier(&self, tier: &Tier) -> Result<(), RulesError> {
        for layer in &self.0 {
            let is_bubblewrap = matches!(tier, Tier::Bubblewrap(_));
            let required = match layer.min_sandbox {
                Some(MinSandbox::Landlock) if !tier.confines() => "landlock",
                Some(MinSandbox::Bubblewrap) if !is_bubblewrap => "bubblewrap",
                Some(MinSandbox::Strict) if !is_bubblewrap => "strict",
                _ => continue,
            };
            let file = layer.path.clone();
            return Err(RulesError::WeakSandbox(
                file,
                required,
                tier.to_string(),
                tier.hint(),
            ));
        }
        Ok(())
    }
}

impl Layer {
    /// Whether a registry's approvals count for this file. If it names no registry, all count.
    fn relies_on(&self, registry: &str) -> bool {
        self.registries.is_empty() || self.registries.contains_key(registry)
    }

    /// Whether `bundled` allows the plugin `name`, which has these interfaces.
    fn allows_bundled(&self, name: &str, interfaces: &[Interface]) -> bool {
        let Some(allowed) = &self.bundled else {
            return true;
        };
        let is_kind_allowed = |kind| allowed.contains(&format!("{kind}:*"));
        allowed.iter().any(|it| it == name) || interfaces.iter().any(is_kind_allowed)
    }

    fn vet(&self, plugin: &Plugin, fetched: &BTreeMap<String, Registry>) -> Result<(), Objection> {
        let name = &plugin.manifest.name;
        let mut asked = privileges(&plugin.manifest);
        // A plugin reaches the hosts to which it sends the user's keys.
        asked.extend(plugin.manifest.grants.keys.keys().map(|host| Privilege {
            kind: "hosts",
            value: host.clone(),
        }));
        if let Some(excess) = asked.into_iter().find(|it| self.grants.caps(it)) {
            return Err(Objection::AboveCeiling(excess));
        }
        if plugin.is_bundled() {
            let is_allowed = self.allows_bundled(name, &plugin.interfaces);
            return is_allowed.then_some(()).ok_or(Objection::NotListed);
        }
        let relied_on = || fetched.values().filter(|it| self.relies_on(&it.name));
        let is_approved = relied_on().any(|it| it.approval(plugin).is_some());
        // The index that is missing may hold the approval, or a revocation.
        let lacks_approval =
            !is_approved && (self.only_registries || self.guards.contains_key(name));
        if (lacks_approval || self.max_index_age.is_some())
            && let Some(name) = self.registries.keys().find(|it| !fetched.contains_key(*it))
        {
            return Err(Objection::IndexMissing(name.clone()));
        }
        if self.only_registries && !is_approved {
            return Err(Objection::Unapproved(Digest::of(plugin)));
        }
        if self.guards.contains_key(name) && (!is_approved || self.registries.is_empty()) {
            return Err(Objection::ReplacesGuard);
        }
        // Every registry must be fresh, since any of them may have revoked the plugin.
        if let Some(limit) = self.max_index_age
            && let Some(stale) = relied_on().find(|it| it.age_ms() > limit.ms)
        {
            return Err(Objection::IndexStale(stale.name.clone(), limit.ms));
        }
        Ok(())
    }

    /// Checks what the user's or the project's settings have made of an adapter.
    fn vet_agent(&self, agent: &Agent, manifest: &Manifest) -> Result<(), Objection> {
        if let Some(program) = agent.command.first()
            && !manifest.grants.programs.contains(program)
        {
            let privilege = Privilege {
                kind: "programs",
                value: program.clone(),
            };
            let allows_scripts = self.allows_bundled(SCRIPT_ADAPTER, &[Interface::Adapter]);
            if !allows_scripts || self.grants.caps(&privilege) {
                return Err(Objection::Program(privilege.value));
            }
        }
        // A cost estimated from prices does not count, since the user or the project sets those.
        let reports = |measure| manifest.reports.contains(&measure);
        let is_bounded = reports(Measure::Cost)
            || self.max_time.is_some()
            || (self.max_tokens.is_some() && reports(Measure::Tokens));
        if self.max_cost.is_some() && !is_bounded {
            return Err(Objection::Unbounded);
        }
        Ok(())
    }
}
