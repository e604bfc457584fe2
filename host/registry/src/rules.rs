//! An organisation's rules, and what a user or a project adds to them.
//!
//! Each file is held to by itself. So another can only ever tighten, and nothing is merged.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use ralph_config::{Dollars, RULES_FILE, SCRIPT_ADAPTER, TimeLimit};
use ralph_model::text::duration;
use ralph_model::{Agent, Diagnostic, Manifest, Measure, PluginUse, SandboxMode, Workflow};
use ralph_process::Tier;
use ralph_runtime::Plugin;
use serde::Deserialize;

use crate::{Address, Ceiling, Digest, Privilege, Registry, files, privileges};

const OF_MACHINE: &str = "/etc/ralph/rules.toml";

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Layer {
    #[serde(skip)]
    path: PathBuf,
    #[serde(rename = "format")]
    _format: Option<u32>,
    registries: BTreeMap<String, Address>,
    only_registries: bool,
    /// Names, or `KIND:*`. Without it, all.
    bundled: Option<Vec<String>>,
    max_index_age: Option<TimeLimit>,
    /// A kind that it does not list is not capped.
    grants: Ceiling,
    max_cost: Option<Dollars>,
    max_tokens: Option<NonZeroU64>,
    max_time: Option<TimeLimit>,
    guards: BTreeMap<String, toml::Table>,
    min_sandbox: Option<MinSandbox>,
    trust: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MinSandbox {
    Landlock,
    Bubblewrap,
    Strict,
}

/// The machine's first.
#[derive(Debug, Default)]
pub struct Rules(Vec<Layer>);

impl Rules {
    /// `named` is a further file of the organisation's, which must exist.
    pub fn read(
        named: Option<PathBuf>,
        user_config: Option<&Path>,
        project: &Path,
    ) -> Result<Self, Diagnostic> {
        if let Some(path) = named.as_ref().filter(|it| !it.is_file()) {
            return Err(Diagnostic::new(
                format!("`RALPH_RULES` is `{}`, which is no file", path.display()),
                "Correct it.",
            ));
        }
        let (mut layers, of_project) = (Vec::<Layer>::new(), project.join(RULES_FILE));
        for path in [
            Some(OF_MACHINE.into()),
            named,
            user_config.map(|it| it.join("ralph-rules.toml")),
            Some(of_project.clone()),
        ]
        .into_iter()
        .flatten()
        {
            let Some(layer) =
                files::read_toml::<Layer>(&path, "Have it corrected. Until then no plugin loads.")?
            else {
                continue;
            };
            let is_taken = |(name, address): &(&String, &Address)| {
                layers
                    .iter()
                    .any(|it| it.registries.get(*name).is_some_and(|it| it != *address))
            };
            let fault = if path == of_project
                && !(layer.registries.is_empty() && layer.trust.is_empty())
            {
                Some("a project can only tighten the rules, so it cannot have `registries` or `trust`".to_owned())
            } else if let Some((name, _)) = layer
                .registries
                .iter()
                .find(|it| is_taken(it) || !Manifest::is_name(it.0))
            {
                Some(format!(
                    "the registry `{name}` is another file's, or that is no plain name"
                ))
            } else {
                layer.grants.fault()
            };
            if let Some(fault) = fault {
                return Err(Diagnostic::new(
                    format!("`{}` cannot be used: {fault}", path.display()),
                    "Correct it.",
                ));
            }
            layers.push(Layer { path, ..layer });
        }
        Ok(Self(layers))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|it| it.path.as_path())
    }

    pub(crate) fn registries(&self) -> BTreeMap<String, Address> {
        self.0.iter().flat_map(|it| it.registries.clone()).collect()
    }

    /// The file that forbids using this registry, if any does.
    pub(crate) fn forbidding(&self, registry: &str) -> Option<&Path> {
        let forbids = |it: &&Layer| {
            it.only_registries && !it.registries.is_empty() && !it.registries.contains_key(registry)
        };
        self.0.iter().find(forbids).map(|it| it.path.as_path())
    }

    pub fn trusted(&self) -> BTreeMap<String, Vec<String>> {
        let mut trusted = BTreeMap::<_, Vec<_>>::new();
        self.0
            .iter()
            .flat_map(|it| it.trust.clone())
            .for_each(|(key, it)| trusted.entry(key).or_default().extend(it));
        trusted
    }

    /// `registries` are all that this machine has fetched.
    pub(crate) fn vet(
        &self,
        plugin: &Plugin,
        registries: &BTreeMap<String, Registry>,
    ) -> Result<(), Diagnostic> {
        self.0
            .iter()
            .try_for_each(|layer| match layer.objection(plugin, registries) {
                Some((objection, hint)) => Err(Diagnostic::new(
                    format!(
                        "`{}` forbids the plugin `{}`: {objection}",
                        layer.path.display(),
                        plugin.manifest.name
                    ),
                    hint,
                )),
                None => Ok(()),
            })
    }

    pub fn vet_agent(&self, agent: &Agent, manifest: &Manifest) -> Result<(), Diagnostic> {
        let objection = self
            .0
            .iter()
            .find_map(|it| Some((it, it.objection_to_agent(agent, manifest)?)));
        objection.map_or(Ok(()), |(layer, why)| {
            Err(Diagnostic::new(
                format!(
                    "`{}` forbids the agent `{}`: {why}",
                    layer.path.display(),
                    agent.name
                ),
                "Use another, or ask whoever keeps that file.",
            ))
        })
    }

    /// Lowers its budgets, and adds the guards that are required.
    pub fn apply(&self, workflow: &mut Workflow) {
        fn lower<T: PartialOrd + Copy>(value: &mut Option<T>, cap: Option<T>) {
            *value = cap
                .filter(|cap| value.is_none_or(|it| it > *cap))
                .or(*value);
        }
        workflow.required_guards.clear();
        for layer in &self.0 {
            lower(&mut workflow.budget.cost_usd, layer.max_cost.map(|it| it.0));
            lower(&mut workflow.budget.tokens, layer.max_tokens.map(u64::from));
            lower(&mut workflow.budget.time_ms, layer.max_time.map(|it| it.ms));
            let guard = |(name, settings): (&String, _)| PluginUse {
                name: name.clone(),
                settings: serde_json::json!(settings),
            };
            workflow
                .required_guards
                .extend(layer.guards.iter().map(guard));
        }
    }

    /// The mode to use, where `wanted` is the user's.
    pub fn sandbox_mode(&self, wanted: SandboxMode) -> SandboxMode {
        let is_strict = self
            .0
            .iter()
            .any(|it| it.min_sandbox == Some(MinSandbox::Strict));
        if is_strict && wanted == SandboxMode::Auto {
            SandboxMode::Strict
        } else {
            wanted
        }
    }

    pub fn check_tier(&self, tier: &Tier) -> Result<(), Diagnostic> {
        let is_met = |least| match least {
            MinSandbox::Landlock => tier.confines(),
            MinSandbox::Bubblewrap | MinSandbox::Strict => matches!(tier, Tier::Bubblewrap(_)),
        };
        let Some((layer, least)) = self
            .0
            .iter()
            .find_map(|it| Some((it, it.min_sandbox.filter(|least| !is_met(*least))?)))
        else {
            return Ok(());
        };
        Err(Diagnostic {
            message: format!(
                "`{}` requires at least the sandbox `{}`, and this would be `{tier}`",
                layer.path.display(),
                format!("{least:?}").to_lowercase()
            ),
            hint: tier.hint(),
        })
    }
}

