//! The caches in which package managers and compilers keep what they download and build.
//!
//! A process shares the user's caches, or else gets ones that Ralph keeps for the project.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::environment::{EnvChange, set};
use super::rules::{PathMapping, SandboxRules};
use crate::paths::{expand, real_path, usual_places};

/// The caches that a variable can move, each with its usual place. None may be a directory that
/// also holds settings, credentials or programs on `PATH`.
const MOVABLE: [(&str, &str); 20] = [
    ("npm_config_cache", "~/.npm"),
    ("YARN_CACHE_FOLDER", "~/.cache/yarn"),
    ("YARN_GLOBAL_FOLDER", "~/.yarn/berry"),
    ("COREPACK_HOME", "~/.cache/node/corepack"),
    ("npm_config_devdir", "~/.cache/node-gyp"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
    ("DENO_DIR", "~/.cache/deno"),
    ("PLAYWRIGHT_BROWSERS_PATH", "~/.cache/ms-playwright"),
    ("CYPRESS_CACHE_FOLDER", "~/.cache/Cypress"),
    ("PIP_CACHE_DIR", "~/.cache/pip"),
    ("UV_CACHE_DIR", "~/.cache/uv"),
    ("POETRY_CACHE_DIR", "~/.cache/pypoetry"),
    ("VIRTUALENV_OVERRIDE_APP_DATA", "~/.cache/virtualenv"),
    ("PRE_COMMIT_HOME", "~/.cache/pre-commit"),
    ("GOCACHE", "~/.cache/go-build"),
    ("GOPATH", "~/go"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("CCACHE_DIR", "~/.cache/ccache"),
    ("COURSIER_CACHE", "~/.cache/coursier/v1"),
    ("PUB_CACHE", "~/.pub-cache"),
];
/// Caches that are found by their place in the home directory.
const FIXED: [&str; 14] = [
    "~/.cache/composer",
    "~/.cache/golangci-lint",
    "~/.cache/huggingface/hub",
    "~/.cache/pnpm",
    "~/.cache/puppeteer",
    "~/.cache/zig",
    "~/.gradle/caches",
    "~/.gradle/wrapper",
    "~/.hex/packages",
    "~/.ivy2/cache",
    "~/.ivy2/local",
    "~/.m2/repository",
    "~/.m2/wrapper",
    "~/.sbt/boot",
];
/// Variables whose directories are shared if they are set.
const NAMED: [&str; 2] = ["CARGO_TARGET_DIR", "GOMODCACHE"];
/// The caches in Cargo's home, which also holds programs and credentials.
const CARGO_DIRS: [&str; 2] = ["registry", "git"];
/// Cargo's two lock files, and its record of the caches' use.
const CARGO_FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];
/// The places in which pnpm's store may be.
const PNPM_STORES: [&str; 3] = [
    "$PNPM_HOME/store",
    "~/.local/share/pnpm/store",
    "~/Library/pnpm/store",
];
/// Files that show that a project uses a tool, each with the start of that tool's paths in
/// [`FIXED`]. Ralph keeps such a cache for the project if the user's is not shared.
const PROJECT_MARKERS: [(&str, &str); 4] = [
    ("pom.xml", "~/.m2/"),
    ("gradlew", "~/.gradle/"),
    ("build.sbt", "~/.sbt/"),
    ("pnpm-lock.yaml", "~/.cache/pnpm"),
];

/// The caches of one project's processes.
#[derive(Debug, Default)]
pub(super) struct Caches {
    /// The user's caches that can be written.
    shared: Vec<PathBuf>,
    /// Ralph's cache directory for this project, with a directory for each variable in `moved`.
    own: PathBuf,
    /// Variables that point into `own`.
    moved: Vec<&'static str>,
    /// Variables that name a shared cache, since `HOME` may not lead to it by the same path.
    pinned: Vec<EnvChange>,
    /// Ralph's caches that appear in the place of the user's.
    mappings: Vec<PathMapping>,
    /// Variables for a project that uses pnpm. npm would warn of them.
    pnpm: Vec<EnvChange>,
}

impl Caches {
    /// Shares the user's caches. A missing one could not be made from inside the sandbox, so
    /// Ralph's replaces it.
    pub(super) fn shared(own: PathBuf, project: &Path) -> Self {
        let mut caches = Self::with_fixed(own, project, /* is_shared */ true);
        let named = NAMED.map(|variable| expand(format!("${variable}").as_ref()));
        caches.shared.extend(named.into_iter().flatten());
        for (variable, usual) in MOVABLE {
            // Only `pkg` is shared, since the rest of Go's directory has programs.
            let part = if variable == "GOPATH" { "pkg" } else { "" };
            match place(variable, usual).filter(|it| it.join(part).is_dir()) {
                Some(path) => {
                    let cache = path.iter().chain(Path::new(part)).collect();
                    caches.shared.push(cache);
                    caches.pinned.push(set(variable, path));
                }
                // Playwright's variable is `0` to keep browsers in `node_modules`.
                None if std::env::var_os(variable).is_some_and(|it| it == "0") => {}
                None => caches.moved.push(variable),
            }
        }
        match cargo_home() {
            Some(home) => {
                let names = CARGO_DIRS.iter().chain(&CARGO_FILES);
                caches.shared.extend(names.map(|it| home.join(it)));
            }
            None => caches.moved.push("CARGO_HOME"),
        }
        caches
    }

    /// Shares none of the user's caches, so that nothing planted in one is ever run outside the
    /// sandbox.
    pub(super) fn isolated(own: PathBuf, project: &Path) -> Self {
        let mut caches = Self::with_fixed(own, project, /* is_shared */ false);
        caches.moved.extend(MOVABLE.map(|(variable, _)| variable));
        caches.moved.push("CARGO_HOME");
        let is_set = |variable: &&str| std::env::var_os(variable).is_some();
        caches.moved.extend(NAMED.into_iter().filter(is_set));
        caches
    }

    /// Starts with the caches that no variable moves, and with pnpm's store.
    fn with_fixed(own: PathBuf, project: &Path, is_shared: bool) -> Self {
        let has = |name: &str| project.ancestors().take(4).any(|it| it.join(name).exists());
        let mut caches = Self {
            own,
            ..Self::default()
        };
        for usual in FIXED {
            let Some(place) = place_in_caches(usual).map(|it| real_path(&it)) else {
                continue;
            };
            let shows_use = |(file, prefix): &(&str, &str)| usual.starts_with(prefix) && has(file);
            if is_shared && place.is_dir() {
                caches.shared.push(place);
            } else if PROJECT_MARKERS.iter().any(shows_use) {
                // It lies beside `own`, since a process could replace it with a link inside that.
                let name = usual[2..].replace(['/', '.'], "_");
                let source = caches.own.with_added_extension(name);
                caches.mappings.push(PathMapping::writable(place, source));
            }
        }
        let mut stores = PNPM_STORES.into_iter().flat_map(usual_places);
        let store = stores.find(|it| is_shared && it.is_dir());
        if has("pnpm-lock.yaml") {
            caches.pnpm = pnpm_variables(&store.clone().unwrap_or(caches.own.join("pnpm")));
        }
        caches.shared.extend(store);
        caches
    }

    /// Returns the paths that have to be writable.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.shared.iter().chain([&self.own]).cloned().collect()
    }

    /// Creates the caches, since a rule needs an existing path, and returns the variables that lead
    /// tools to them. A cache that cannot be made is only a missing cache.
    pub(super) fn prepare(&self, rules: &mut SandboxRules, has_mounts: bool) -> Vec<EnvChange> {
        let _ = std::fs::create_dir_all(&self.own);
        for mapping in &self.mappings {
            if std::fs::create_dir_all(&mapping.source).is_ok() {
                rules.mappings.push(mapping.clone());
            }
        }
        if let Some(users) = cargo_home() {
            self.prepare_cargo(&users);
        }
        let mut variables = Vec::new();
        if !has_mounts {
            variables.extend_from_slice(&self.pinned);
        }
        variables.extend_from_slice(&self.pnpm);
        for variable in &self.moved {
            variables.push(set(variable, self.own.join(variable.to_lowercase())));
        }
        // A Python that an agent has uv install must still be there for the checks.
        let pythons = place("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python");
        if pythons.is_none_or(|it| !it.exists()) {
            variables.push(set("UV_PYTHON_INSTALL_DIR", self.own.join("uv_python")));
        }
        // A write to a hard link would change the cache, and the user's files that are linked to
        // it.
        if std::env::var_os("UV_LINK_MODE").is_none() {
            variables.push(set("UV_LINK_MODE", "copy"));
        }
        variables
    }

    /// Creates what Cargo needs, in the user's Cargo home or in the one that replaces it.
    fn prepare_cargo(&self, users: &Path) {
        if self.moved.contains(&"CARGO_HOME") {
            // The user's `config.toml` names their mirrors and their linker.
            let own_home = self.own.join("cargo_home");
            if std::fs::create_dir(&own_home).is_ok() {
                let _ = symlink(users.join("config.toml"), own_home.join("config.toml"));
            }
            return;
        }
        for name in CARGO_DIRS {
            let _ = std::fs::create_dir(users.join(name));
        }
        for name in &CARGO_FILES[..2] {
            let _ = std::fs::File::create_new(users.join(name));
        }
    }
}

