//! Where package managers and compilers keep what they download and build.

use std::path::{Path, PathBuf};

use super::environment::{Change, set};
use super::paths::{expand, real_path, usual_places};
use super::policy::{Policy, StandIn};

/// The variable that moves a cache, and its usual place. Never a directory that also holds
/// settings, credentials or programs on `PATH`.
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
/// These are shared if they are set.
const NAMED: [&str; 2] = ["CARGO_TARGET_DIR", "GOMODCACHE"];
const CARGO_DIRS: [&str; 2] = ["registry", "git"];
const CARGO_FILES: [&str; 3] = [".package-cache", ".package-cache-mutate", ".global-cache"];
const PNPM_STORES: [&str; 3] = [
    "$PNPM_HOME/store",
    "~/.local/share/pnpm/store",
    "~/Library/pnpm/store",
];
/// A project in which pnpm, Maven or Gradle is used has one of these, and then that tool's cache is kept.
const MARKS: [(&str, &str); 4] = [
    ("pom.xml", "~/.m2/"),
    ("gradlew", "~/.gradle/"),
    ("build.sbt", "~/.sbt/"),
    ("pnpm-lock.yaml", "~/.cache/pnpm"),
];

#[derive(Debug)]
pub(super) struct Caches {
    shared: Vec<PathBuf>,
    /// Ralph's own for this project, with a directory for each variable in `moved`.
    own: PathBuf,
    moved: Vec<&'static str>,
    /// Variables that name a shared cache, since `HOME` may not lead to it by the same path.
    pinned: Vec<Change>,
    stand_ins: Vec<StandIn>,
    /// Variables for a project that uses pnpm. npm would warn of them.
    pnpm: Vec<Change>,
}

impl Caches {
    /// The user's own. One that is missing could not be made from inside, so Ralph's stands in.
    pub(super) fn shared(own: PathBuf, project: &Path) -> Self {
        let mut caches = Self::with_fixed(own, project, true);
        caches.shared.extend(
            NAMED
                .iter()
                .filter_map(|it| expand(format!("${it}").as_ref())),
        );
        for (variable, usual) in MOVABLE {
            // The rest of Go's directory has programs.
            let part = if variable == "GOPATH" { "pkg" } else { "" };
            match place(variable, usual).filter(|it| it.join(part).is_dir()) {
                Some(path) => {
                    caches
                        .shared
                        .push(path.iter().chain(Path::new(part)).collect());
                    caches.pinned.push(set(variable, path));
                }
                // Playwright's is `0` to keep browsers in `node_modules`.
                None if std::env::var_os(variable).is_some_and(|it| it == "0") => {}
                None => caches.moved.push(variable),
            }
        }
        match cargo_home() {
            Some(home) => caches.shared.extend(
                CARGO_DIRS
                    .iter()
                    .chain(&CARGO_FILES)
                    .map(|it| home.join(it)),
            ),
            None => caches.moved.push("CARGO_HOME"),
        }
        caches
    }

    /// None of the user's, so that nothing planted in a cache is ever run outside the sandbox.
    pub(super) fn apart(own: PathBuf, project: &Path) -> Self {
        let set = NAMED
            .into_iter()
            .filter(|it| std::env::var_os(it).is_some());
        let moved = MOVABLE
            .map(|(variable, _)| variable)
            .into_iter()
            .chain(["CARGO_HOME"])
            .chain(set);
        Self {
            moved: moved.collect(),
            ..Self::with_fixed(own, project, false)
        }
    }

