//! Small projects with real tools build in the run's own checkout, with no configuration.
//!
//! No test reaches a registry. `PROJECT_TOOLS` names the folder in which `.ci/run` has put uv, pnpm
//! and husky, and every other package is made here.

use std::path::Path;

use serde_json::json;

use crate::support::pauses::{run, stories_in, write_prd};
use crate::support::programs::{link_programs, put_first_on_path, require_tool, tool};
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};
use crate::support::{Env, PRD, PYTHON, assert_has, require_program, require_python, sample};

struct Project {
    /// Writes the project and installs what it needs, as its user has done before the run.
    set_up: fn(&mut Env),
    gates: &'static [&'static str],
    /// What the agent does for the story `$RALPH_STORY`.
    story: &'static str,
    /// What an agent does to break the code.
    breakage: &'static str,
    /// Checks what is special to this kind of project, once `A` to `D` have landed.
    afterwards: fn(&Env),
}

impl Project {
    /// In a sampled tier, it builds with one job and with three, and then refuses a breaking story.
    fn check(&self) {
        in_tiers(
            &sample::one_in(2, [BUBBLEWRAP, LANDLOCK]),
            |mut env, tier| {
                self.install(&mut env);
                // Each number of jobs gets a first start in one tier, and a used checkout in the other.
                let mut builds = [("A", 1), ("B C D", 3)];
                if tier.name == LANDLOCK.name {
                    builds.reverse();
                }
                for (stories, jobs) in builds {
                    self.assert_builds(&env, stories, &format!("build --jobs {jobs}"));
                }
                (self.afterwards)(&env);
                self.assert_refuses_breakage(&mut env);
                self.assert_gates_pass_for_the_user(&env);
            },
        );
    }

    /// The project builds although the user's checkout has no `node_modules`, as after a clone.
    fn check_without_node_modules(&self) {
        in_tiers(&sample::one_in(2, [BUBBLEWRAP, LANDLOCK]), |mut env, _| {
            self.install(&mut env);
            env.sh("rm -rf node_modules packages/*/node_modules");
            self.assert_builds(&env, "A", "build");
            assert!(!env.has("node_modules"));
        });
    }

    fn install(&self, env: &mut Env) {
        (self.set_up)(env);
        let Self {
            story, breakage, ..
        } = self;
        env.agent(&format!(
            "story) if [ $RALPH_STORY = X ]; then {breakage}; else {story}; fi; claim ;;"
        ));
        self.assert_gates_pass_for_the_user(env);
        env.sh("git add -A; git commit -qm project");
    }

    fn commit_backlog(&self, env: &Env, stories: &str) {
        write_prd(env, stories, self.gates);
        env.sh(&format!(
            "git add {PRD}; git commit -q --no-verify -m backlog; : >$NOTES/phases"
        ));
    }

    #[track_caller]
    fn assert_builds(&self, env: &Env, stories: &str, args: &str) {
        self.commit_backlog(env, stories);
        let start = env.sh("git rev-parse HEAD");
        run(env, args).exits(0);
        let mut landed = Vec::from_iter(stories_in(env, &format!("{start}..main")).chars());
        landed.sort_unstable();
        assert_eq!(
            String::from_iter(&landed),
            stories.replace(' ', ""),
            "{args}"
        );
        assert_eq!(env.attempts("story"), landed.len(), "{args}");
        let receipt = env.receipt();
        assert_eq!(receipt["verified"], true, "{receipt:#}");
        assert_eq!(
            receipt["checks"].as_array().unwrap().len(),
            self.gates.len()
        );
        assert_eq!(env.status(), "", "{args}");
    }

    #[track_caller]
    fn assert_refuses_breakage(&self, env: &mut Env) {
        self.commit_backlog(env, "X");
        env.variables.push(("MAX_STORY_FAILURES", "1".into()));
        run(env, "build --jobs 3").exits(3);
        let receipt = env.receipt();
        assert_eq!(receipt["stories"][0]["result"], "blocked", "{receipt:#}");
        assert_eq!(receipt["checks"][0]["passed_at_start"], true, "{receipt:#}");
        assert_ne!(receipt["checks"][0]["failures"], 0, "{receipt:#}");
        assert_eq!(env.sh("git log -1 --format=%s"), "backlog");
        assert_eq!(env.sh("git status --porcelain -uall -- ':!.agents'"), "");
    }

