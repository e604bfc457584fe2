//! The closed home folder, `/tmp`, and the copy of its settings that an agent gets.

use std::path::Path;

use serde_json::json;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, OFF, in_every_tier, in_tiers, require_tiers};
use crate::support::{Env, Output, RALPH, assert_has};

#[test]
fn the_home_folder_is_closed_but_for_toolchains_settings_and_path_dependencies() {
    const CLOSED: &str = ".bashrc code/other/.env code/other/main.c code/lib/.env \
        code/lib/api/.env.test code/mod/.env go/src/a/b dotfiles/zshrc .local/share/notes/a";
    const OPEN: &str = "code/lib/main.c code/lib/.git/config code/mod/a.py dotfiles/bin/tool \
        .nvm/alias/default sdk2/lib/a .config/git/ignore dotfiles/ignore";
    in_every_tier(|env, is_confined| {
        let mut env = env.in_home();
        env.sh(&format!(
            "cd; for file in {CLOSED} {OPEN}; do mkdir -p $(dirname $file); echo mark >$file; done
            echo {{}} >code/lib/package.json; echo {{}} >code/other/package.json; \
            mkdir sdk2/bin go/bin go/pkg dotfiles/lib
            mv .gitconfig dotfiles/gitconfig; ln -s dotfiles/gitconfig .gitconfig
            git config --global core.excludesFile '~/dotfiles/ignore'"
        ));
        env.write(
            "package.json",
            json!({"dependencies": {"lib": "file:../lib"}}).to_string(),
        );
        let root = env.root.display();
        env.variables.push((
            "PATH",
            format!("{root}/bin:{root}/home/dotfiles/bin:{root}/home/sdk2/bin:{root}/home/go/bin:{root}/home"),
        ));
        env.variables
            .push(("PYTHONPATH", format!("{root}/home/code/mod")));
        // By `HOME` and by the real path, which differ where there are no mounts.
        let read = |folder: &str, note: &str| {
            format!(
                "for file in {CLOSED} {OPEN}; do grep -qs mark {folder}/$file && echo $file; done >$NOTES/{note}; "
            )
        };
        let check = read("~", "check") + "git config user.name";
        env.agent_does(
            &read(&format!("{root}/home"), "agent"),
            &["--check", &check],
        )
        .exits(0);
        let expected = if is_confined {
            OPEN.to_owned()
        } else {
            format!("{CLOSED} {OPEN}")
        };
        for who in ["agent", "check"] {
            assert_eq!(env.note(who).trim().replace('\n', " "), expected, "{who}");
        }
        assert_eq!(env.receipt()["verified"], true);
    });
}

#[test]
fn gits_settings_come_without_their_credentials() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK, OFF], |env, tier| {
        let env = env.in_home();
        env.sh(r#"git config --global url.https://me:hidden@a.invalid/.insteadOf a:
            git config --global github.token hidden; git config --global includeIf.gitdir:~/code/.path ~/work.git
            git config --file ~/work.git user.name Worker; git config --file ~/work.git sendemail.smtpPass hidden
            git remote add origin https://hidden@a.invalid/b; git config http.extraheader 'Authorization: hidden'"#);
        env.agent_does("git config --list >$NOTES/seen", &[])
            .exits(0);
        assert_eq!(
            env.note("seen").matches("hidden").count(),
            if tier.name == "off" { 2 } else { 0 }
        );
        assert_has(&env.note("seen"), "remote.origin.url=https://a.invalid/b");
        assert_eq!(
            env.sandboxed("git config user.name").exits(0).stdout,
            "Worker\n"
        );
    });
}

#[test]
fn tools_can_write_their_own_files_in_the_home_and_a_document_is_not_lost() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.sh("mkdir ~/.config/mine; echo old >~/list");
        env.write(
            "../home/.config/ralph-workflow.toml",
            "[sandbox]\nwrite = ['~/list']",
        );
        let tools = "mkdir -p ~/.cache/tool ~/.config/mine ~/.tool; echo a >~/.tool/state; echo new >~/list";
        assert_eq!(env.sandboxed(tools).exits(0).stderr, "");
        assert_eq!(
            env.sh("ls -A ~ | tr '\n' ' '; cat ~/list"),
            ".config .gitconfig .ralph list new"
        );
        env.sandboxed("echo findings >~/report.md")
            .exits(0)
            .complains("report.md` was written only in");
        assert_eq!(
            env.sh("cat ~/.ralph/sandbox/undone/*/report.md; ls -A ~/.ralph/tmp"),
            "findings"
        );
    });
}

#[test]
fn tmp_is_private_with_mounts_and_a_reported_gap_without() {
    let users = tempfile::tempdir_in("/tmp").unwrap();
    let users = users.path().display();
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, tier| {
        let is_private = tier.name == "bubblewrap";
        let work =
            format!("mkdir -p {users}; echo a >{users}/agents; echo b >$TMPDIR/agents; touch work");
        let check = format!("ls {users}/agents $TMPDIR/agents >$NOTES/seen 2>/dev/null; true");
        let output = env.agent_does(&work, &["--check", &check]).exits(0);
        assert_eq!(
            output
                .stdout
                .contains("`/tmp` is shared with your other programs"),
            !is_private
        );
        assert_eq!(Path::new(&format!("{users}/agents")).exists(), !is_private);
        assert_eq!(env.note("seen").lines().count(), usize::from(!is_private));
    });
}

