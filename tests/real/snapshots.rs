//! The snapshot store: what it keeps of a file, how much room it takes, and a power cut.

use std::os::unix::fs::MetadataExt;

use crate::support::{Env, Output, assert_has};

const MODES: [&str; 2] = ["", " --in-place"];

fn run(env: &Env, args: &str) -> Output {
    env.in_tier(args, &[""; 0])
}

#[test]
fn a_snapshot_that_a_power_cut_has_left_empty_stops_nothing() {
    for mode in MODES {
        for command in ["resume", "build", "undo --yes"] {
            let env = Env::with_prd();
            env.agent(
                r#"story) echo "$RALPH_STORY" >"$RALPH_STORY.txt"
                [ $RALPH_STORY = B ] && once kill && signal KILL; true ;;"#,
            );
            run(&env, &format!("build{mode}")).gets_killed();
            env.await_supervisors();
            let last = env.records("attempt-started").pop().unwrap()["snapshot"].take();
            let (directory, name) = last.as_str().unwrap().split_at(2);
            let object = env
                .run_dir()
                .join("snapshots/objects")
                .join(directory)
                .join(name);
            env.sh(&format!("rm {object:?}; touch {object:?}"));

            run(&env, command).exits(0).complains("has lost a snapshot");
            let commits = if command == "undo --yes" { "1" } else { "4" };
            assert_eq!(
                env.sh("git rev-list --count HEAD"),
                commits,
                "{command}{mode}"
            );
            assert_eq!(env.status(), "", "{command}{mode}");
        }
    }
}

#[test]
fn a_private_file_stays_private_when_it_is_put_back() {
    for mode in MODES {
        let env = Env::new();
        env.sh("echo key >secret; chmod 600 secret notes.txt");
        let look = "ls -l secret notes.txt | cut -c1-10";
        env.agent(&format!(
            "planning) rm secret; echo x >>notes.txt ;;
            development) {look} >$NOTES/seen; touch hello.txt ;;
            loop) echo x >>secret; echo x >>notes.txt; echo RALPH_COMPLETE ;;"
        ));
        run(&env, &format!("-Q{mode}")).exits(0);
        assert_eq!(env.note("seen"), "-rw-------\n".repeat(2), "{mode}");
        for command in [&format!("run task{mode}"), "undo --yes"] {
            run(&env, command).exits(0);
            assert_eq!(env.sh(look), "-rw-------\n-rw-------", "{command}");
        }
        assert_eq!(env.read("secret"), "key\n");
    }
}

#[test]
fn runs_store_an_unchanged_untracked_file_once() {
    let env = Env::new();
    env.write(
        "data.bin",
        (0..3_000_000).map(|_| fastrand::u8(..)).collect::<Vec<_>>(),
    );
    let id = env.sh("git hash-object data.bin");
    let inodes = ["", "", " --in-place"].map(|mode| {
        run(&env, &format!("run task{mode}")).exits(0);
        let object = env
            .run_dir()
            .join("snapshots/objects")
            .join(&id[..2])
            .join(&id[2..]);
        object.metadata().unwrap().ino()
    });
    assert_eq!(inodes, [inodes[0]; 3]);
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_a_generated_file() {
    let peak_kibibytes = |megabytes: u32| {
        let env = Env::new();
        env.agent(&format!(
            "development) yes 'a generated line' | head -c {megabytes}000000 >generated.txt ;;"
        ));
        let mut ralph = env.spawn(["-Q", "--json"]);
        let status = format!("/proc/{}/status", ralph.id());
        let mut peak = 0_u64;
        for _ in std::io::BufRead::lines(std::io::BufReader::new(ralph.stdout.take().unwrap())) {
            let text = std::fs::read_to_string(&status).unwrap_or_default();
            let figure = text
                .split("VmHWM:")
                .nth(1)
                .and_then(|it| it.split_whitespace().next());
            peak = figure.map_or(peak, |it| it.parse().unwrap());
        }
        assert!(ralph.wait().unwrap().success());
        assert_eq!(env.committed(), "generated.txt");
        peak
    };
    // The first run may have to compile the plugins.
    let [_, small, large] = [1, 1, 200].map(peak_kibibytes);
    assert!(
        large < small + 20_000,
        "{small} KiB, and {large} KiB with the large file"
    );
}

#[test]
fn a_reload_after_a_crash_in_place_keeps_the_checks_that_an_agent_may_have_removed() {
    for command in ["resume --reload", "build --in-place --check true"] {
        let env = Env::with_prd();
        env.general("checks = ['test ! -e A.txt']");
        env.agent(
            "story) touch $RALPH_STORY.txt
            once kill && : >.agent/ralph-workflow.toml && signal KILL; true ;;",
        );
        run(&env, "build 1 --in-place --sandbox off").gets_killed();
        run(&env, command);
        assert_has(&env.receipt()["checks"].to_string(), "test ! -e A.txt");
        assert!(!env.subjects().contains("feat: write A"), "{command}");
    }
}
