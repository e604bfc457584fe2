//! `ralph schedule` and `ralph once`. No test touches this machine's own crontab.

use crate::support::{Env, Output, RALPH, assert_has, require};

const OTHERS: &str = "# mine\nMAILTO=\"\"\n0 0 1 1 * echo 100\\% # ralph:other\n";

#[test]
fn debians_cron_runs_a_tick_from_paths_with_spaces_quotes_and_percent_signs() {
    let mut env = Env::new();
    let tools = [
        "/usr/bin/unshare",
        "/usr/bin/crontab",
        "/usr/sbin/cron",
        "/usr/bin/mount",
    ];
    // Cron has to set its groups, which a user namespace does not allow.
    let is_possible =
        tools.iter().all(|it| std::fs::exists(it).unwrap()) && rustix::process::geteuid().is_root();
    require("Debian's cron, or root", is_possible);
    let home = env.root.join("it's 100% home");
    env.variables
        .push(("RALPH_HOME", home.display().to_string()));
    env.sh(&format!(
        "ln -s /usr/bin/crontab ../bin; mkdir '../a %b'; ln -s '{RALPH}' '../a %b/ralph'"
    ));
    env.script("../bin/only-on-my-path", "echo RALPH_COMPLETE");
    env.agent("loop) only-on-my-path ;;");
    env.pipe("ended");
    let root = env.root.display();
    let notes = env.root.join("notes");
    // The table's own lines keep the tick in this test's home, and say when it is over.
    env.script(
        "../shell",
        &format!("/bin/sh \"$@\"; : >'{}/ended'", notes.display()),
    );
    let table = format!("{OTHERS}HOME={root}/home\nNOTES={root}/notes\nSHELL={root}/shell\n");
    env.write("../table", &table);
    let script = r#"mount=/usr/bin/mount; $mount -t tmpfs none /run
        $mount -t tmpfs none /var/spool/cron/crontabs; $mount -t tmpfs none /etc/cron.d
        $mount --bind /dev/null /etc/crontab; chmod 1730 /var/spool/cron/crontabs; PATH="$PATH:$(dirname "$PWD")/a %b"
        crontab ../table; ralph schedule task --cron @reboot; crontab -l >../scheduled
        /usr/sbin/cron; /usr/bin/timeout 120 cat "$NOTES/ended"; crontab -l >../afterwards"#;
    Output::of(env.command(tools[0]).args([
        "--mount",
        "--pid",
        "--fork",
        "--kill-child",
        "sh",
        "-ec",
        script,
    ]))
    .exits(0);
    assert_has(&env.read("../scheduled"), r"/a \%b/ralph' once task-");
    assert_eq!(
        (env.loop_state().as_str(), env.read("../afterwards")),
        ("completed 1", table)
    );
    assert_has(
        &env.read(env.newest_loop().1.join("cron.log")),
        "== Iteration 1/50",
    );
}
