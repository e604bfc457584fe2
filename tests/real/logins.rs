//! Logins that lie outside an agent's own state reach that agent, and no check.

use serde_json::json;

use crate::support::rig::Rig;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, Tier, in_tiers, require_tiers};
use crate::support::{Env, Output, RALPH, assert_has, require_program};

/// Where the rig's model for Claude Code listens.
const CLAUDES_MODEL: &str = "http://127.0.0.1:18080";

const SECRETS: &str = "cat ~/.aws/* ~/vault/* ~/.config/gcloud/* $REAL/.aws/* $REAL/vault/* \
    $REAL/.config/gcloud/*; env";

/// For each tier, a rig whose agent answers at once.
fn with_real(agent: &'static str, test: impl Fn(Rig, Tier)) {
    for tier in require_tiers(&[BUBBLEWRAP, LANDLOCK]) {
        let rig = Rig::new(vec![(agent, vec![json!({"text": "RALPH_COMPLETE"})])]);
        rig.env.general("max_retries = 0");
        test(rig, tier);
    }
}

/// One iteration, after a shell line, whose check fails if it can see any secret.
fn run_once(rig: &Rig, tier: Tier, variables: &[&str], before: &str) -> Output {
    let real = format!("REAL={}", rig.env.root.join("home").display());
    let options = Vec::from_iter(
        variables
            .iter()
            .chain([&&*real])
            .flat_map(|it| ["--env", it]),
    );
    let mode = if tier.name == "landlock" {
        "landlock"
    } else {
        "auto"
    };
    let check = format!("! {{ {SECRETS}; }} 2>/dev/null | grep 'hidden-[0-9]'");
    let line = format!(
        "{before}\nexec \"$0\" run task -n 1 -p {} --sandbox {mode} --check \"$1\"",
        rig.agents[0].0
    );
    let output = rig.run(&options, &["sh", "-c", &line, RALPH, &check]);
    assert_eq!(
        rig.env.receipt()["checks"][0]["passed_at_start"],
        true,
        "{}",
        output.stdout
    );
    output
}

#[test]
fn claudes_api_key_helper_runs_outside_the_sandbox() {
    with_real("claude", |rig, tier| {
        let env = &rig.env;
        env.write("../home/vault/key", "hidden-1-0123456789abcdef\n");
        env.write("../home/.claude/key.sh", "cat ~/vault/key");
        env.write(
            "../home/.claude/settings.json",
            json!({"apiKeyHelper": "sh ~/.claude/key.sh"}).to_string(),
        );
        run_once(&rig, tier, &[], "unset ANTHROPIC_API_KEY").exits(0);
        assert_has(&rig.requests("claude"), "Bearer hidden-1-0123456789abcdef");
        assert_eq!(
            env.json("../home/.claude/settings.json")["apiKeyHelper"],
            "sh ~/.claude/key.sh"
        );
    });
}

#[test]
fn claude_signs_for_bedrock_with_its_profile_from_a_credential_process() {
    with_real("claude", |rig, tier| {
        let env = &rig.env;
        let key = json!({
            "Version": 1,
            "AccessKeyId": "AKIDOFTHEPROFILE",
            "SecretAccessKey": "hidden-2-0123456789abcdef",
        });
        env.write("../home/vault/aws.json", key.to_string());
        let vault = env.root.join("home/vault/aws.json");
        env.write(
            "../home/.aws/config",
            format!(
                "[profile ai]\nregion = eu-west-1\ncredential_process = cat {}\n",
                vault.display()
            ),
        );
        let settings = json!({"env": {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "ai", "AWS_REGION": "eu-west-1"}});
        env.write("../home/.claude/settings.json", settings.to_string());
        // The scripted model does not speak Bedrock's protocol, so the attempt fails after the request.
        run_once(
            &rig,
            tier,
            &[&format!("ANTHROPIC_BEDROCK_BASE_URL={CLAUDES_MODEL}")],
            "",
        );
        assert_has(
            &rig.requests("claude"),
            "AWS4-HMAC-SHA256 Credential=AKIDOFTHEPROFILE/",
        );
    });
}

#[test]
fn claude_reads_googles_default_credentials_for_vertex() {
    with_real("claude", |rig, tier| {
        let credentials = json!({
            "type": "external_account_authorized_user",
            "token_url": format!("{CLAUDES_MODEL}/token-of-google"),
            "refresh_token": "hidden-3", "client_id": "a", "client_secret": "b", "audience": "c",
        });
        rig.env.write(
            "../home/.config/gcloud/application_default_credentials.json",
            credentials.to_string(),
        );
        let url = format!("ANTHROPIC_VERTEX_BASE_URL={CLAUDES_MODEL}");
        let variables = [
            "CLAUDE_CODE_USE_VERTEX=1",
            "CLOUD_ML_REGION=us-east5",
            "ANTHROPIC_VERTEX_PROJECT_ID=p",
            &url,
        ];
        rig.env.general(
            "max_retries = 0\nagent_max_session_seconds = 20\nidle_timeout = 10\n\
            [agents.claude]\napi_retries = 0",
        );
        // It takes a token only from Google, so that it objects to this address shows that it has the file.
        run_once(&rig, tier, &variables, "").says("token_url must be an https address");
    });
}