    #[track_caller]
    fn assert_gates_pass_for_the_user(&self, env: &Env) {
        env.sh(&self.gates.join("\n"));
    }
}

/// Each story adds a module and a test of it, so a gate passes only if it imports the agent's code.
/// The gates reach Python in three ways: by `PATH`, by a script's first line, and through uv.
const UV: Project = Project {
    set_up: |env| {
        env.link(tool("bin/uv").unwrap());
        env.write(
            "pyproject.toml",
            "[project]\nname = 'shop'\nversion = '1.0.0'\nrequires-python = '>=3.9'\n\
             scripts.shop-tests = 'shop:run_tests'\n\n\
             [build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n",
        );
        env.write(
            "src/shop/__init__.py",
            "import glob, runpy\n\nPRICE = 3\n\n\
             def run_tests():\n    for test in glob.glob('tests/*.py'):\n        runpy.run_path(test)\n",
        );
        env.write("src/shop/__main__.py", "import shop\nshop.run_tests()\n");
        env.write("tests/price.py", "import shop\nassert shop.PRICE == 3\n");
        env.write(".gitignore", ".venv\n__pycache__\n");
        env.variables.push(("UV_OFFLINE", "1".into()));
        env.sh(&format!("uv sync --python {PYTHON}"));
        let venv = env.project.join(".venv");
        env.variables
            .push(("VIRTUAL_ENV", venv.display().to_string()));
        put_first_on_path(env, &venv.join("bin"));
    },
    gates: &["python -m shop", "shop-tests", "uv run python -m shop"],
    story: "echo 'SIZE = 1' >src/shop/$RALPH_STORY.py; echo import shop.$RALPH_STORY >tests/$RALPH_STORY.py",
    breakage: "edit src/shop/__init__.py 's/PRICE = 3/PRICE = None/'",
    afterwards: |env| {
        let imported = env.sh("python -c 'import shop.D; print(shop.D.__file__)'");
        assert_eq!(Path::new(&imported), env.project.join("src/shop/D.py"));
    },
};

#[test]
fn uv_with_an_editable_install_and_an_active_environment() {
    require_python();
    require_tool("bin/uv");
    UV.check();
}

/// Sets Node.js up to work offline, and packs the dependency `currency` into `vendor/`.
fn with_node(env: &Env) {
    link_programs(env, "node npm");
    env.write(
        "../home/.npmrc",
        "offline=true\naudit=false\nfund=false\nupdate-notifier=false\n",
    );
    let manifest = json!({"name": "currency", "version": "1.0.0"});
    env.write("../currency/package.json", manifest.to_string());
    env.write("../currency/index.js", "module.exports = 'EUR';\n");
    env.sh("mkdir vendor; npm pack --pack-destination vendor ../currency");
    env.write(".gitignore", "node_modules/\n");
}

const RUN_NODE_TESTS: &str =
    "for (const test of require('fs').readdirSync('tests')) require(`./tests/${test}`);\n";

/// `app` reaches `prices` through a link in `node_modules`, which has to lead to the agent's code.
const PNPM: Project = Project {
    set_up: |env| {
        with_node(env);
        env.link(tool("bin/pnpm").unwrap());
        env.write(
            "package.json",
            json!({"name": "shop", "private": true}).to_string(),
        );
        env.write("pnpm-workspace.yaml", "packages:\n  - packages/*\n");
        let prices = json!({"name": "prices", "version": "1.0.0"});
        env.write("packages/prices/package.json", prices.to_string());
        env.write("packages/prices/index.js", "module.exports = 3;\n");
        let app = json!({
            "name": "app",
            "scripts": {"test": "node test.js"},
            "dependencies": {"prices": "workspace:*", "currency": "file:../../vendor/currency-1.0.0.tgz"},
        });
        env.write("packages/app/package.json", app.to_string());
        env.write("packages/app/test.js", RUN_NODE_TESTS);
        env.write(
            "packages/app/tests/price.js",
            "require('assert').equal(require('prices') + require('currency'), '3EUR');\n",
        );
        env.sh("pnpm install");
    },
    gates: &["pnpm --filter app test"],
    story: r#"touch packages/prices/$RALPH_STORY.js
        echo "require('prices/$RALPH_STORY');" >packages/app/tests/$RALPH_STORY.js"#,
    breakage: "echo 'module.exports = null;' >packages/prices/index.js",
    afterwards: |env| assert!(env.has("packages/app/node_modules/prices/D.js")),
};

