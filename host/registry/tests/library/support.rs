//! A machine to install plugins on, and a maintainer's registry to get them from.

use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use ralph_model::{Diagnostic, Manifest, SandboxMode, SandboxSettings};
use ralph_process::{Interrupt, Sandbox};
use ralph_registry::{
    Address, Candidate, Ceiling, Installer, Keys, Library, Publisher, Rules, Scope, Source,
    privileges,
};
use ralph_runtime::Plugin;
use tempfile::TempDir;

pub(crate) const LOCK_FILE: &str = "project/.agent/plugins.lock";
pub(crate) const ORGANISATION_RULES: &str = "rules.toml";
pub(crate) const USER_RULES: &str = "config/ralph-rules.toml";
pub(crate) const PROJECT_RULES: &str = "project/.agent/rules.toml";
pub(crate) const MONTH: Duration = Duration::from_hours(30 * 24);

pub(crate) type Result<T = ()> = std::result::Result<T, Diagnostic>;

/// Reads the released test plugin of one kind.
pub(crate) fn fixture(kind: &str) -> Vec<u8> {
    let plugins = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/plugins");
    fs::read(plugins.join(format!("1.0.0/{kind}.wasm"))).unwrap()
}

/// Makes a plugin from the fixture of one kind, with the TOML `more` in its manifest.
pub(crate) fn plugin(kind: &str, name: &str, version: &str, more: &str) -> Plugin {
    let text = format!(
        "format = 1\nname = '{name}'\nversion = '{version}'\ndescription = 'Helps'\n{more}"
    );
    let manifest: Manifest = toml::from_str(&text).unwrap();
    Plugin::pack(&fixture(kind), &manifest, name).unwrap()
}

/// Makes a version of the router `way`.
pub(crate) fn way(version: &str) -> Plugin {
    plugin("router", "way", version, "")
}

/// Makes an agent `acme` that asks for `grants`.
pub(crate) fn acme(version: &str, grants: &str) -> Plugin {
    plugin("agent", "acme", version, &format!("[grants]\n{grants}"))
}

/// Asserts that something has failed with a hint, and with `words` in its message or its hint.
#[track_caller]
pub(crate) fn assert_refused<T>(
    result: std::result::Result<T, impl Into<Diagnostic>>,
    words: &str,
) {
    let Diagnostic { message, hint } = result.err().expect("it should be refused").into();
    let text = format!("{message}\n{}", hint.expect("it should have a hint"));
    assert!(text.contains(words), "{text}");
}

pub(crate) fn flip_a_byte(file: &Path) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}

pub(crate) fn replace_in(file: &Path, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains(old), "{text}");
    fs::write(file, text.replace(old, new)).unwrap();
}

/// Lists a directory's entries in order. One that does not exist has none.
pub(crate) fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().into_iter().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.sort();
    files
}

/// A directory with Ralph's `home`, the user's `config` and one `project`.
pub(crate) struct Machine(TempDir);

impl Machine {
    pub(crate) fn new() -> Self {
        let this = Self(tempfile::tempdir().unwrap());
        fs::create_dir(this.path("project")).unwrap();
        this.write(ORGANISATION_RULES, "");
        this
    }

