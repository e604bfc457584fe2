//! Ordinary projects pass their tests inside the default sandbox, with the real tools.
//!
//! Each lies in the home folder of a user who is not root. No test reaches a registry.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::programs::{require_tool, tool};
use crate::support::tiers::{BARE_BUBBLEWRAP, BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK, Tier, in_tiers};
use crate::support::{Env, PYTHON, require, require_program, require_python};

const TIERS: [Tier; 2] = [BUBBLEWRAP, LANDLOCK];

/// For what uses Unix sockets, which the supervisor has to guard where Landlock does not.
const WITH_OLD_KERNELS: [Tier; 4] = [BUBBLEWRAP, BARE_BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK];

fn at_home(tiers: &[Tier], test: impl Fn(Env, Tier)) {
    in_tiers(tiers, |env, tier| {
        test(env.in_home().with_ordinary_user(), tier)
    });
}

/// The test's PATH has few tools, and a compiler needs many.
fn with_programs(env: &mut Env, folders: &[PathBuf], programs: &str) {
    let is_new = |name: &&str| !env.root.join("bin").join(name).exists();
    let found = programs
        .split_whitespace()
        .filter(is_new)
        .filter_map(|it| which::which(it).ok());
    found.for_each(|it| env.link(it));
    let path = std::env::join_paths(folders.iter().chain([&env.root.join("bin")])).unwrap();
    env.variables.push(("PATH", path.into_string().unwrap()));
}

/// As a check, which also shows that the sandbox has had nothing to report.
#[track_caller]
fn works(env: &Env, command: &str) {
    env.sh("git add -A; git commit -qm project --allow-empty");
    env.agent_does("", &["--check", command]).exits(0);
    assert_eq!(env.receipt()["verified"], true);
    assert!(!env.review().contains("sandbox"), "{}", env.review());
}

/// Installs something large in the test's home, by hard links if it can.
fn install_at(env: &Env, from: &Path, to: &str) {
    env.sh(&format!(
        "mkdir -p \"$(dirname {to})\"; cp -RlL {from:?} {to} 2>/dev/null || {{ rm -rf {to}; cp -RL {from:?} {to}; }}"
    ));
}

fn real_program(name: &str) -> PathBuf {
    which::which(name).unwrap().canonicalize().unwrap()
}

#[test]
fn cargo_works_through_rustup_with_a_git_and_a_path_dependency() {
    require_program("rustup");
    at_home(&TIERS, |mut env, _| {
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
        for part in ["bin", "lib"] {
            install_at(
                &env,
                &toolchain.join(part),
                &format!("~/.rustup/toolchains/own/{part}"),
            );
        }
        install_at(&env, &real_program("rustup"), "~/.cargo/bin/rustup");
        env.sh(
            "cd ~/.cargo/bin; ln -s rustup cargo; ln -s rustup rustc; ln -s rustup rustdoc
            printf 'version = \"12\"\ndefault_toolchain = \"own\"\n' >~/.rustup/settings.toml",
        );
        let programs = env.root.join("home/.cargo/bin");
        with_programs(&mut env, &[programs], "cc ld as");
        for (folder, name) in [
            (env.root.join("remote"), "far"),
            (env.project.join("../near"), "near"),
        ] {
            env.write(
                folder.join("Cargo.toml"),
                format!("[package]\nname = '{name}'\nedition = '2024'"),
            );
            env.write(folder.join("src/lib.rs"), "pub const ONE: u8 = 1;");
        }
        env.sh(&format!(
            "cd {:?}; git init -q; git add -A; git commit -qm far",
            env.root.join("remote")
        ));
        let dependencies = format!(
            "far.git = 'file://{}/remote'\nnear.path = '../near'",
            env.root.display()
        );
        env.write(
            "Cargo.toml",
            format!("[package]\nname = 'a'\nedition = '2024'\n[dependencies]\n{dependencies}"),
        );
        env.write(
            "src/main.rs",
            "fn main() {}\n#[test] fn one() { assert_eq!(far::ONE, near::ONE); }",
        );
        env.write(".gitignore", "target\nCargo.lock");
        works(&env, "cargo test");
        assert!(env.root.join("home/.cargo/git/db").exists());
    });
}