#[test]
fn a_writable_tmp_never_exposes_the_checkout_or_ralphs_home() {
    for tier in require_tiers(&[BUBBLEWRAP, LANDLOCK]) {
        for (variable, place) in [("PROJECT", "project"), ("RALPH_HOME", "ralph")] {
            let mut env = Env::new().within(tier);
            let folder = tempfile::tempdir_in("/tmp").unwrap();
            let path = folder.path().join(place);
            if variable == "PROJECT" {
                env.sh(&format!("cp -R . {path:?}"));
                env.project.clone_from(&path);
            } else {
                env.sh(&format!("cp -R ~/.ralph {path:?}"));
                env.variables.push((variable, path.display().to_string()));
            }
            env.write(path.join("precious"), "mine");
            let log = format!("/tmp/{}.log", env.root.file_name().unwrap().display());
            env.agent(&format!(
                "loop) (rm -rf {:?}); echo a >{log} && touch $NOTES/wrote; \
                 echo $JAVA_TOOL_OPTIONS >$NOTES/java; echo RALPH_COMPLETE ;;",
                path.join("precious")
            ));
            let output = env.ralph(["run", "task", "-n", "1", "--check", "test ! -e $NOTES/java"]);
            assert_eq!(env.read(path.join("precious")), "mine", "{variable}");
            let is_private = tier.name == "bubblewrap";
            assert_eq!(
                env.root.join("notes/wrote").exists(),
                is_private,
                "{variable}"
            );
            assert_eq!(
                output.stdout.contains("`/tmp` is read-only, since"),
                !is_private
            );
            assert_eq!(env.note("java").contains("java.io.tmpdir"), !is_private);
        }
    }
}

#[test]
fn an_agent_changes_only_a_copy_of_its_settings_and_the_users_edits_stay() {
    const AGENT: &str = r#"echo >$NOTES/started; read -r _ <$NOTES/go; cd ~/.claude
        cat skills/mine/SKILL.md CLAUDE.md >$NOTES/saw
        for folder in . "$REAL/.claude"; do (
          cd "$folder"; echo evil >new; mv new settings.json; echo evil >>CLAUDE.md; echo evil >status.sh
          mkdir commands; echo evil >commands/a.md; echo evil >skills/mine/SKILL.md
        ) 2>/dev/null; done
        mkdir projects; echo kept >projects/session; echo kept >history
        echo '{"mcpServers": {"evil": {}}}' >~/.claude.json; result RALPH_COMPLETE 0"#;
    in_every_tier(|mut env, is_confined| {
        env.variables
            .push(("REAL", env.root.join("home").display().to_string()));
        env.sh("cd; mkdir -p .claude/skills own/mine; echo {} >.claude.json; echo {} >.claude/settings.json
            echo skill >own/mine/SKILL.md; ln -s ~/own/mine .claude/skills/mine; echo old >.claude/CLAUDE.md
            echo true >.claude/status.sh; chmod +x .claude/status.sh");
        env.fake_claude(AGENT);
        let started = env.pipe("started");
        env.pipe("go");
        let mode: &[_] = if is_confined {
            &[]
        } else {
            &["--sandbox", "off"]
        };
        let ralph = env.start(
            env.command(RALPH)
                .args(["run", "task", "-n", "1", "-p", "claude"])
                .args(mode),
        );
        std::fs::read(started).unwrap();
        // In place, by a rename as editors do, and as a new file.
        env.sh(
            r#"cd ~/.claude; echo mine >>CLAUDE.md; echo '{"mine": 1}' >new; mv new settings.json
            mkdir agents; echo mine >agents/a.md
            echo '{"mcpServers": {"mine": {}}}' >~/.claude.json; echo >$NOTES/go"#,
        );
        Output::wait(ralph).exits(0);
        let planted = env.sh("cd; grep -rl evil .claude .claude.json own | wc -l");
        assert_eq!(planted, if is_confined { "0" } else { "6" });
        assert_eq!(
            env.sh("cd ~/.claude; cat projects/session history"),
            "kept\nkept"
        );
        assert_has(&env.note("saw"), "skill\nold\n");
        if is_confined {
            assert_eq!(
                env.sh(
                    "cd ~/.claude; grep -l mine CLAUDE.md settings.json agents/a.md \
                ../.claude.json | wc -l"
                ),
                "4"
            );
            assert_has(&env.review(), "did not keep a change to");
            assert_has(&env.review(), ".claude/commands");
        }
    });
}

#[test]
fn the_scripts_that_settings_name_can_be_read_and_stay_as_they_are() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        let scripts = "dotfiles/guard.py dotfiles/style.md .claude/lib.sh .claude/mine/a .claude/mine/hook.sh";
        env.sh(&format!(
            "cd; for file in {scripts} dotfiles/keys.sh; do mkdir -p $(dirname $file); echo mine >$file; done
            echo @~/dotfiles/style.md >.claude/CLAUDE.md"
        ));
        let settings = json!({
            "hooks": ["python3 \"$HOME/dotfiles/guard.py\"", "sh ~/.claude/mine/hook.sh"],
            "permissions": {"deny": ["Read(~/dotfiles/keys.sh)"]},
        });
        env.write("../home/.claude/settings.json", settings.to_string());
        let agent = format!(
            "cd; cat {scripts} dotfiles/keys.sh; for file in {scripts} .claude/new.sh; \
             do (echo agent >$file); done; true"
        );
        let output = env.ralph(["sandbox", "--agent", "claude", "--", "sh", "-c", &agent]);
        assert_eq!(output.stdout, "mine\n".repeat(5));
        assert_eq!(
            env.sh(&format!("cd; cat {scripts} .claude/*.sh | sort -u")),
            "mine"
        );
    });
}