    /// Makes another machine, with a clone of this one's project.
    pub(crate) fn colleague(&self) -> Self {
        let other = Self::new();
        other.write(LOCK_FILE, fs::read(self.path(LOCK_FILE)).unwrap());
        other
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Writes a plugin's file outside the project, and returns its path.
    pub(crate) fn file_of(&self, plugin: &Plugin) -> String {
        let name = format!("{}.wasm", plugin.manifest.name);
        self.write(&name, plugin.bytes());
        self.path(&name).display().to_string()
    }

    pub(crate) fn library(&self) -> Result<Library> {
        let project = self.path("project");
        let named = Some(self.path(ORGANISATION_RULES));
        let rules = Rules::read(named, Some(&self.path("config")), &project)?;
        Ok(Library::open(&self.path("home"), &project, rules)?)
    }

    pub(crate) fn installer(&self, mirror: Option<PathBuf>) -> Result<Installer> {
        let settings = SandboxSettings {
            mode: SandboxMode::Off,
            ..SandboxSettings::default()
        };
        let home = self.path("home");
        let sandbox = Sandbox::new(&settings, &home, &self.path("project"), Interrupt::new()?)?;
        Ok(Installer::new(|| self.library(), sandbox, mirror)?)
    }

    /// Fetches and vets what a person has typed.
    pub(crate) fn resolve(&self, text: &str, registry: Option<&str>) -> Result<Candidate> {
        let (source, name) = Source::parse(text, registry)?;
        Ok(self
            .installer(None)?
            .resolve(&source, name.as_deref(), None)?)
    }

    /// Stores and pins a candidate, as if the user had agreed to it.
    pub(crate) fn install(&self, scope: Scope, candidate: Candidate) -> Result {
        let installer = self.installer(None)?;
        installer.library.store.keep(&candidate)?;
        Ok(installer.pin(scope, &candidate.plugin.manifest.name, candidate.pin)?)
    }

    /// Installs what a person has typed, for the project.
    pub(crate) fn add(&self, text: &str) -> Result {
        self.install(Scope::Project, self.resolve(text, None)?)
    }

    /// Installs a plugin from its file, for the project.
    pub(crate) fn add_file(&self, plugin: &Plugin) -> Result {
        self.add(&self.file_of(plugin))
    }

    /// Installs what the source of the pinned plugin `name` has now.
    pub(crate) fn update(&self, name: &str) -> Result {
        let (scope, pin) = &self.library()?.pins()?[name];
        let candidate = self.installer(None)?.update(name, pin)?;
        self.install(*scope, candidate)
    }

    /// Installs what is pinned or required, and returns the installer for its warnings.
    pub(crate) fn sync(&self, mirror: Option<PathBuf>) -> Result<Installer> {
        let mut installer = self.installer(mirror)?;
        let candidates = installer.gather(false)?;
        for candidate in &candidates {
            installer.library.store.keep(candidate)?;
        }
        installer.pin_required(&candidates)?;
        Ok(installer)
    }

    /// Writes a mirror, and returns its path.
    pub(crate) fn export(&self) -> Result<PathBuf> {
        let mut installer = self.installer(None)?;
        let candidates = installer.gather(true)?;
        installer.export(&candidates, &self.path("mirror"))?;
        Ok(self.path("mirror"))
    }

    pub(crate) fn add_registry(&self, name: &str, address: &Address) -> Result {
        Ok(self.installer(None)?.add_registry(name, address.clone())?)
    }

    pub(crate) fn refresh(&self) -> Result {
        Ok(self.installer(None)?.refresh_all()?)
    }

    /// Lists each plugin that loads and is not bundled, as `NAME@VERSION`.
    pub(crate) fn installed(&self) -> String {
        let catalog = self.library().unwrap().catalog().unwrap();
        let own = catalog.plugins().filter(|it| !it.is_bundled());
        let names = own.map(|it| format!("{}@{}", it.manifest.name, it.manifest.version));
        Vec::from_iter(names).join(" ")
    }

    /// Returns the reason why the plugin `name` does not load, if there is one.
    pub(crate) fn load(&self, name: &str) -> Result {
        match self.library()?.catalog()?.refusals().get(name) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(()),
        }
    }
}

/// Makes the registry `corp`, which has `way` 1.0.0, and a machine that has added it.
pub(crate) fn with_registry() -> (Machine, Maintainer) {
    let machine = Machine::new();
    let corp = Maintainer::new("corp", &way("1.0.0"));
    machine.add_registry("corp", &corp.address).unwrap();
    (machine, corp)
}

/// A registry's directory and its secret keys.
pub(crate) struct Maintainer {
    temp: TempDir,
    pub keys: Keys,
    /// The registry's address, with its first root key.
    pub address: Address,
}

impl Maintainer {
    /// Makes and signs a registry that has approved `plugin`.
    pub(crate) fn new(name: &str, plugin: &Plugin) -> Self {
        let temp = tempfile::tempdir().unwrap();
        let keys = Keys(temp.path().join("keys"));
        let directory = temp.path().join("registry");
        let publisher = Publisher::create(&directory, name, &keys).unwrap();
        let address = Address::new(directory.to_str().unwrap(), publisher.root_key());
        let this = Self {
            temp,
            keys,
            address,
        };
        this.release(plugin);
        this
    }

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.temp.path().join("registry").join(file)
    }

    pub(crate) fn open(&self) -> Publisher {
        Publisher::open(&self.path("")).unwrap()
    }

    pub(crate) fn sign(&self, lifetime: Duration) {
        self.open().sign(&self.keys, lifetime).unwrap();
    }

    /// Approves a plugin with all that it asks for, and signs.
    pub(crate) fn release(&self, plugin: &Plugin) {
        self.release_up_to(plugin, Ceiling::of(&privileges(&plugin.manifest)));
    }

    pub(crate) fn release_up_to(&self, plugin: &Plugin, ceiling: Ceiling) {
        self.open().approve(plugin, "security", ceiling).unwrap();
        self.sign(MONTH);
    }

    /// Revokes a plugin for the reason "leaks", and signs.
    pub(crate) fn revoke(&self, what: &str) {
        self.open().revoke(what, "leaks").unwrap();
        self.sign(MONTH);
    }

    /// Rotates both keys and signs. The address then has the new root key.
    pub(crate) fn rotate(&mut self) {
        self.open().rotate(&self.keys, false).unwrap();
        self.sign(MONTH);
        self.address.key = self.open().root_key().to_owned();
    }

    /// Reads the files whose names start with `prefix`, for [`restore`](Self::restore).
    pub(crate) fn save(&self, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let read = |file: PathBuf| {
            let name = file.file_name()?.to_str()?.to_owned();
            name.starts_with(prefix)
                .then(|| (name, fs::read(file).unwrap()))
        };
        files_in(&self.path(""))
            .into_iter()
            .filter_map(read)
            .collect()
    }

    pub(crate) fn restore(&self, saved: &[(String, Vec<u8>)]) {
        for (name, bytes) in saved {
            fs::write(self.path(name), bytes).unwrap();
        }
    }

    /// Returns the line with which a file of rules names this registry.
    pub(crate) fn rule(&self, name: &str) -> String {
        let Address { url, key } = &self.address;
        format!("registries.{name} = {{ url = '{url}', key = '{key}' }}\n")
    }
}