#[test]
fn npm_install_and_npm_test_work_with_a_server_on_loopback() {
    const TEST: &str = "const server = require('http').createServer((_, reply) => reply.end(require('dep')));
server.listen(0, '127.0.0.1', async () => {
  require('assert').equal(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text(), 'from dep');
  process.exit();
});";
    require_program("npm");
    at_home(
        &[BUBBLEWRAP, BARE_BUBBLEWRAP, OLD_LANDLOCK],
        |mut env, tier| {
            with_programs(&mut env, &[], "node npm");
            env.write(
                "../dep/package.json",
                json!({"name": "dep", "version": "1.0.0"}).to_string(),
            );
            env.write("../dep/index.js", "module.exports = 'from dep';");
            env.sh("printf 'offline=true\naudit=false\nupdate-notifier=false\n//a.invalid/:_authToken=b\n' >~/.npmrc");
            // It leaves no `~/.npm`, as on a new machine.
            env.sh("cd ../dep; npm pack --cache $TMPDIR/cache");
            env.write(
                "package.json",
                json!({
                    "scripts": {"test": "node test.js"},
                    "dependencies": {"dep": "file:../dep/dep-1.0.0.tgz"},
                })
                .to_string(),
            );
            env.write("test.js", TEST);
            env.write(".gitignore", "node_modules");
            env.sh("npm install --package-lock-only --cache $TMPDIR/cache");
            works(
                &env,
                "npm config get offline | grep true && npm install && npm test",
            );
            if tier.name == "bubblewrap" {
                env.allow("network = []");
                works(&env, "npm test");
            }
        },
    );
}

#[test]
fn pnpm_adds_a_package_from_the_users_own_store() {
    require_program("npm");
    require_tool("bin/pnpm");
    at_home(&TIERS, |mut env, _| {
        with_programs(&mut env, &[], "node npm");
        env.link(tool("bin/pnpm").unwrap());
        env.sh("printf 'offline=true\nupdate-notifier=false\n' >~/.npmrc");
        for name in ["old", "new"] {
            env.write(
                format!("vendor/{name}/package.json"),
                json!({"name": name, "version": "1.0.0"}).to_string(),
            );
            env.write(format!("vendor/{name}/index.js"), "");
            env.sh(&format!("cd vendor; npm pack --silent ./{name}"));
        }
        env.write("package.json", "{}");
        env.write(".gitignore", "node_modules");
        env.sh("pnpm add ./vendor/old-1.0.0.tgz; git add -A; git commit -qm project");
        let check = "test ! -e $NOTES/added || node -e 'require(\"old\"); require(\"new\")'";
        let work = "pnpm add ./vendor/new-1.0.0.tgz >$NOTES/added 2>&1";
        env.agent_does(work, &["--check", check, "--commit"])
            .exits(0);
        assert_eq!(
            env.committed(),
            "package.json\npnpm-lock.yaml",
            "{}",
            env.note("added")
        );
        assert_eq!(env.receipt()["verified"], true);
    });
}

#[test]
fn vitest_and_tsx_work_with_node_from_nvm() {
    require_program("node");
    require_tool("vitest/node_modules/tsx");
    at_home(&WITH_OLD_KERNELS, |mut env, _| {
        install_at(
            &env,
            &real_program("node"),
            "~/.nvm/versions/node/v20.0.0/bin/node",
        );
        let programs = env.root.join("home/.nvm/versions/node/v20.0.0/bin");
        with_programs(&mut env, &[programs], "");
        env.sh(&format!(
            "ln -s {:?} node_modules; echo node_modules >.gitignore",
            tool("vitest/node_modules").unwrap()
        ));
        env.write(
            "a.test.ts",
            "import { expect, test } from 'vitest';\ntest('sum', () => expect(1 + 1).toBe(2));",
        );
        env.write(
            "main.ts",
            "const sum: number = 1 + 1;\nconsole.log(sum, process.execPath);",
        );
        works(
            &env,
            "node_modules/.bin/vitest run --no-cache && node_modules/.bin/tsx main.ts | grep '2 .*/.nvm/'",
        );
    });
}

