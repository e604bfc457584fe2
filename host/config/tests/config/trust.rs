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

#[test]
fn a_clone_turns_on_no_observer_and_redirects_none_until_it_is_trusted() {
    for (asked, trusted) in [
        ("observers.other = true", r#"chat {"room":"mine"} other {}"#),
        ("observers.chat = true", r#"chat {"room":"mine"}"#),
        (
            "observers.chat.room = 'theirs'",
            r#"chat {"room":"theirs"}"#,
        ),
        ("observers.chat = false", ""),
    ] {
        let scratch = Scratch::with(SETTINGS_FILE, asked);
        scratch.write(USER_SETTINGS, "observers.chat.room = 'mine'");
        let observers = || {
            let all = scratch.read().unwrap().observers().into_iter();
            Vec::from_iter(all.map(|it| format!("{} {}", it.name, it.settings))).join(" ")
        };
        assert_eq!(observers(), r#"chat {"room":"mine"}"#, "{asked}");
        assert!(requests_in_words(&scratch)[0].starts_with("set which plugin is told"));
        scratch.trust();
        assert_eq!(observers(), trusted, "{asked}");
        scratch.write(
            SETTINGS_FILE,
            "observers.chat.base_url = 'https://a.invalid'",
        );
        assert_eq!(observers(), r#"chat {"room":"mine"}"#, "{asked}");
    }
}

#[test]
fn a_clones_table_for_a_tracker_needs_trust_only_if_that_makes_requests() {
    // `openrouter` stands for any plugin that has the grant `keys`.
    for (name, users, asked, needs_trust) in [
        ("board", "", "column = 'b'", false),
        ("board", "", "base_url = 'https://a.invalid'", true),
        ("board", "", "api_key_env = 'OTHER'", true),
        (
            "board",
            "base_url = 'https://a.invalid'",
            "column = 'b'",
            true,
        ),
        ("openrouter", "", "column = 'b'", true),
    ] {
        let scratch = Scratch::with(SETTINGS_FILE, format!("[trackers.{name}]\n{asked}"));
        scratch.write(USER_SETTINGS, format!("[trackers.{name}]\n{users}"));
        let tracker = || scratch.read().unwrap().tracker(name, &scratch.machine);
        assert_eq!(tracker().is_err(), needs_trust, "{name} {asked}");
        assert_eq!(scratch.requests().len(), usize::from(needs_trust));
        scratch.trust();
        let key = asked.split(' ').next().unwrap();
        assert!(tracker().unwrap().settings[key].is_string());
    }
}

#[test]
fn a_key_that_is_written_in_place_of_its_variable_is_refused() {
    for (line, is_valid) in [
        ("base_url = 'http://localhost:3000/api'", true),
        ("base_url = 'https://me:hunter2@a.invalid'", false),
        ("base_url = 'a.invalid'", false),
        ("base_url = 1", false),
        ("api_key_env = 'xoxb-hunter2'", false),
    ] {
        for table in ["trackers.a", "observers.a"] {
            let scratch = Scratch::with(USER_SETTINGS, format!("[{table}]\n{line}"));
            assert_eq!(scratch.read().is_ok(), is_valid, "{table} {line}");
        }
    }
}

#[test]
fn a_clones_choice_of_a_tracker_needs_trust_only_if_that_makes_requests() {
    for (name, needs_trust) in [("board", false), ("openrouter", true)] {
        let scratch = Scratch::with(SETTINGS_FILE, format!("general.tracker = '{name}'"));
        let tracker = || scratch.read().unwrap().tracker(name, &scratch.machine);
        assert_eq!(tracker().is_err(), needs_trust, "{name}");
        scratch.trust();
        assert!(tracker().is_ok());
    }
}
