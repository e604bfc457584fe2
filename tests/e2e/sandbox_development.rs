//! Ordinary development works inside the sandbox, with the real tools.

use std::path::Path;

use serde_json::json;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK, Tier, in_tiers};
use crate::support::{
    Env, PYTHON, skipped_without, skipped_without_program, skipped_without_python,
};

const TIERS: [Tier; 3] = [BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK];

/// The test's PATH has few tools, and a compiler needs many. These need no home folder.
fn with_programs(env: &mut Env, folders: &[&Path], programs: &str) {
    let is_new = |name: &&str| !env.root.join("bin").join(name).exists();
    programs
        .split_whitespace()
        .filter(is_new)
        .filter_map(|it| which::which(it).ok())
        .for_each(|it| env.link(it));
    let path =
        std::env::join_paths([env.root.join("bin").as_path()].iter().chain(folders)).unwrap();
    env.variables.push(("PATH", path.into_string().unwrap()));
}

/// As a check, which also shows that the sandbox has had nothing to report.
#[track_caller]
fn works(env: &Env, command: &str) {
    env.agent_does("", &["--check", command]).exits(0);
    assert_eq!(env.receipt()["verified"], true);
    assert!(!env.review().contains("sandbox"), "{}", env.review());
}

#[test]
fn cargo_test_works() {
    in_tiers(&TIERS, |mut env, _| {
        with_programs(&mut env, &[Path::new(env!("CARGO")).parent().unwrap()], "cc ld as");
        env.write(
            "../dep/Cargo.toml",
            "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2024'",
        );
        env.write("../dep/src/lib.rs", "pub const ONE: u8 = 1;");
        // A dependency from git goes through the cache in a cargo home that has none yet.
        env.sh("mkdir ~/.cargo; cd ../dep; git init -q; git add -A; git commit -qm dep");
        env.write("Cargo.toml", format!("[package]\nname = 'a'\nedition = '2024'\n[dependencies]\ndep.git = 'file://{}/dep'", env.root.display()));
        env.write("src/main.rs", "fn main() {}\n#[test] fn one() { assert_eq!(dep::ONE, 1); }");
        env.write(".gitignore", "target");
        works(&env, "cargo test");
        assert!(env.has("../home/.cargo/git/db"));
    });
}

#[test]
fn npm_install_and_npm_test_work_with_a_server_on_loopback() {
    const TEST: &str = "const server = require('http').createServer((_, reply) => reply.end(require('dep')));
server.listen(0, '127.0.0.1', async () => {
  require('assert').equal(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(), 'from dep');
  process.exit();
});";
    if skipped_without_program("npm") {
        return;
    }
    in_tiers(&TIERS, |mut env, tier| {
        with_programs(&mut env, &[], "node npm");
        env.write("../dep/package.json", json!({"name": "dep", "version": "1.0.0"}).to_string());
        env.write("../dep/index.js", "module.exports = 'from dep';");
        env.write("../home/.npmrc", "offline=true\naudit=false\nupdate-notifier=false\n");
        // It leaves no `~/.npm`, as on a new machine.
        env.sh("cd ../dep; npm pack --cache ../tmp/cache; rm -r ../tmp/*");
        env.write("package.json", json!({"scripts": {"test": "node test.js"}, "dependencies": {"dep": "file:../dep/dep-1.0.0.tgz"}}).to_string());
        env.write("test.js", TEST);
        env.write(".gitignore", "node_modules");
        env.sh("npm install --package-lock-only --cache ../tmp/cache; rm -r ../tmp/*");
        works(&env, "npm install && npm test");
        if tier.name == "bubblewrap" {
            env.allow("network = []");
            works(&env, "npm test");
        }
    });
}

#[test]
fn a_virtual_environment_with_pytest_and_multiprocessing_works() {
    const TEST: &str = "import multiprocessing, os, pty

def test_pool(tmp_path):
    (tmp_path / 'a').write_text('a')
    with multiprocessing.get_context('spawn').Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]

def test_terminal():
    assert all(map(os.isatty, pty.openpty()))

def test_manager():
    with multiprocessing.Manager() as manager:
        assert list(manager.list([1])) == [1]
";
    let wheels = std::env::var_os("PYTEST_WHEELS");
    if skipped_without_python() || skipped_without("PYTEST_WHEELS", wheels.is_some()) {
        return;
    }
    in_tiers(&TIERS, |env, tier| {
        env.write("test_a.py", TEST);
        env.write(".gitignore", ".venv\n__pycache__");
        // A manager needs a Unix socket of its own.
        let selection = if tier.abi.is_some() { "-k 'not manager'" } else { "" };
        let install = format!(
            "{PYTHON} -m venv .venv && .venv/bin/pip install --no-index --find-links {:?} pytest",
            wheels.as_ref().unwrap()
        );
        works(&env, &format!("{install} && .venv/bin/pytest {selection}"));
    });
}

#[test]
fn an_agent_commits_in_a_linked_worktree_through_a_hook_and_the_host_signs() {
    if skipped_without_program("ssh-keygen") {
        return;
    }
    in_tiers(&TIERS, |mut env, _| {
        env.sh(r#"mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id; echo "ada@example.com $(cat ~/.ssh/id.pub)" >~/signers
            git config gpg.format ssh; git config user.signingkey ~/.ssh/id; git config gpg.ssh.allowedSignersFile ~/signers
            git config commit.gpgsign true; git worktree add -q ../linked"#);
        env.script(".git/hooks/pre-commit", "git diff --cached --name-only >>$NOTES/hooked");
        env.project = env.root.join("linked");
        env.agent_does("touch own; git add own; git commit -qm own; touch left", &["--commit"])
            .exits(0);
        assert_eq!(
            (env.sh("git log --format=%G?").as_str(), env.note("hooked").as_str()),
            ("G\nG\nN", "own\nown\nleft\n")
        );
        assert!(!env.review().contains("sandbox"), "{}", env.review());
    });
}
