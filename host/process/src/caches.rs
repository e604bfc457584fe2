//! Where package managers and compilers keep what they download and build.

use std::path::{Path, PathBuf};

/// Only caches: never a folder that also holds programs, settings or credentials.
pub(crate) fn package_caches() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let cargo = variable("CARGO_HOME").unwrap_or_else(|| home.join(".cargo"));
    let cache = user_cache(&home);
    let in_cargo = ["registry", "git", ".package-cache", ".package-cache-mutate", ".global-cache"];
    let mut caches: Vec<_> = in_cargo.map(|name| cargo.join(name)).into();
    caches.extend(["go-build", "pip", "uv", "yarn", "pnpm"].map(|name| cache.join(name)));
    caches.extend([".npm", "go/pkg"].map(|name| home.join(name)));
    caches.extend(["CARGO_TARGET_DIR", "GOCACHE", "GOMODCACHE"].into_iter().filter_map(variable));
    caches
}

/// Go refuses to run without a build cache, and in the sandbox it could not make its usual one.
pub(crate) fn lacks_go_cache() -> bool {
    variable("GOCACHE").is_none()
        && std::env::home_dir().is_none_or(|home| !user_cache(&home).join("go-build").is_dir())
}

fn user_cache(home: &Path) -> PathBuf {
    variable("XDG_CACHE_HOME").unwrap_or_else(|| home.join(".cache"))
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}