fn require_pnpm() {
    require_program("npm");
    require_tool("bin/pnpm");
}

#[test]
fn pnpm_workspaces() {
    require_pnpm();
    PNPM.check();
}

#[test]
fn pnpm_is_set_up_from_its_lock_file() {
    require_pnpm();
    PNPM.check_without_node_modules();
}

#[test]
fn pnpm_with_the_worktree_flag_needs_one_attempt_for_a_story() {
    require_pnpm();
    in_tiers(&sample::one_in(2, [BUBBLEWRAP, LANDLOCK]), |mut env, _| {
        PNPM.install(&mut env);
        PNPM.commit_backlog(&env, "A");
        run(&env, "build --worktree --branch=letters").exits(0);
        assert_eq!(stories_in(&env, "main..letters"), "A");
        assert_eq!(env.attempts("story"), 1);
    });
}

/// Husky's hooks are in a folder that git ignores, which `core.hooksPath` names.
const NPM_WITH_HUSKY: Project = Project {
    set_up: |env| {
        with_node(env);
        std::fs::copy(
            tool("husky.tgz").unwrap(),
            env.project.join("vendor/husky.tgz"),
        )
        .unwrap();
        let manifest = json!({
            "name": "shop",
            "scripts": {"test": "node test.js", "prepare": "husky"},
            "dependencies": {"currency": "file:vendor/currency-1.0.0.tgz"},
            "devDependencies": {"husky": "file:vendor/husky.tgz"},
        });
        env.write("package.json", manifest.to_string());
        env.write("price.js", "module.exports = 3 + require('currency');\n");
        env.write("test.js", RUN_NODE_TESTS);
        env.write(
            "tests/price.js",
            "require('assert').equal(require('../price'), '3EUR');\n",
        );
        env.write(
            ".husky/pre-commit",
            "test -e node_modules/currency\ngit diff --cached --name-only >>\"$NOTES/hooked\"\n",
        );
        env.sh("npm install");
    },
    gates: &["npm test"],
    story: r#"echo "require('currency');" >tests/$RALPH_STORY.js"#,
    breakage: "echo 'module.exports = null;' >price.js",
    afterwards: |env| {
        for story in ["A", "B", "C", "D"] {
            assert_has(&env.note("hooked"), &format!("tests/{story}.js"));
        }
        assert_eq!(env.sh("git config core.hooksPath"), ".husky/_");
    },
};

fn require_husky() {
    require_program("npm");
    require_tool("husky.tgz");
}

#[test]
fn npm_with_husky() {
    require_husky();
    NPM_WITH_HUSKY.check();
}

#[test]
fn npm_is_set_up_from_its_lock_file() {
    require_husky();
    NPM_WITH_HUSKY.check_without_node_modules();
}

/// Cargo goes by the times of files, so a copy of `target` must not pass for newer than an edit.
const CARGO: Project = Project {
    set_up: |env| {
        link_programs(env, "cc ld as");
        put_first_on_path(env, Path::new(env!("CARGO")).parent().unwrap());
        env.write(
            "Cargo.toml",
            "[package]\nname = 'shop'\nedition = '2024'\n[dependencies]\nprices.path = 'prices'\n",
        );
        env.write(
            "prices/Cargo.toml",
            "[package]\nname = 'prices'\nedition = '2024'\n",
        );
        env.write("prices/src/lib.rs", "pub const PRICE: u8 = 3;\n");
        env.write(
            "src/lib.rs",
            "mod a; mod b; mod c; mod d;\n#[test] fn price() { assert_eq!(prices::PRICE, 3); }\n",
        );
        env.sh("touch src/a.rs src/b.rs src/c.rs src/d.rs");
        env.write(".gitignore", "/target\n");
    },
    gates: &["cargo test --offline --lib"],
    story: "echo '#[test] fn paid() { assert!(prices::PRICE > 0); }' >src/$(echo $RALPH_STORY | tr A-Z a-z).rs",
    breakage: "echo 'pub const PRICE: u8 = 4;' >prices/src/lib.rs",
    afterwards: |env| assert_has(&env.sh("cargo test --offline --lib"), "5 passed"),
};

#[test]
fn cargo() {
    require_program("cc");
    CARGO.check();
}

