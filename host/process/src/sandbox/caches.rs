//! Where package managers and compilers keep what they download and build.

use std::path::PathBuf;

use super::environment::{Change, set};
use super::paths::expand;

/// The variable that moves a cache, and its usual place. Never a folder that also holds
/// settings, credentials or programs on `PATH`.
const MOVABLE: [(&str, &str); 16] = [
    ("npm_config_cache", "~/.npm"),
    ("YARN_CACHE_FOLDER", "~/.cache/yarn"),
    ("YARN_GLOBAL_FOLDER", "~/.yarn/berry"),
    ("COREPACK_HOME", "~/.cache/node/corepack"),
    ("npm_config_devdir", "~/.cache/node-gyp"),
    ("BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache"),
    ("DENO_DIR", "~/.cache/deno"),
    ("PIP_CACHE_DIR", "~/.cache/pip"),
    ("UV_CACHE_DIR", "~/.cache/uv"),
    ("POETRY_CACHE_DIR", "~/.cache/pypoetry"),
    ("VIRTUALENV_OVERRIDE_APP_DATA", "~/.cache/virtualenv"),
    ("PRE_COMMIT_HOME", "~/.cache/pre-commit"),
    ("GOCACHE", "~/.cache/go-build"),
    ("GOPATH", "~/go"),
    ("NUGET_PACKAGES", "~/.nuget/packages"),
    ("CCACHE_DIR", "~/.cache/ccache"),
];
/// These are shared where they exist, and not at all by a strict sandbox.
const FIXED: [&str; 9] = [
    "$CARGO_TARGET_DIR",
    "$GOMODCACHE",
    "~/.cache/composer",
    "~/.cache/golangci-lint",
    "~/.cache/pnpm",
    "~/.gradle/caches",
    "~/.local/share/pnpm/store",
    "~/.m2/repository",
    "~/Library/pnpm/store",
];
const CARGO_FOLDERS: [&str; 2] = ["registry", "git"];
const CARGO_FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];

#[derive(Debug)]
pub(super) struct Caches {
    shared: Vec<PathBuf>,
    /// Ralph's own for this project, with a folder for each variable in `moved`.
    own: PathBuf,
    moved: Vec<&'static str>,
}

impl Caches {
    /// The user's own. One that is missing could not be made from inside, so Ralph's stands in.
    pub(super) fn shared(own: PathBuf) -> Self {
        let mut caches = Self {
            shared: FIXED.iter().filter_map(|it| expand(it.as_ref())).collect(),
            own,
            moved: Vec::new(),
        };
        for (variable, usual) in MOVABLE {
            match place(variable, usual) {
                // The rest of it has programs.
                Some(path) if variable == "GOPATH" && path.join("pkg").is_dir() => {
                    caches.shared.push(path.join("pkg"))
                }
                Some(path) if variable != "GOPATH" && path.is_dir() => caches.shared.push(path),
                _ => caches.moved.push(variable),
            }
        }
        match cargo_home() {
            Some(home) => caches
                .shared
                .extend(CARGO_FOLDERS.iter().chain(&CARGO_FILES).map(|it| home.join(it))),
            None => caches.moved.push("CARGO_HOME"),
        }
        caches
    }

    /// None of the user's, so that nothing planted in a cache is ever run outside the sandbox.
    pub(super) fn apart(own: PathBuf) -> Self {
        let set = ["CARGO_TARGET_DIR", "GOMODCACHE"]
            .into_iter()
            .filter(|it| std::env::var_os(it).is_some());
        let moved =
            MOVABLE.map(|(variable, _)| variable).into_iter().chain(["CARGO_HOME"]).chain(set);
        Self { shared: Vec::new(), own, moved: moved.collect() }
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.shared.iter().chain([&self.own]).cloned().collect()
    }

    /// Makes what a rule needs to hold on to. A cache that cannot be made is only a missing cache.
    pub(super) fn prepare(&self) -> Vec<Change> {
        let _ = std::fs::create_dir_all(&self.own);
        match (cargo_home(), self.moved.contains(&"CARGO_HOME")) {
            (Some(home), false) => {
                CARGO_FOLDERS.iter().for_each(|it| _ = std::fs::create_dir(home.join(it)));
                CARGO_FILES[..2].iter().for_each(|it| _ = std::fs::File::create_new(home.join(it)));
            }
            // Its mirrors and its linker are named there.
            (Some(home), true) => {
                let own = self.own.join("cargo_home");
                if std::fs::create_dir(&own).is_ok() {
                    let _ = std::os::unix::fs::symlink(
                        home.join("config.toml"),
                        own.join("config.toml"),
                    );
                }
            }
            (None, _) => {}
        }
        self.moved
            .iter()
            .map(|variable| set(variable, self.own.join(variable.to_lowercase())))
            .collect()
    }
}

fn place(variable: &str, usual: &str) -> Option<PathBuf> {
    let cache = if cfg!(target_os = "macos") { "~/Library/Caches" } else { "$XDG_CACHE_HOME" };
    let spellings = [
        format!("${variable}"),
        format!("${}", variable.to_uppercase()),
        usual.replace("~/.cache", cache),
        usual.to_owned(),
    ];
    spellings.iter().find_map(|it| expand(it.as_ref()))
}

fn cargo_home() -> Option<PathBuf> {
    place("CARGO_HOME", "~/.cargo").filter(|it| it.is_dir())
}