#[test]
fn playwright_drives_chromium() {
    const TEST: &str = "const { chromium } = require('playwright-core');
(async () => {
  const args = ['--disable-background-networking', '--host-resolver-rules=MAP * ~NOTFOUND'];
  const browser = await chromium.launch({ executablePath: process.argv[2], args });
  const page = await browser.newPage();
  await page.setContent('<button onclick=\"this.textContent = 42\">Ask</button>');
  await page.click('button');
  require('assert').equal(await page.textContent('button'), '42');
  await page.screenshot({ path: '/tmp/ralph-test-' + process.pid + '.png' });
  require('fs').unlinkSync('/tmp/ralph-test-' + process.pid + '.png');
  await browser.close();
})();";
    require_program("chromium");
    require_tool("vitest/node_modules/playwright-core");
    at_home(&WITH_OLD_KERNELS, |mut env, _| {
        with_programs(
            &mut env,
            &[],
            "node chromium awk expr findmnt getconf id readlink stat tail",
        );
        env.sh(&format!(
            "ln -s {:?} node_modules; echo node_modules >.gitignore",
            tool("vitest/node_modules").unwrap()
        ));
        env.write("test.js", TEST);
        works(&env, "node test.js $(command -v chromium)");
    });
}

#[test]
fn pytest_works_with_xdist_and_multiprocessing_and_a_python_from_pyenv() {
    const TEST: &str = "import multiprocessing, os, pty, pytest, sys

@pytest.mark.parametrize('method', ['spawn', 'forkserver'])
def test_pool(method, tmp_path):
    (tmp_path / 'a').write_text('a')
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]

def test_terminal():
    assert all(map(os.isatty, pty.openpty()))

def test_manager():
    with multiprocessing.Manager() as manager:
        assert list(manager.list([1])) == [1]

def test_interpreter():
    assert '/.pyenv/versions/own' in sys.prefix
";
    let wheels = std::env::var_os("PYTEST_WHEELS");
    require_python();
    require_program("pyenv");
    require("PYTEST_WHEELS", wheels.is_some());
    at_home(&WITH_OLD_KERNELS, |mut env, _| {
        let pyenv = real_program("pyenv");
        for part in ["libexec", "pyenv.d"] {
            install_at(
                &env,
                &pyenv.ancestors().nth(2).unwrap().join(part),
                &format!("~/.pyenv/{part}"),
            );
        }
        let programs = ["shims", "libexec"].map(|it| env.root.join("home/.pyenv").join(it));
        with_programs(
            &mut env,
            &programs,
            "awk comm date find readlink tail uniq xargs",
        );
        env.sh(&format!(
            "{PYTHON} -m venv --copies --without-pip ~/.pyenv/versions/own; echo own >~/.pyenv/version
            for wheel in {:?}/*.whl; \
            do {PYTHON} -m zipfile -e $wheel ~/.pyenv/versions/own/lib/python3*/site-packages; done
            pyenv rehash",
            wheels.as_ref().unwrap()
        ));
        env.write("test_a.py", TEST);
        env.write(".gitignore", "__pycache__");
        works(&env, "python -m pytest -n 2 -p no:cacheprovider");
    });
}

#[test]
fn uv_makes_an_environment_with_its_own_python() {
    require_python();
    require_tool("bin/uv");
    at_home(&TIERS, |mut env, _| {
        let version = env.sh(&format!(
            "{PYTHON} -c 'import platform; print(platform.python_version())'"
        ));
        let minor = version.rsplit_once('.').unwrap().0;
        let python = format!(
            "~/.local/share/uv/python/cpython-{version}-linux-{}-gnu",
            std::env::consts::ARCH
        );
        install_at(
            &env,
            Path::new(PYTHON),
            &format!("{python}/bin/python{minor}"),
        );
        env.sh(&format!(
            "mkdir {python}/lib; cp -R /usr/lib/python{minor} {python}/lib"
        ));
        install_at(&env, &tool("bin/uv").unwrap(), "~/.local/bin/uv");
        let programs = env.root.join("home/.local/bin");
        with_programs(&mut env, &[programs], "");
        env.write(
            "pyproject.toml",
            "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3'",
        );
        env.write(".gitignore", ".venv\nuv.lock");
        // The environment has to outlast the process that made it.
        env.general("checks = ['uv sync --offline --managed-python']");
        works(
            &env,
            ".venv/bin/python -c 'import sys; print(sys.base_prefix)' | grep share/uv/python",
        );
    });
}

