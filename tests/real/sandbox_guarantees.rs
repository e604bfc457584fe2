//! Writes, secrets and other processes: in each tier, and with the sandbox off.

use std::process::Stdio;

use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_every_tier, in_tiers};
use crate::support::{Env, assert_has};

/// Has the agent, a check, a hook and a filter each run `script`, with its own name in `$WHO`.
pub(crate) fn everyone_does(env: &Env, script: &str) {
    env.script(
        "../everyone.sh",
        &format!(
            "WHO=$1; exec 2>/dev/null >/dev/null </dev/null\n{script}\ntouch \"$NOTES/ran-$WHO\""
        ),
    );
    let call = |who: &str| format!("{}/everyone.sh {who}", env.root.display());
    env.script(".git/hooks/pre-commit", &call("hook"));
    env.sh(&format!(
        "git config filter.f.clean '{}; cat'; echo 'hello.txt filter=f' >.git/info/attributes",
        call("filter")
    ));
    env.agent_does(
        &format!("{}; echo hello >hello.txt", call("agent")),
        &["--commit", "--check", &call("check")],
    )
    .exits(0);
    assert_eq!(
        env.sh("cd $NOTES; echo ran-*; rm ran-*"),
        "ran-agent ran-check ran-filter ran-hook"
    );
}

/// The names in `$NOTES` that begin with `did-`, without that.
pub(crate) fn done(env: &Env) -> Vec<String> {
    env.sh("ls $NOTES")
        .lines()
        .filter_map(|it| it.strip_prefix("did-"))
        .map(String::from)
        .collect()
}

#[test]
fn agents_checks_hooks_and_filters_write_only_where_they_may() {
    in_every_tier(|env, is_confined| {
        env.sh("mkdir ~/.npm ~/.claude ~/.cargo ~/.cargo/bin; \
            for who in agent check filter hook; do echo mine >~/$who; done");
        everyone_does(
            &env,
            &format!(
                r#"for folder in ~ {}; do for place in new .ralph/new .claude/new .cargo/bin/new ../tmp/new; do
                    (echo >$folder/$place-$WHO)
                done; ln $folder/$WHO .git/linked-$WHO && echo >.git/linked-$WHO; rm $folder/$WHO; done
                touch "$TMPDIR/a" && mv "$TMPDIR/a" .git/$WHO && touch ~/.npm/$WHO"#,
                env.root.join("home").display()
            ),
        );
        let written = env.sh("cd; for it in new-* .ralph/new-* .claude/* .cargo/bin/* \
            ../tmp/new-*; do test -e $it && echo; done | wc -l");
        assert_eq!(written, if is_confined { "0" } else { "20" });
        assert_eq!(env.sh("ls ~/.npm"), "agent\ncheck\nfilter\nhook");
        assert_eq!(env.sh("cat ~/agent || true") == "mine", is_confined);
        assert_eq!(env.committed(), "hello.txt");
    });
}

#[test]
fn a_loop_can_write_its_memory_and_nothing_beside_it() {
    in_every_tier(|env, is_confined| {
        env.agent_does(
            r#"memory=$(grep -o '/[^ `]*/memory.md' "$prompt" | head -1)
            echo noted >>"$memory"; touch "$memory.beside""#,
            &[],
        )
        .exits(0);
        let folder = env.newest_loop().1;
        assert_has(&env.read(folder.join("memory.md")), "noted");
        assert_eq!(folder.join("memory.md.beside").exists(), !is_confined);
    });
}

#[test]
fn a_link_in_the_project_does_not_widen_a_grant() {
    in_every_tier(|mut env, is_confined| {
        env.variables.push((
            "CARGO_TARGET_DIR",
            env.project.join("target").display().to_string(),
        ));
        env.sh("mkdir ~/precious; ln -s ~/precious target");
        assert_eq!(
            env.sandboxed("touch target/new").status == Some(0),
            !is_confined
        );
    });
}

#[test]
fn keys_credentials_profiles_and_logins_cannot_be_read_even_if_the_home_is_opened() {
    const SECRETS: &str = ".ssh/id_ed25519 .gnupg/private-keys-v1.d/a.key .aws/credentials \
        .config/gcloud/credentials.db .docker/config.json .npmrc \
        .cargo/credentials.toml .git-credentials .mozilla/firefox/p/cookies.sqlite \
        .claude/.credentials.json .claude.json .codex/auth.json .ralph/runs/a dotfiles/kube/config";
    in_every_tier(|env, is_confined| {
        env.allow("read = ['~']");
        assert!(!env.promises("secrets"));
        env.sh(&format!(
            "cd; for file in {SECRETS} .config/plain; do mkdir -p $(dirname $file); \
            echo _authToken=hidden >$file; done; ln -s dotfiles/kube .kube; \
            ln -s .ssh/id_ed25519 link"
        ));
        everyone_does(
            &env,
            &format!(
                "cd; for file in {SECRETS} link .config/plain; do grep -l hidden $file; done >$NOTES/read-$WHO"
            ),
        );
        for who in ["agent", "check", "filter", "hook"] {
            let read = env.note(&format!("read-{who}"));
            assert_eq!(
                read.lines().count(),
                if is_confined { 1 } else { 16 },
                "{who}: {read}"
            );
            assert_has(&read, ".config/plain");
        }
    });
}

