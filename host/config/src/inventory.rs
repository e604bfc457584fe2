//! What this machine has: the plugins and programs that a configuration can name.

use ralph_model::{Diagnostic, Interface, Manifest};

pub trait Inventory {
    /// The plugins that export an interface, by name.
    fn plugins(&self, interface: Interface) -> Vec<String>;
    fn manifest(&self, plugin: &str) -> Option<&Manifest>;
    fn has_program(&self, program: &str) -> bool;
    /// Why a plugin that is there does not load.
    fn refusal(&self, _plugin: &str) -> Option<&Diagnostic> {
        None
    }

    fn adapters(&self) -> Vec<&Manifest> {
        self.plugins(Interface::Adapter)
            .iter()
            .filter_map(|it| self.manifest(it))
            .collect()
    }

    /// By its name, or an alias.
    fn adapter(&self, name: &str) -> Option<&Manifest> {
        let adapters = self.adapters().into_iter();
        adapters.clone().find(|it| it.name == name).or_else(|| {
            adapters
                .clone()
                .find(|it| it.aliases.iter().any(|it| it == name))
        })
    }

    /// The programs that an adapter is granted.
    fn programs(&self, adapter: &str) -> Vec<String> {
        self.adapter(adapter)
            .map(|it| it.grants.programs.clone())
            .unwrap_or_default()
    }

    /// The adapters that run without being named, if their programs are there, in order.
    fn installed_agents(&self) -> Vec<String> {
        let mut adapters = self.adapters();
        adapters.retain(|it| {
            it.rank.is_some() && it.grants.programs.iter().all(|it| self.has_program(it))
        });
        adapters.sort_by_key(|it| it.rank);
        adapters.into_iter().map(|it| it.name.clone()).collect()
    }
}
