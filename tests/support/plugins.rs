//! Plugins to install, and registries to get them from.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use super::{Env, Output, PYTHON, RALPH, deadline, tests_dir};

/// Returns the path of the released test plugin of one kind.
pub fn fixture(kind: &str) -> PathBuf {
    tests_dir().join(format!("plugins/1.0.0/{kind}.wasm"))
}

/// A server that a test has started, which ends when this is dropped.
pub struct Server {
    process: Child,
    pub address: String,
}

impl Server {
    /// Starts a server, and waits until `address_in` finds its address in a line of its standard
    /// error.
    pub fn start(
        command: &mut std::process::Command,
        address_in: impl Fn(&str) -> Option<String> + Send + 'static,
    ) -> Self {
        let mut process = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let (address, lines) = deadline::reading(&mut process, move || {
            (
                lines.by_ref().find_map(|it| address_in(&it)).unwrap(),
                lines,
            )
        });
        std::thread::spawn(|| lines.for_each(drop));
        Self { process, address }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Env {
    /// Runs `ralph` with the arguments in `line`, which is split at its spaces.
    pub fn run(&self, line: &str) -> Output {
        Output::wait(self.start(self.command(RALPH).args(line.split(' '))))
    }

    /// Installs a plugin's file for the user, and grants all that it asks for.
    #[track_caller]
    pub fn install(&self, plugin: &Path) -> Output {
        self.ralph([
            "plugin",
            "add",
            "--global",
            "--yes",
            plugin.to_str().unwrap(),
        ])
        .exits(0)
    }

    /// Makes `../NAME.wasm` of the fixture of that kind, with `more` in its manifest.
    pub fn pack(&self, kind: &str, name: &str, version: &str, more: &str) {
        self.write(
            "../plugin.toml",
            format!(
                "name = '{name}'\nversion = '{version}'\ndescription = 'Helps with {name}'\n{more}"
            ),
        );
        self.run(&format!(
            "plugin pack {} --manifest ../plugin.toml -o ../{name}.wasm",
            fixture(kind).display()
        ))
        .exits(0);
    }

    /// Lists each plugin that loads and is not bundled, as `NAME@VERSION`.
    pub fn installed(&self) -> String {
        let all = self.run("plugin list --json").exits(0).json();
        let own = all
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["source"] != "bundled");
        Vec::from_iter(own.map(|it| {
            format!(
                "{}@{}",
                it["name"].as_str().unwrap(),
                it["version"].as_str().unwrap()
            )
        }))
        .join(" ")
    }

    /// Asserts that a command is refused with these words, and changes neither the lock files nor
    /// the store.
    #[track_caller]
    pub fn refuses(&self, line: &str, words: &str) {
        let state = || {
            self.sh(
                "cat .agent/plugins.lock ../home/.ralph/plugins/plugins.lock || true
                ls ../home/.ralph/plugins/store || true",
            )
        };
        let before = state();
        self.run(line).exits(2).complains(words).complains("hint: ");
        assert_eq!(state(), before, "{line}");
    }

    /// Makes the registry `../NAME`, and returns its root key.
    pub fn new_registry(&self, name: &str) -> String {
        let output = self.run(&format!("registry init ../{name}")).exits(0);
        output.stdout.split_whitespace().last().unwrap().to_owned()
    }

    /// Packs a router, approves it and signs.
    pub fn release(&self, registry: &str, name: &str, version: &str, more: &str) {
        self.pack("router", name, version, more);
        self.run(&format!(
            "registry approve ../{name}.wasm --reviewer security --dir ../{registry}"
        ))
        .exits(0);
        self.run(&format!("registry sign --dir ../{registry}"))
            .exits(0);
    }

    pub fn flip_a_byte(&self, path: impl AsRef<Path>) {
        let mut bytes = std::fs::read(self.project.join(&path)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        self.write(path, bytes);
    }

    /// Serves the test's whole directory, directly and as a proxy. `plugin_server.py` says how.
    pub fn web_server(&self) -> Server {
        let mut command = self.command(PYTHON);
        Server::start(
            command
                .arg(tests_dir().join("support/plugin_server.py"))
                .current_dir(&self.root),
            |it| Some(it.to_owned()),
        )
    }
}
