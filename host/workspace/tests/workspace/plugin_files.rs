//! Which of a checkout's files a plugin can read.

use ralph_model::checkout::{FileReading, ReadRequest};

use crate::support::{Project, assert_has};

const SETUP: &str = r#"
    printf '.env\n*.log\n' >.gitignore; echo KEY=1 >.env; echo kept >kept.log
    git add -f kept.log; commit_all ignore; echo out >"$OUTSIDE/outside.txt"
"#;
const WORK: &str = r#"
    mkdir src; echo new >src/new.txt; echo literal >'*'; echo log >'a*.log'
    printf '\357\273\277a\r\nb\r\n' >marked.txt; printf '\377\376h\000i\000' >wide.txt
    printf 'ab\000c' >binary; mkfifo pipe; dd if=/dev/null of=large bs=1048576 seek=9 2>&1
    ln -s src/new.txt inside; ln -s .env to-env; ln -s .git/HEAD to-git
    ln -s "$OUTSIDE/outside.txt" out; ln -s .. up
    git init -q --template= nested; echo .env >nested/.gitignore; echo KEY=2 >nested/.env
"#;

#[test]
fn a_plugin_reads_the_text_of_what_git_sees_and_nothing_else() {
    for in_place in [false, true] {
        let project = Project::new(SETUP);
        let run = if in_place {
            project.start_in_place()
        } else {
            project.start()
        };
        run.sh(WORK);
        let files = run.tree.plugin_files().unwrap();
        let read = |path, may_read_ignored| {
            let request = ReadRequest {
                path,
                may_read_ignored,
            };
            files.read_text(request).unwrap()
        };
        for (path, text) in [
            ("src/new.txt", "new\n"),
            ("./inside", "new\n"),
            ("kept.log", "kept\n"),
            ("*", "literal\n"),
            ("marked.txt", "a\nb\n"),
            ("wide.txt", "hi"),
        ] {
            assert_eq!(read(path, false), FileReading::Text(text.into()), "{path}");
        }
        assert_eq!(read("src/none/none", false), FileReading::Missing);
        assert_eq!(read(".env", true), FileReading::Text("KEY=1\n".into()));
        for (path, is_granted, reason) in [
            (".env", false, "`read-ignored`"),
            ("to-env", false, "`read-ignored`"),
            ("a*.log", false, "`read-ignored`"),
            ("nested/.env", false, "`read-ignored`"),
            (".git/HEAD", true, "git's own"),
            ("to-git", true, "git's own"),
            ("out", true, "leads out"),
            ("up/outside.txt", true, "leads out"),
            ("src", true, "not a plain file"),
            ("pipe", true, "not a plain file"),
            ("binary", true, "not text"),
            ("large", true, "over 8 MiB"),
        ] {
            match read(path, is_granted) {
                FileReading::Refused(message) => assert_has(&message, reason),
                other => panic!("`{path}` reads as {other:?}"),
            }
        }
    }
}

#[test]
fn a_plugin_cannot_read_what_the_user_hides_from_agents() {
    let project = Project::new("mkdir private; echo x >private/a; ln -s private/a b; commit_all x");
    let project = project.hiding("private");
    for run in [project.start(), project.start_in_place()] {
        let files = run.tree.plugin_files().unwrap();
        for path in ["private/a", "b", "notes.txt"] {
            let request = ReadRequest {
                path,
                may_read_ignored: true,
            };
            let is_refused =
                files.read_text(request) == Ok(request.refusal("it is hidden from agents"));
            assert_eq!(is_refused, path != "notes.txt", "{path}");
        }
    }
}