    fn with_fixed(own: PathBuf, project: &Path, shares: bool) -> Self {
        let has = |name: &str| project.ancestors().take(4).any(|it| it.join(name).exists());
        let (mut shared, mut stand_ins) = (Vec::new(), Vec::new());
        for usual in FIXED {
            let Some(place) = place_in_caches(usual).map(|it| real_path(&it)) else {
                continue;
            };
            if shares && place.is_dir() {
                shared.push(place);
            } else if MARKS
                .iter()
                .any(|(file, start)| usual.starts_with(start) && has(file))
            {
                // Beside `own`, in which a process could put a link in its place.
                let source = own.with_added_extension(usual[2..].replace(['/', '.'], "_"));
                stand_ins.push(StandIn {
                    place,
                    source,
                    is_writable: true,
                });
            }
        }
        let mut stores = PNPM_STORES.into_iter().flat_map(usual_places);
        let store = stores.find(|it| shares && it.is_dir());
        let pnpm = has("pnpm-lock.yaml")
            .then(|| pnpm_variables(store.clone().unwrap_or(own.join("pnpm"))));
        shared.extend(store);
        let pnpm = pnpm.unwrap_or_default();
        Self {
            shared,
            own,
            moved: Vec::new(),
            pinned: Vec::new(),
            stand_ins,
            pnpm,
        }
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.shared.iter().chain([&self.own]).cloned().collect()
    }

    /// Makes what a rule needs to hold on to, and gives the variables that lead tools to the caches.
    /// A cache that cannot be made is only a missing cache.
    pub(super) fn prepare(&self, policy: &mut Policy, has_mounts: bool) -> Vec<Change> {
        let _ = std::fs::create_dir_all(&self.own);
        let is_there = |it: &&StandIn| std::fs::create_dir_all(&it.source).is_ok();
        policy
            .stand_ins
            .extend(self.stand_ins.iter().filter(is_there).cloned());
        match (cargo_home(), self.moved.contains(&"CARGO_HOME")) {
            (Some(home), false) => {
                CARGO_DIRS
                    .iter()
                    .for_each(|it| _ = std::fs::create_dir(home.join(it)));
                CARGO_FILES[..2]
                    .iter()
                    .for_each(|it| _ = std::fs::File::create_new(home.join(it)));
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
        let moved = self
            .moved
            .iter()
            .map(|it| set(it, self.own.join(it.to_lowercase())));
        let pinned = self.pinned.iter().filter(|_| !has_mounts);
        // A Python that an agent has uv install must still be there for the checks.
        let lacks_pythons = place("UV_PYTHON_INSTALL_DIR", "~/.local/share/uv/python")
            .is_none_or(|it| !it.exists());
        let pythons =
            lacks_pythons.then(|| set("UV_PYTHON_INSTALL_DIR", self.own.join("uv_python")));
        // A write to a hard link would change the cache, and the user's files that are linked to it.
        let link_mode = std::env::var_os("UV_LINK_MODE")
            .is_none()
            .then(|| set("UV_LINK_MODE", "copy"));
        pinned
            .chain(&self.pnpm)
            .cloned()
            .chain(moved)
            .chain(pythons)
            .chain(link_mode)
            .collect()
    }
}

/// pnpm chooses its store by trying a hard link, and refuses a `node_modules` that came from another.
fn pnpm_variables(store: PathBuf) -> Vec<Change> {
    let for_version = |prefix: &str| {
        [
            set(format!("{prefix}_config_store_dir"), &store),
            set(
                format!("{prefix}_config_package_import_method"),
                "clone-or-copy",
            ),
        ]
    };
    ["npm", "pnpm"].into_iter().flat_map(for_version).collect()
}

fn place(variable: &str, usual: &str) -> Option<PathBuf> {
    let spellings = [
        format!("${variable}"),
        format!("${}", variable.to_uppercase()),
    ];
    spellings
        .iter()
        .find_map(|it| expand(it.as_ref()))
        .or_else(|| place_in_caches(usual))
}

fn place_in_caches(usual: &str) -> Option<PathBuf> {
    let on_macos = cfg!(target_os = "macos").then(|| usual.replace("~/.cache", "~/Library/Caches"));
    let on_macos = on_macos
        .and_then(|it| expand(it.as_ref()))
        .filter(|it| it.exists());
    on_macos.or_else(|| usual_places(usual).into_iter().next())
}

fn cargo_home() -> Option<PathBuf> {
    place("CARGO_HOME", "~/.cargo").filter(|it| it.is_dir())
}