/// Returns the variables that fix pnpm's store. Otherwise it chooses one by trying a hard link, and
/// refuses a `node_modules` that came from another.
fn pnpm_variables(store: &Path) -> Vec<EnvChange> {
    vec![
        set("npm_config_store_dir", store),
        set("npm_config_package_import_method", "clone-or-copy"),
        set("pnpm_config_store_dir", store),
        set("pnpm_config_package_import_method", "clone-or-copy"),
    ]
}

/// Returns where the user's cache is: where `variable` says, in either case, or at its usual place.
fn place(variable: &str, usual: &str) -> Option<PathBuf> {
    let named_by = |variable: &str| expand(format!("${variable}").as_ref());
    named_by(variable)
        .or_else(|| named_by(&variable.to_uppercase()))
        .or_else(|| place_in_caches(usual))
}

/// Expands a cache's usual place. On macOS, one that exists in `~/Library/Caches` comes first.
fn place_in_caches(usual: &str) -> Option<PathBuf> {
    if cfg!(target_os = "macos")
        && let Some(place) = expand(usual.replace("~/.cache", "~/Library/Caches").as_ref())
        && place.exists()
    {
        return Some(place);
    }
    usual_places(usual).into_iter().next()
}

/// Returns the user's Cargo home, if it exists.
fn cargo_home() -> Option<PathBuf> {
    place("CARGO_HOME", "~/.cargo").filter(|it| it.is_dir())
}
