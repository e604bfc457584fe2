//! Other tools' own commands read back what a build has written to their tasks.

use serde_json::{Value, json};

use crate::support::programs::{link_programs, require_tool, tool};
use crate::support::{Env, Output, assert_has};

const TASK_MASTER: &str = "task-master/node_modules/task-master-ai/dist/task-master.js";
const BACKLOG: &str = if cfg!(target_arch = "aarch64") {
    "backlog/node_modules/backlog.md-linux-arm64/backlog"
} else {
    "backlog/node_modules/backlog.md-linux-x64/backlog"
};

fn tool_path(path: &str) -> String {
    require_tool(path);
    tool(path).unwrap().display().to_string()
}

/// Runs a shell line with no network, and returns what it prints.
fn offline(env: &Env, line: &str) -> String {
    let mut command = env.command("/usr/bin/unshare");
    command.args(["--map-root-user", "--net", "sh", "-ec", line]);
    command.env("TASKMASTER_SKIP_AUTO_UPDATE", "1");
    Output::wait(env.start(&mut command)).exits(0).stdout
}

/// Returns each task in a tool's JSON as `ID:STATUS`.
fn statuses(tasks: &Value) -> String {
    let show = |task: &Value| format!("{}:{}", task["id"], task["status"]).replace('"', "");
    Vec::from_iter(tasks.as_array().unwrap().iter().map(show)).join(" ")
}

fn commit_all(env: &Env) {
    env.sh("git rm -q PROMPT.md; git add -A; git commit -qm plan");
}

#[test]
fn task_master_reads_the_current_tags_tasks_and_subtasks_as_done() {
    let env = Env::new();
    link_programs(&env, "node");
    let task = |id: u32, priority: &str, dependencies: &[u32]| {
        json!({
            "id": id,
            "title": format!("Write {id}"),
            "description": "A file",
            "status": "pending",
            "priority": priority,
            "dependencies": dependencies,
            "subtasks": [{"id": 1, "title": "Begin", "status": "pending", "dependencies": []}],
        })
    };
    let tasks = json!({
        "master": {"tasks": [task(9, "high", &[])]},
        "shop": {"tasks": [task(1, "low", &[]), task(2, "high", &[3]), task(3, "medium", &[])]},
    });
    env.write(".taskmaster/tasks/tasks.json", format!("{tasks:#}"));
    env.write(
        ".taskmaster/state.json",
        r#"{"currentTag": "shop", "migrationNoticeShown": true}"#,
    );
    env.write(
        ".taskmaster/config.json",
        r#"{"global": {"anonymousTelemetry": false}}"#,
    );
    commit_all(&env);

    env.ralph(["build", "2"]).exits(0);
    assert_eq!(env.note("stories"), "32");
    let line = format!(
        "node {} list --with-subtasks --format json",
        tool_path(TASK_MASTER)
    );
    let printed = offline(&env, &line);
    let json = &printed[printed.find('{').unwrap()..=printed.rfind('}').unwrap()];
    let listed: Value = serde_json::from_str(json).unwrap();
    assert_eq!(statuses(&listed["tasks"]), "1:pending 2:done 3:done");
    assert_eq!(statuses(&listed["tasks"][1]["subtasks"]), "1:done");
}

#[test]
fn backlog_md_reads_back_what_its_command_or_the_plugin_has_written() {
    let backlog = tool_path(BACKLOG);
    for is_installed in [true, false] {
        let env = Env::new();
        env.write(
            "backlog/config.yml",
            "project_name: Shop\nstatuses: [\"To Do\", \"In Progress\", \"Done\"]\n\
             remote_operations: false\ncheck_active_branches: false\n",
        );
        offline(
            &env,
            &format!(
                "{backlog} task create 'First: low' --priority low
                {backlog} task create Second --ac 'It adds' --priority medium
                {backlog} task create Third --priority high --dep 2"
            ),
        );
        if is_installed {
            let wrapper = format!("echo \"$*\" >>backlog/calls; exec {backlog} \"$@\"");
            env.script("../bin/backlog", &wrapper);
        }
        commit_all(&env);

        env.ralph(["build", "2"]).exits(0);
        assert_eq!(env.note("stories"), "TASK-2TASK-3");
        assert_eq!(env.has("backlog/calls"), is_installed);
        let listed = offline(&env, &format!("{backlog} task list --json --sort id"));
        let listed: Value = serde_json::from_str(&listed).unwrap();
        assert_eq!(
            statuses(&listed["tasks"]),
            "TASK-1:To Do TASK-2:Done TASK-3:Done"
        );
    }
}

/// The real `bd` needs a Dolt server, so a script with its arguments stands in for it.
#[test]
fn beads_are_claimed_and_closed_by_bd_or_else_in_the_export() {
    let issues = r#"{"id":"b-1","title":"Late","status":"open","dependencies":["b-2"]}
{"id":"b-2","title":"Early","status":"open"}
"#;
    let env = Env::new();
    env.write(".beads/issues.jsonl", issues);
    commit_all(&env);
    env.ralph(["build", "1"]).exits(0);
    assert_eq!(env.buckets(), "b-1:ready b-2:done");

    let export = env.read(".beads/issues.jsonl");
    env.write(".beads/database", &export);
    env.script(
        "../bin/bd",
        r#"cd .beads
        case $1 in
        export) exec cat database ;;
        update) new=in_progress ;;
        close) new=closed ;;
        esac
        echo "$*" >>calls
        sed -i "/Late/s/\"status\":\"[a-z_]*\"/\"status\":\"$new\"/" database"#,
    );
    env.ralph(["build"]).exits(0);
    assert_eq!(env.note("stories"), "b-2b-1");
    assert_has(
        &env.read(".beads/calls"),
        "update --claim --actor=ralph -- b-1\nclose --actor=ralph -- b-1\n",
    );
    assert_eq!(env.read(".beads/issues.jsonl"), export);
}