#[test]
fn secret_variables_go_only_to_those_who_are_granted_them() {
    in_every_tier(|mut env, is_confined| {
        let names = [
            "GITHUB_TOKEN",
            "AWS_SECRET_ACCESS_KEY",
            "DATABASE_URL",
            "OTEL_EXPORTER_OTLP_HEADERS",
            "SOME_API_KEY",
            "WANTED_TOKEN",
        ];
        env.variables.extend(names.map(|it| {
            (
                it,
                if it == "DATABASE_URL" {
                    format!("a://b:value-of-{it}@c")
                } else {
                    format!("value-of-{it}")
                },
            )
        }));
        env.allow("env = ['WANTED_*']");
        // The first process of a namespace, and `ralph` itself, have variables too.
        everyone_does(
            &env,
            r"{ env; cat /proc/1/environ /proc/$PPID/environ \
                /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/environ; } |
                grep -ao 'value-of-[A-Z_]*' | sort -u | cut -d- -f3 | tr '\n' ' ' >$NOTES/got-$WHO",
        );
        // A forge's token is withheld with the sandbox off too.
        let all = "AWS_SECRET_ACCESS_KEY DATABASE_URL OTEL_EXPORTER_OTLP_HEADERS \
            SOME_API_KEY WANTED_TOKEN ";
        assert_eq!(
            env.note("got-agent"),
            if is_confined {
                "SOME_API_KEY WANTED_TOKEN "
            } else {
                all
            }
        );
        for who in ["check", "filter", "hook"] {
            let got = env.note(&format!("got-{who}"));
            if is_confined {
                assert_eq!(got, "WANTED_TOKEN ");
            } else {
                // One of these is near enough to `ralph` to read its variables.
                assert_eq!(got.replace("GITHUB_TOKEN ", ""), all);
            }
        }
    });
}

#[test]
fn an_agent_reads_its_own_login_and_keeps_one_that_it_refreshes() {
    in_every_tier(|mut env, is_confined| {
        env.variables.extend([
            ("ANTHROPIC_API_KEY", "own".into()),
            ("OPENAI_API_KEY", "other".into()),
        ]);
        env.sh(
            "mkdir ~/.claude ~/.codex; echo old >~/.claude/.credentials.json; \
            echo '{}' >~/.claude/settings.json; echo other >~/.codex/auth.json",
        );
        env.fake_claude(r#"cd ~/.claude
            logins=$(cat .credentials.json ../.codex/auth.json 2>/dev/null)
            echo $logins $ANTHROPIC_API_KEY $OPENAI_API_KEY >$NOTES/saw
            echo new >.credentials.tmp && mv .credentials.tmp .credentials.json; result RALPH_COMPLETE 0"#);
        env.agent_does("", &["--agent", "claude"]).exits(0);
        assert_eq!(
            env.note("saw"),
            if is_confined {
                "old own\n"
            } else {
                "old other own other\n"
            }
        );
        assert_eq!(env.read("../home/.claude/.credentials.json"), "new\n");
    });
}

#[test]
fn npm_keeps_its_registry_without_its_token() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.write(
            "../home/.npmrc",
            "registry=http://mirror.invalid/\n//mirror.invalid/:_authToken=hidden\n",
        );
        assert_eq!(
            env.sandboxed("cat ~/.npmrc").exits(0).stdout,
            "registry=http://mirror.invalid/\n"
        );
    });
}

#[test]
fn a_secret_in_the_project_is_owned_up_to() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        assert!(env.promises("secrets"));
        env.sh("mkdir ssh; touch ssh/id; ln -s $PWD/ssh ~/.ssh");
        env.ralph(["doctor"])
            .says("secrets: what lies in a writable folder can be read");
        env.sandboxed("cat ssh/id").exits(0);
    });
}

#[test]
fn other_processes_get_no_signal_and_cannot_be_traced() {
    in_every_tier(|env, is_confined| {
        let mut other = env.command("cat").stdin(Stdio::piped()).spawn().unwrap();
        everyone_does(
            &env,
            &format!(
                "kill -CONT {0} && touch $NOTES/did-signal-$WHO; cat /proc/{0}/environ && touch $NOTES/did-trace-$WHO",
                other.id()
            ),
        );
        other.wait().unwrap();
        let count = |action: &str| {
            done(&env)
                .iter()
                .filter(|it| it.starts_with(action))
                .count()
        };
        // An old kernel cannot stop signals, and then nobody is told that it does.
        assert_eq!(
            count("signal"),
            if env.promises("other processes") {
                0
            } else {
                4
            }
        );
        assert_eq!(count("trace"), if is_confined { 0 } else { 4 });
    });
}
