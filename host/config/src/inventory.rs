//! The plugins and programs on this machine, which a configuration can name.

use ralph_model::{Diagnostic, Interface, Manifest};

/// Looks up the plugins and programs that this machine has.
pub trait Inventory {
    /// Returns the names of the plugins that export an interface.
    fn plugins(&self, interface: Interface) -> Vec<String>;

    /// Returns a plugin's manifest, if the plugin is loaded.
    fn manifest(&self, plugin: &str) -> Option<&Manifest>;

    /// Whether a program can be started, by its name on `PATH` or by its path.
    fn has_program(&self, program: &str) -> bool;

    /// Returns the reason why a plugin that is installed was not loaded.
    fn refusal(&self, _plugin: &str) -> Option<&Diagnostic> {
        None
    }

    /// Returns the manifest of every adapter.
    fn adapters(&self) -> Vec<&Manifest> {
        let names = self.plugins(Interface::Adapter);
        names.iter().filter_map(|it| self.manifest(it)).collect()
    }

    /// Returns the adapter with this name or, failing that, with this alias.
    fn adapter(&self, name: &str) -> Option<&Manifest> {
        let adapters = self.adapters();
        let has_alias = |adapter: &&&Manifest| adapter.aliases.iter().any(|alias| alias == name);
        let by_name = adapters.iter().find(|adapter| adapter.name == name);
        by_name.or_else(|| adapters.iter().find(has_alias)).copied()
    }

    /// Returns the programs that an adapter may start.
    fn programs(&self, adapter: &str) -> Vec<String> {
        let programs = self.adapter(adapter).map(|it| it.grants.programs.clone());
        programs.unwrap_or_default()
    }

    /// Returns the agents to use where the user names none: the adapters that have a rank and whose
    /// programs are installed, in order of rank.
    fn installed_agents(&self) -> Vec<String> {
        let mut adapters = self.adapters();
        adapters.retain(|adapter| {
            let mut programs = adapter.grants.programs.iter();
            adapter.rank.is_some() && programs.all(|program| self.has_program(program))
        });
        adapters.sort_by_key(|adapter| adapter.rank);
        adapters.into_iter().map(|it| it.name.clone()).collect()
    }
}