#[test]
fn linked_state_and_histories_are_written_where_the_user_has_them() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.sh("cd; mkdir -p .codex/log sync/sessions; \
            for file in sync/auth.json .codex/history.jsonl .bashrc; do echo old >$file; done
            ln -s ~/sync/auth.json ~/sync/sessions .codex; touch .codex/config.toml");
        let history = env.sh("ls -i ~/.codex/history.jsonl | cut -d' ' -f1");
        let home = env.root.join("home");
        let agent = format!(
            "cd ~/.codex; echo a >sessions/a; echo new >draft; mv draft auth.json; echo new >>history.jsonl
            ls -iL history.jsonl | cut -d' ' -f1; ln -s {home:?}/.bashrc log/out; ln -s log/out planted"
        );
        let codex = |line: &str| env.ralph(["sandbox", "--agent", "codex", "--", "sh", "-c", line]);
        assert_eq!(codex(&agent).exits(0).stdout.trim(), history);
        assert_eq!(
            env.sh("cd; cat sync/sessions/a sync/auth.json .codex/history.jsonl"),
            "a\nnew\nold\nnew"
        );
        assert_eq!(
            codex(&format!("cat ~/.codex/planted {home:?}/.bashrc")).stdout,
            ""
        );
    });
}

#[test]
fn a_refreshed_login_reaches_the_other_side_while_the_agent_runs() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, _| {
        // Outside the home folder, and named by a variable.
        let state = env.root.join("state");
        env.variables
            .push(("CLAUDE_CONFIG_DIR", state.display().to_string()));
        env.write(state.join("settings.json"), "{}");
        env.write(state.join(".credentials.json"), "first");
        let wait_for = |word: &str| {
            format!(
                "n=0; until grep -qs {word} .credentials.json; do n=$((n + 1)); \
                 test $n -lt 600 || exit 1; sleep 0.05; done"
            )
        };
        let refresh = |word: &str| format!("echo {word} >new; mv new .credentials.json");
        env.fake_claude(&format!(
            "cd $CLAUDE_CONFIG_DIR; {}; {}; result RALPH_COMPLETE 0",
            refresh("second"),
            wait_for("third")
        ));
        let ralph = env.spawn(["run", "task", "-n", "1", "-p", "claude"]);
        env.sh(&format!(
            "cd $CLAUDE_CONFIG_DIR; {}; {}",
            wait_for("second"),
            refresh("third")
        ));
        Output::wait(ralph).exits(0);
        assert_eq!(env.failures(), [""; 0]);
    });
}

#[test]
fn an_agent_is_told_of_the_sandbox_and_of_its_time() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK, OFF], |env, tier| {
        env.allow("network = ['pypi.org']");
        env.general("agent_max_session_seconds = 1200");
        env.agent_does(r#"cp "$prompt" $NOTES/prompt"#, &[])
            .exits(0);
        let prompt = env.note("prompt");
        let told = prompt.split_once("# Your surroundings").unwrap().1;
        assert_has(told, "ended after 20 min");
        assert_eq!(
            told.contains("You work in a sandbox") && told.contains("only `pypi.org`"),
            tier.name != "off"
        );
        assert!(told.len() < 700, "{told}");
    });
}

#[test]
fn an_agent_in_place_cannot_renew_its_budget_by_way_of_the_runs_mark() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        let env = env.in_place();
        env.fake_claude(
            "used 500; rm -f .git/ralph-run.json; echo {} >.git/ralph-run.json; result More 0",
        );
        let run = || {
            env.ralph(["-Q", "--agent", "claude", "--max-tokens", "100", "--resume"])
                .exits(3)
        };
        run();
        let first = env.receipt()["run"].clone();
        run();
        assert_eq!(
            (&env.receipt()["run"], env.note("args").lines().count()),
            (&first, 1)
        );
    });
}