#[test]
fn c_with_make_and_a_shell_write_temporary_files() {
    const PROGRAM: &str = "#include <stdio.h>\nint main(void) { return !tmpfile(); }\n";
    require_program("make");
    require_program("zsh");
    at_home(&TIERS, |mut env, _| {
        with_programs(&mut env, &[], "make cc ld as zsh");
        env.write("a.c", PROGRAM);
        env.write("Makefile", "test: a\n\t./a\n\tzsh -c 'cat <<<here'\n");
        env.write(".gitignore", "a");
        let log = format!("/tmp/{}.log", env.root.file_name().unwrap().display());
        works(
            &env,
            &format!("make test >{log} && grep here {log} && rm {log}"),
        );
    });
}

#[test]
fn java_makes_temporary_files_and_unix_sockets() {
    const PROGRAM: &str = r#"import java.net.*; import java.nio.channels.*; import java.nio.file.*;
class Main { public static void main(String[] none) throws Exception {
  Files.delete(Files.createTempFile("a", "b"));
  var folder = Files.createTempDirectory("a");
  var address = UnixDomainSocketAddress.of(folder.resolve("socket"));
  try (var server = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(address)) {
    SocketChannel.open(address).close();
  }
  Files.delete(address.getPath());
  Files.delete(folder);
}}"#;
    require_program("javac");
    at_home(&[BUBBLEWRAP, OLD_LANDLOCK], |mut env, _| {
        with_programs(&mut env, &[], "java");
        env.write("Main.java", PROGRAM);
        works(&env, "java Main.java");
    });
}

#[test]
fn a_test_starts_its_own_postgresql_on_a_unix_socket() {
    const TEST: &str = r#"set -e; data=$(mktemp -d); sockets=$(mktemp -d /tmp/pg.XXXXXX)
initdb --no-sync --auth=peer "$data" >/dev/null
pg_ctl -D "$data" -o "-k $sockets -c listen_addresses='' -c fsync=off" -l "$data/log" start
psql -h "$sockets" -d postgres -tc 'select 6 * 7' | grep 42
pg_ctl -D "$data" -m immediate stop; rm -r "$sockets""#;
    let versions = Path::new("/usr/lib/postgresql")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let programs = versions
        .map(|it| it.path().join("bin"))
        .find(|it| it.join("initdb").exists());
    require("PostgreSQL", programs.is_some());
    at_home(&WITH_OLD_KERNELS, |mut env, _| {
        with_programs(&mut env, programs.as_slice(), "mktemp locale");
        env.write("test.sh", TEST);
        works(&env, "sh test.sh");
    });
}

#[test]
fn an_agent_commits_in_a_linked_worktree_through_a_hook_and_the_host_signs() {
    require_program("ssh-keygen");
    at_home(&[BUBBLEWRAP, LANDLOCK, OLD_LANDLOCK], |mut env, _| {
        env.sh(r#"mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id
            echo "ada@example.com $(cat ~/.ssh/id.pub)" >~/signers
            git config gpg.format ssh; git config user.signingkey ~/.ssh/id
            git config gpg.ssh.allowedSignersFile ~/signers
            git config commit.gpgsign true; git worktree add -q ../linked"#);
        env.script(
            ".git/hooks/pre-commit",
            "git diff --cached --name-only >>$NOTES/hooked",
        );
        env.project.set_file_name("linked");
        env.agent_does(
            "touch own; git add own; git commit -qm own; touch left",
            &["--commit"],
        )
        .exits(0);
        assert_eq!(
            (
                env.sh("git log --format=%G?").as_str(),
                env.note("hooked").as_str()
            ),
            ("G\nG\nN", "own\nown\nleft\n")
        );
        assert!(!env.review().contains("sandbox"), "{}", env.review());
    });
}