impl Layer {
    /// With the hint.
    fn objection(
        &self,
        plugin: &Plugin,
        registries: &BTreeMap<String, Registry>,
    ) -> Option<(String, &'static str)> {
        const ASK: &str = "Use another, or ask whoever keeps that file.";
        let name = &plugin.manifest.name;
        let reached = plugin.manifest.grants.keys.keys().map(|it| Privilege {
            kind: "hosts",
            value: it.clone(),
        });
        if let Some(privilege) = privileges(&plugin.manifest)
            .into_iter()
            .chain(reached)
            .find(|it| self.caps(it))
        {
            return Some((
                format!("it asks to {privilege}, which is above the ceiling"),
                ASK,
            ));
        }
        if plugin.is_bundled() {
            let names = Vec::from_iter(
                plugin
                    .interfaces
                    .iter()
                    .map(|it| format!("{it}:*"))
                    .chain([name.clone()]),
            );
            let is_left_out = self
                .bundled
                .as_ref()
                .is_some_and(|chosen| !names.iter().any(|it| chosen.contains(it)));
            return is_left_out.then(|| {
                (
                    "it is not among the bundled plugins that are allowed".to_owned(),
                    ASK,
                )
            });
        }
        let digest = Digest::of(plugin);
        let is_named =
            |it: &&Registry| self.registries.is_empty() || self.registries.contains_key(&it.name);
        let is_ours = registries
            .values()
            .filter(is_named)
            .any(|it| it.approvals().any(|it| it.digest == digest));
        if self.only_registries && !is_ours {
            return Some((
                format!("no registry that is allowed has approved {digest}"),
                "Install it by name from such a registry, or have it approved there.",
            ));
        }
        if self.guards.contains_key(name) && (!is_ours || self.registries.is_empty()) {
            return Some(("it would take the place of a required guard, and none of that file's registries has approved it".to_owned(), ASK));
        }
        // Any of them may have revoked it.
        let limit = self.max_index_age?.ms;
        if let Some(name) = self
            .registries
            .keys()
            .find(|it| !registries.contains_key(*it))
        {
            return Some((
                format!("the index of `{name}` has not been fetched"),
                "Run `ralph registry refresh`.",
            ));
        }
        let stale = registries
            .values()
            .filter(is_named)
            .find(|it| it.age_ms() > limit)?;
        Some((
            format!(
                "the index of `{}` was signed more than {} ago",
                stale.name,
                duration(limit)
            ),
            "Run `ralph registry refresh`. If that does not help, its keeper has to sign it again.",
        ))
    }

    fn caps(&self, privilege: &Privilege) -> bool {
        self.grants.0.contains_key(privilege.kind) && !self.grants.allows(privilege)
    }

    /// What the user's or the project's settings have made of an adapter.
    fn objection_to_agent(&self, agent: &Agent, manifest: &Manifest) -> Option<String> {
        let own = agent
            .command
            .first()
            .filter(|it| !manifest.grants.programs.contains(it));
        let allows_scripts = self.bundled.as_ref().is_none_or(|it| {
            it.iter()
                .any(|it| it == SCRIPT_ADAPTER || it == "adapter:*")
        });
        if let Some(program) = own.filter(|it| {
            !allows_scripts
                || self.caps(&Privilege {
                    kind: "programs",
                    value: (*it).clone(),
                })
        }) {
            return Some(format!("it is set to start `{program}`"));
        }
        // Prices are the user's or the project's to set, so they hold nobody to a cap.
        let reports = |measure| manifest.reports.contains(&measure);
        let is_bounded = reports(Measure::Cost)
            || self.max_time.is_some()
            || (self.max_tokens.is_some() && reports(Measure::Tokens));
        (self.max_cost.is_some() && !is_bounded).then(|| {
            "it reports no cost, and that file has no other budget that would hold it".to_owned()
        })
    }
}