/// Make goes by the times of files too, and `build` has the user's objects in it.
const MAKE: Project = Project {
    set_up: |env| {
        link_programs(env, "make cc ld as");
        env.write(
            "Makefile",
            "test: build/shop\n\tbuild/shop\n\
             build/shop: $(patsubst %.c,build/%.o,$(wildcard *.c))\n\tcc -o $@ $^\n\
             build/%.o: %.c\n\tmkdir -p build && cc -c -o $@ $<\n",
        );
        env.write(
            "main.c",
            "extern int price;\nint main(void) { return price != 3; }\n",
        );
        env.write("price.c", "int price = 3;\n");
        env.write(".gitignore", "build/\n");
    },
    gates: &["make test"],
    story: r#"echo "int $RALPH_STORY = 1;" >$RALPH_STORY.c"#,
    breakage: "echo 'int price = 4;' >price.c",
    afterwards: |env| {
        assert!(
            !env.has("build/D.o"),
            "the run built in the user's checkout"
        );
        assert_has(&env.sh("make test"), "build/D.o");
    },
};

#[test]
fn make() {
    require_program("make");
    require_program("cc");
    MAKE.check();
}

/// Writes `data/price`, and a gate that needs the real content of every file beside it.
fn with_filtered_data(env: &Env) {
    env.write("data/price", "plain price\n");
    env.write(
        "check.sh",
        "for file in data/*; do grep -q '^plain ' $file || exit 1; done\n",
    );
}

const LFS: Project = Project {
    set_up: |env| {
        env.sh("git lfs install --local; git lfs track 'data/*'");
        with_filtered_data(env);
    },
    gates: &["sh check.sh"],
    story: "echo plain $RALPH_STORY >data/$RALPH_STORY",
    breakage: "echo broken >data/price",
    afterwards: |env| {
        assert_has(
            &env.sh("git cat-file blob HEAD:data/D"),
            "version https://git-lfs",
        );
        assert_eq!(env.sh("cat data/?"), "plain A\nplain B\nplain C\nplain D");
        // The content has to be in the user's own store, or they could not push it.
        let restored = env.sh("git lfs fsck >&2; rm data/?; git checkout -q data; cat data/?");
        assert_eq!(restored, "plain A\nplain B\nplain C\nplain D");
    },
};

#[test]
fn git_lfs() {
    require_program("git-lfs");
    LFS.check();
}

const GIT_CRYPT: Project = Project {
    set_up: |env| {
        link_programs(env, "git-crypt");
        env.sh("git-crypt init");
        env.write(".gitattributes", "data/* filter=git-crypt diff=git-crypt\n");
        with_filtered_data(env);
    },
    afterwards: |env| {
        for story in ["A", "B", "C", "D"] {
            let stored = env.sh(&format!("git cat-file blob HEAD:data/{story}"));
            assert!(
                stored.starts_with("\0GITCRYPT"),
                "{story} is committed as {stored:?}"
            );
            assert_eq!(
                env.read(format!("data/{story}")),
                format!("plain {story}\n")
            );
        }
    },
    ..LFS
};

#[test]
fn git_crypt() {
    require_program("git-crypt");
    GIT_CRYPT.check();
}

const SUBMODULE: Project = Project {
    set_up: |env| {
        env.write("../library/prices.sh", "price() { echo 3; }\n");
        env.sh("cd ../library; git init -q; git add -A; git commit -qm library");
        // Its origin is gone, as a real one is out of reach without the network or a login.
        env.sh("git submodule add -q ../library lib; rm -rf ../library");
        env.write("parts/total.sh", "total=$(price)\n");
        env.write(
            "check.sh",
            "set -e\n. lib/prices.sh\nfor part in parts/*; do . $part; done\n\
             test $total = 3\ntest \"$(git -C lib log --format=%s)\" = library\n",
        );
    },
    gates: &["sh check.sh"],
    story: "echo price >parts/$RALPH_STORY.sh",
    breakage: "echo total=4 >parts/total.sh",
    afterwards: |env| {
        assert_eq!(
            env.sh("git rev-parse HEAD:lib"),
            env.sh("git -C lib rev-parse HEAD")
        );
        assert_eq!(
            env.sh("git -C lib rev-parse --show-toplevel"),
            env.sh("echo $PWD/lib")
        );
    },
};

#[test]
fn a_submodule() {
    SUBMODULE.check();
}