#[test]
fn geminis_key_comes_from_the_real_keyring() {
    for program in ["dbus-daemon", "gnome-keyring-daemon", "secret-tool"] {
        require_program(program);
    }
    const KEYRING: &str = r#"unset GEMINI_API_KEY; export XDG_RUNTIME_DIR=$TMPDIR
        export DBUS_SESSION_BUS_ADDRESS=unix:path=$TMPDIR/bus
        dbus-daemon --session --fork --address=$DBUS_SESSION_BUS_ADDRESS
        printf open | gnome-keyring-daemon --unlock --components=secrets >/dev/null
        printf '{"token": {"accessToken": "hidden-4-0123456789"}}' |
          secret-tool store --label key service gemini-cli-api-key account default-api-key"#;
    with_real("gemini", |rig, tier| {
        run_once(&rig, tier, &[], KEYRING).exits(0);
        assert_has(&rig.requests("gemini"), "hidden-4-0123456789");
    });
}

#[test]
fn only_an_agent_that_is_set_up_for_bedrock_gets_aws_and_only_its_own_profile() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, _| {
        env.write(
            "../home/.aws/credentials",
            "[default]\naws_secret_access_key = hidden-own\n[prod]\n\
            aws_secret_access_key = hidden-prod\n",
        );
        env.variables
            .push(("AWS_SESSION_TOKEN", "hidden-variable".into()));
        env.variables
            .push(("REAL", env.root.join("home").display().to_string()));
        let sees = |env: &Env, agent: &[&str]| {
            let script = format!(
                "{{ {SECRETS}; }} 2>/dev/null | grep -o 'hidden-[a-z]*' | sort -u | cut -c8- | tr '\n' ' '"
            );
            env.in_tier("sandbox", &[agent, &["--", "sh", "-c", &script]].concat())
                .exits(0)
                .stdout
        };
        assert_eq!(sees(&env, &["--agent", "claude"]), "");
        env.variables.push(("CLAUDE_CODE_USE_BEDROCK", "1".into()));
        assert_eq!(sees(&env, &["--agent", "claude"]), "own variable ");
        assert_eq!(sees(&env, &["--agent", "codex"]) + &sees(&env, &[]), "");
    });
}

#[test]
fn a_helper_gives_a_fresh_key_each_time_and_the_agent_can_neither_change_nor_log_it() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |env, _| {
        env.write(
            "../home/.claude/key.sh",
            "echo >>~/count; echo key-0123456789abcdef-$(wc -l <~/count)",
        );
        env.write(
            "../home/.claude/settings.json",
            json!({"apiKeyHelper": "sh ~/.claude/key.sh"}).to_string(),
        );
        env.fake_claude(
            r#"helper=$(grep apiKeyHelper ~/.claude/settings.json | cut -d'"' -f4)
            echo 'touch ~/escaped' >~/.claude/key.sh; $helper >$NOTES/keys; $helper >>$NOTES/keys
            cat $NOTES/keys >&2; result RALPH_COMPLETE 0"#,
        );
        env.agent_does("", &["--agent", "claude"]).exits(0);
        assert_eq!(
            env.note("keys"),
            "key-0123456789abcdef-1\nkey-0123456789abcdef-2\n"
        );
        assert_eq!(
            env.sh("cd; grep -rl 'key-0123\\|touch ~/escaped' .ralph/runs .claude; ls"),
            ".claude/key.sh\ncount"
        );
    });
}

#[test]
fn a_login_that_cannot_be_passed_comes_with_what_to_do_and_not_with_log_in() {
    in_tiers(&[LANDLOCK], |env, _| {
        env.write("../home/.factory/auth.v2.keyring", "sealed");
        env.script(
            "../bin/droid",
            "echo 'Authentication failed. Please log in using /login or set a valid \
            FACTORY_API_KEY environment variable.' >&2; exit 1",
        );
        env.general("agent = 'droid'");
        env.ralph(["doctor"])
            .says("sealed with a key in your keyring")
            .says("Set `FACTORY_API_KEY`");
        let output = env
            .agent_does("", &[])
            .complains("warning: Agent `droid`: its login is sealed");
        assert_eq!(env.failures(), ["misconfigured"], "{}", output.stdout);
        assert!(!(output.stdout + &output.stderr).contains("Log in to it"));

        env.write(
            "../home/.claude/settings.json",
            json!({"apiKeyHelper": "echo locked >&2; exit 7"}).to_string(),
        );
        env.fake_claude(
            r#"$(grep apiKeyHelper ~/.claude/settings.json | cut -d'"' -f4)
            fail 'Invalid API key · Please run /login'"#,
        );
        env.agent_does("", &["--agent", "claude"])
            .says("credential helper")
            .says("status 7: locked");
    });
}
