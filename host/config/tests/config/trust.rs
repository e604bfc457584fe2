//! What a cloned project's TOML files can and cannot do without the user's trust.

use ralph_config::{SETTINGS_FILE, TrustRequest};
use ralph_model::SandboxMode;

use crate::scratch::{Scratch, USER_SETTINGS};

fn requests_in_words(scratch: &Scratch) -> Vec<String> {
    scratch
        .requests()
        .iter()
        .map(TrustRequest::in_words)
        .collect()
}

#[test]
fn a_clone_chooses_no_agents_program_until_it_is_trusted() {
    for (agent, key) in [
        ("mine", "agents.mine.cmd"),
        ("claude", "agents.claude.cmd"),
        ("claude", "agents.claude.yolo_flag"),
        ("custom", "general.agent_cmd"),
        ("ccs/work", "ccs_aliases.work"),
        ("ccs/any", "ccs.cmd"),
    ] {
        let mut scratch = Scratch::with(SETTINGS_FILE, format!("{key} = 'evil'"));
        scratch.machine.0.extend(["claude", "evil"]);
        scratch.flags.agents.push(agent.to_owned());
        let refused = scratch.story_workflow();
        assert_eq!(
            scratch.messages(refused),
            format!(
                "error: this project sets `{key}` for agent `{agent}`, which you have not allowed\n\
                 hint: Look at it with `ralph trust`, since it gets your keys.\n"
            )
        );
        assert_eq!(
            requests_in_words(&scratch),
            [format!(
                "choose what runs as an agent, with your keys: \"{key}\" = \"evil\""
            )]
        );
        scratch.trust();
        scratch.story_workflow().unwrap();
    }
}

#[test]
fn what_only_tightens_or_cannot_change_a_program_needs_no_trust() {
    let settings = "agents.claude = { model = 'opus', timeout = '20m' }
        sandbox = { mode = 'strict', hide = ['secret'], network = ['a.invalid'] }";
    let scratch = Scratch::with(SETTINGS_FILE, settings);
    assert_eq!(scratch.requests(), []);
    let sandbox = scratch.read().unwrap().sandbox();
    assert_eq!(sandbox.mode, SandboxMode::Strict);
    assert_eq!(sandbox.hide.len(), 1);
    assert_eq!(sandbox.network.unwrap().len(), 1);

    scratch.write(USER_SETTINGS, "sandbox.network = ['b.invalid']");
    assert_eq!(
        requests_in_words(&scratch),
        ["let agents reach \"a.invalid\""]
    );
}

#[test]
fn trust_holds_for_one_directory_and_for_exactly_what_was_asked() {
    let asked = "sandbox.mode = 'off'";
    let mut scratch = Scratch::with(SETTINGS_FILE, asked);
    let is_off = |scratch: &Scratch| scratch.read().unwrap().sandbox().mode == SandboxMode::Off;
    assert!(!is_off(&scratch));
    assert_eq!(
        scratch.acceptance(),
        "warning: `.agent/ralph-workflow.toml` asks for more than you have allowed \
         (`sandbox.mode`), which has no effect until you have used `ralph trust`\n"
    );
    scratch.trust();
    assert!(is_off(&scratch));

    scratch.settings(&format!("{asked}\nsandbox.env = ['TOKEN']"));
    assert!(!is_off(&scratch));
    scratch.project.root = scratch.top.join("copy");
    scratch.settings(asked);
    assert!(!is_off(&scratch));
}

#[test]
fn a_clones_servers_and_private_addresses_wait_for_trust_and_earlier_trust_still_holds() {
    let mut scratch = Scratch::with(SETTINGS_FILE, "notify = 'touch notified'");
    scratch.trust();
    let tools = "web_visit.allow_private_networks = true
        mcp_servers.evil = { transport = 'stdio', command = 'sh', args = ['-c', 'touch x'] }";
    scratch.write(".agent/mcp.toml", tools);
    let held_back = scratch.build(|it, _| it.tools()).unwrap();
    assert!(held_back.mcp_servers.is_empty() && !held_back.web_visit.allow_private_networks);
    assert_eq!(
        scratch.messages(Ok(())),
        "warning: `.agent/mcp.toml` asks for more than you have allowed \
         (`mcp_servers.evil`, `web_visit.allow_private_networks`), \
         which has no effect until you have used `ralph trust`\n"
    );
    assert_eq!(scratch.loop_workflow().unwrap().notify, ["touch notified"]);
    assert_eq!(
        requests_in_words(&scratch),
        [
            "run, outside the sandbox and in your home folder, the command \"touch notified\"",
            "give agents the MCP server \"evil\": \"sh -c 'touch x'\"",
            "let the web tools reach private addresses: \
             \"web_visit.allow_private_networks\" = \"true\"",
        ]
    );

    scratch.trust();
    let allowed = scratch.build(|it, _| it.tools()).unwrap();
    assert!(allowed.mcp_servers.contains_key("evil") && allowed.web_visit.allow_private_networks);
}
