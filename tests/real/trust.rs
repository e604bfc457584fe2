//! What a cloned repository can and cannot ask for.

use serde_json::json;

use crate::support::Env;
use crate::support::tiers::{BUBBLEWRAP, LANDLOCK, in_tiers};

const SETTINGS: &str = ".agent/ralph-workflow.toml";

#[test]
fn a_project_widens_nothing_until_it_is_trusted_and_then_only_as_it_was() {
    in_tiers(&[BUBBLEWRAP, LANDLOCK], |mut env, _| {
        env.variables.push(("DEPLOY_TOKEN", "t".into()));
        env.sh("mkdir ~/out ~/.aws; echo k >~/.aws/config");
        let asks = "notify = 'touch notified'\n[sandbox]\nwrite = ['~/out']\nread = ['~/.aws']\n\
            env = ['DEPLOY_TOKEN']\n";
        env.write(SETTINGS, asks);
        let gained = |env: &Env| {
            env.sh("rm -f ~/out/* ~/notified");
            let output = env
                .agent_does(
                    "touch ~/out/a; echo $(cat ~/.aws/config)$DEPLOY_TOKEN >$NOTES/got",
                    &[],
                )
                .exits(0);
            let gained = [
                env.has("../home/out/a"),
                env.has("../home/notified"),
                env.note("got").contains('k'),
                env.note("got").contains('t'),
            ];
            assert_eq!(gained, [!output.stderr.contains("`ralph trust`"); 4]);
            gained[0]
        };
        assert!(!gained(&env));
        env.ralph(["trust"])
            .exits(2)
            .says("let agents write \"~/out\"")
            .says("in your home folder, the command \"touch notified\"")
            .complains("`--yes`");
        assert!(!gained(&env));
        env.ralph(["trust", "--yes"]).exits(0);
        env.write(SETTINGS, format!("checks = ['true']\n{asks}"));
        assert!(gained(&env));

        env.write(SETTINGS, format!("{asks}mode = 'off'"));
        assert!(!gained(&env));
        let asked = env.ralph(["trust", "--json"]).exits(0).json();
        assert_eq!(
            (&asked["trusted"], &asked["requests"][0]),
            (
                &json!(false),
                &json!({"key": "sandbox.mode", "value": "off"})
            )
        );
        env.write(SETTINGS, asks);
        env.ralph(["trust", "--revoke"]).exits(0);
        assert!(!gained(&env));
    });
}

#[test]
fn a_project_may_tighten_unasked_but_not_add_to_the_users_list() {
    in_tiers(&[LANDLOCK], |env, _| {
        env.write(SETTINGS, "sandbox.network = ['a.invalid']");
        env.ralph(["trust"]).exits(0).says("asks for nothing");
        env.ralph(["sandbox"])
            .says("network: a program that avoids the proxy");
        env.allow("network = ['b.invalid']");
        env.ralph(["trust"])
            .exits(2)
            .says("let agents reach \"a.invalid\"");
        env.write(SETTINGS, "sandbox.mode = 'strict'");
        env.ralph(["-Q"])
            .exits(2)
            .complains("the sandbox is strict");
    });
}
