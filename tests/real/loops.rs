//! What a loop's agent may write, and what happens to the user's files when it works in place.

use crate::support::Env;

#[test]
fn the_agent_can_write_its_memory_and_nothing_else_of_the_loops() {
    let env = Env::new();
    env.agent(
        r#"loop) cd "$(dirname "$(grep -o '/.*memory.md' "$prompt")")"
        for f in memory.md prompt.md state.json; do echo x >$f; done; true ;;"#,
    );
    env.ralph(["run", "task", "-n", "1"]).exits(3);
    let directory = env.newest_loop().1;
    assert_eq!(
        [
            env.read(directory.join("memory.md")),
            env.read(directory.join("prompt.md"))
        ],
        ["x\n", "task"]
    );
}

#[test]
fn in_place_a_file_of_the_users_that_is_written_over_is_saved_and_reported_once() {
    let env = Env::new().in_place();
    env.write("notes.txt", "mine\n");
    env.agent("loop) echo $$ >notes.txt ;;");
    env.ralph(["run", "task", "-d", "1", "-n", "2"]).exits(3);
    assert_eq!(env.review().matches("altered or discarded").count(), 1);
    assert_eq!(
        env.read(env.run_dir().join("shelves/attempt-1-yours/notes.txt")),
        "mine\n"
    );
}
