//! A run works in a checkout of its own: what that starts with, and what it protects.

use crate::support::backlogs::{
    COMMITTING_LOOP, LOOP, PIPELINE, SLOW_STORY, backlog, in_any_tier, in_both_tiers, set_work,
};
use crate::support::pauses::{Run, run, stories_in};
use crate::support::{Env, PRD, PYTHON, assert_has, require_program, require_python};

// What an agent does in its checkout.

/// Gives the user work of every kind that exists only once.
fn with_only_copies(env: &Env) {
    env.sh(
        "printf '.env\\ndata/\\n' >.gitignore; echo KEY= >.env.example
        git add -A; git commit -qm settings
        git switch -qc idea; echo idea >idea.txt; git add idea.txt; git commit -qm idea
        git switch -q main; echo stashed >>notes.txt; git stash -q
        echo staged >>notes.txt; git add notes.txt; echo unstaged >>notes.txt; echo draft >draft.txt
        echo KEY=mine >.env; mkdir data; echo rows >data/table",
    );
}

/// Returns all that `with_only_copies` made, with an error message in the place of what is gone.
fn only_copies(env: &Env) -> String {
    env.sh("exec 2>&1; set +e; cat .env data/table draft.txt notes.txt
        git diff --cached; git stash show -p; git show idea; git branch --show-current; true")
}

#[test]
fn an_agent_that_names_the_users_directory_cannot_write_there() {
    in_both_tiers(|env| {
        with_only_copies(&env);
        let before = only_copies(&env);
        let users = env.project.display();
        let mistake =
            format!("echo KEY= >{users}/.env; rm -rf {users}/data; git -C {users} stash clear");
        set_work(
            &env,
            &format!("{mistake}; rm -rf .git; echo tried >$NOTES/tried"),
        );
        run(&env, COMMITTING_LOOP);
        assert_eq!(env.note("tried"), "tried\n");
        assert_eq!(only_copies(&env), before);

        set_work(
            &env,
            "cat .env data/table draft.txt >$NOTES/seen; echo hello >hello.txt",
        );
        run(&env, COMMITTING_LOOP).exits(0);
        assert_eq!(env.note("seen"), "KEY=mine\nrows\ndraft\n");
        assert_eq!(env.committed(), "hello.txt");
        assert_eq!(only_copies(&env), before);
    });
}

#[test]
fn ignored_data_over_the_limit_is_named_and_can_be_read_but_not_written() {
    in_both_tiers(|env| {
        let rows = "row\n".repeat(500_000);
        env.write(".gitignore", "corpus/\n.env\n");
        env.write("corpus/rows", &rows);
        env.write(".env", "KEY=mine\n");
        env.write(
            ".agent/ralph-workflow.toml",
            "[worktree]\ncopy_limit = '1MB'\n",
        );
        let work = "wc -l <corpus/rows >$NOTES/rows
            for it in corpus/rows .env; do (echo more >>$it) && echo $it >>$NOTES/written; done";
        backlog(&env, "A", "true", &format!("{work}; {SLOW_STORY}"));
        let mut run = Run::start(&env, "build");
        let pause = run.pause();
        assert_eq!(env.note("rows").trim(), "500000");
        assert_eq!(env.note("written"), ".env\n");
        assert_has(&run.printed(), "corpus");
        pause.go_on();
        run.finish().exits(0);
        assert!(env.read("corpus/rows") == rows);
        assert_eq!(env.read(".env"), "KEY=mine\n");
        assert_eq!(env.committed(), format!("{PRD}\nA.txt"));
    });
}

#[test]
fn the_agent_that_writes_a_prd_has_its_own_checkout_too() {
    in_both_tiers(|env| {
        with_only_copies(&env);
        let before = only_copies(&env);
        env.agent("prd) cp .env.example .env; git stash clear ;;");
        run(&env, "prd Greetings").exits(0);
        assert_eq!(only_copies(&env), before);
        assert_eq!(env.json(PRD)["stories"][0]["id"], "US-001");
    });
}

/// Activates a virtual environment in which `shop` is installed as `pip install -e` leaves it: by
/// a `.pth` file that names the user's directory. The story breaks `shop`.
fn with_editable_install(env: &mut Env, directory: &str) {
    env.write(".gitignore", ".venv\n__pycache__\n");
    env.write("src/shop.py", "PRICE = 3\n");
    let gate = "python -c 'import shop; assert shop.PRICE == 3'";
    backlog(env, "A", gate, "echo 'PRICE = None' >src/shop.py; claim");
    let venv = env.root.join(directory);
    env.sh(&format!(
        "{PYTHON} -m venv --without-pip {venv:?}
        for it in {venv:?}/lib/*/site-packages; do
            echo $PWD/src >$it/__editable__.shop-1.0.pth; done"
    ));
    env.variables
        .push(("VIRTUAL_ENV", venv.display().to_string()));
    env.variables.push((
        "PATH",
        format!("{}/bin:{}/bin", venv.display(), env.root.display()),
    ));
    env.sh(gate);
}

#[test]
fn an_editable_install_does_not_let_broken_code_pass() {
    require_python();
    for args in ["build --jobs 2", "build --worktree"] {
        in_both_tiers(|mut env| {
            with_editable_install(&mut env, "project/.venv");
            run(&env, args).exits(3);
            assert_eq!(
                env.receipt()["checks"][0]["passed_at_start"],
                true,
                "{args}"
            );
            assert_eq!(env.receipt()["stories"][0]["result"], "blocked", "{args}");
            assert_eq!(stories_in(&env, "--branches"), "", "{args}");
        });
    }
}

#[test]
fn an_editable_install_outside_the_project_does_not_let_broken_code_pass() {
    require_python();
    in_both_tiers(|mut env| {
        with_editable_install(&mut env, "home/venv");
        let output = run(&env, "build --jobs 2");
        // Such an environment is not copied, so the preflight may find that it cannot be used.
        output.exits(if env.attempts("story") == 0 { 2 } else { 3 });
        assert_eq!(stories_in(&env, "--branches"), "");
        assert_eq!(env.read("src/shop.py"), "PRICE = 3\n");
    });
}

// The preflight.

/// Every kind of run stops before its first agent, and names what `gate` lacks.
#[track_caller]
fn check_preflight(env: &Env, gate: &str, missing: &str) {
    env.general("checks = ['sh gate.sh']");
    backlog(env, "A", gate, "touch work.txt");
    for args in [
        PIPELINE,
        LOOP,
        "build",
        "build --jobs 2",
        "build --worktree",
    ] {
        let output = run(env, args).exits(2);
        assert_has(&(output.stdout + &output.stderr), missing);
        assert_eq!(env.note("phases"), "", "{args}");
    }
}

#[test]
fn the_preflight_stops_a_run_whose_check_lacks_a_dependency() {
    require_program("node");
    in_any_tier(|env| {
        env.link(which::which("node").unwrap());
        env.write(
            "package.json",
            r#"{"dependencies": {"absent-package": "1.0.0"}}"#,
        );
        env.write("test.js", "require('absent-package');\n");
        check_preflight(&env, "node test.js", "absent-package");
    });
}

#[test]
fn the_preflight_stops_a_run_whose_check_lacks_an_import() {
    require_python();
    in_any_tier(|env| {
        env.write("check.py", "import absent_library\n");
        check_preflight(&env, &format!("{PYTHON} -B check.py"), "absent_library");
    });
}

#[test]
fn the_preflight_lets_a_run_write_the_module_that_its_task_names() {
    require_python();
    in_any_tier(|env| {
        env.general("checks = ['sh gate.sh']");
        env.write("PROMPT.md", "Write the module `invoices`.\n");
        let gate = format!("{PYTHON} -B -c 'import invoices'");
        backlog(&env, "A", &gate, "touch invoices.py");
        run(&env, PIPELINE).exits(0);
        assert_eq!(env.committed(), "invoices.py");

        env.write(PRD, env.read(PRD).replace("Write A", "Write refunds.py"));
        env.write("gate.sh", gate.replace("invoices", "refunds"));
        env.sh("git commit -qam next");
        set_work(&env, "touch refunds.py");
        run(&env, "build").exits(0);
        assert_eq!(env.committed(), format!("{PRD}\nrefunds.py"));
    });
}

#[test]
fn an_agents_change_to_ralphs_configuration_is_not_delivered() {
    in_both_tiers(|env| {
        env.write(".agent/ralph-workflow.toml", "checks = ['true']\n");
        env.sh("git add -A; git commit -qm settings");
        set_work(
            &env,
            "echo >.agent/ralph-workflow.toml; echo more >>work.txt; git add -A",
        );
        for args in [COMMITTING_LOOP, LOOP] {
            run(&env, args).exits(0);
            assert_eq!(
                env.read(".agent/ralph-workflow.toml"),
                "checks = ['true']\n"
            );
            assert_eq!(env.committed(), "work.txt");
        }
    });
}
