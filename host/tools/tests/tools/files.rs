//! The tools on files.

use std::os::unix::fs::symlink;

use ralph_tools::Access;
use serde_json::json;

use crate::support::{Tools, assert_has};

#[test]
fn files_are_read_in_parts() {
    let tools = Tools::new();
    assert_eq!(
        tools.text("read_file", json!({"path": "PROMPT.md"})),
        "Write hello.txt.\n"
    );
    assert_eq!(
        tools.json(
            "read_file",
            json!({"path": "notes.txt", "line_start": "2", "line_end": 3})
        ),
        json!({
            "path": "notes.txt",
            "content": "line 2\nline 3\n",
            "total_lines": 12,
            "returned_lines": 2,
            "truncated": false,
        })
    );
    assert_eq!(
        tools.json("read_file", json!({"path": "notes.txt", "tail": 2}))["content"],
        "line 11\nline 12\n"
    );
    assert_eq!(
        tools.json("read_file", json!({"path": "notes.txt", "max_bytes": 16}))["content"],
        "line 1\nline 2\n"
    );
    tools.project.write("accents.txt", "ééé");
    tools.project.write("wide.txt", b"\xff\xfea\0\n\0b\0");
    for (path, most, wanted) in [("accents.txt", 3, "é"), ("wide.txt", 9, "b")] {
        assert_eq!(
            tools.json(
                "read_file",
                json!({"path": path, "tail": 1, "max_bytes": most})
            )["content"],
            wanted
        );
    }
    assert_eq!(
        tools.json("read_file", json!({"path": "accents.txt", "max_bytes": 3}))["content"],
        "é"
    );
    tools.refuses(
        "read_file",
        json!({"path": "notes.txt", "head": 1, "offset": 1}),
        "only one of",
    );
    tools.refuses(
        "read_file",
        json!({"path": "notes.txt", "head": -1}),
        "`head` must be a whole number",
    );
    let files = tools.json(
        "read_multiple_files",
        json!({"paths": ["PROMPT.md", "none"]}),
    )["files"]
        .clone();
    assert_eq!(
        (&files[0]["content"], &files[1]["error"]),
        (
            &json!("Write hello.txt.\n"),
            &json!("There is no such file or folder.")
        )
    );
    assert_eq!(
        tools.json("stat_path", json!({"path": "PROMPT.md"}))["size_bytes"],
        17
    );
    assert_eq!(
        tools.json("list_allowed_roots", json!({}))["allowed_roots"],
        json!([tools.project.path])
    );
}

#[test]
fn searches_leave_out_what_git_ignores() {
    let tools = Tools::new();
    for (path, text) in [
        (".gitignore", "built"),
        ("src/built/x.rs", "Line 3"),
        ("src/a.rs", "one\r\nLine 3\r\nline 3\r\n"),
        ("src/b/c.rs", ""),
    ] {
        tools.project.write(path, text);
    }
    assert_eq!(
        tools.text("list_directory", json!({"path": "src"})),
        "Directory: src\n[FILE] a.rs\n[DIR] b\n[DIR] built"
    );
    assert_eq!(
        tools.text("list_directory_recursive", json!({"path": "src"})),
        "Directory: src\n[FILE] a.rs\n[DIR] b\n[FILE] b/c.rs"
    );
    assert_eq!(
        tools.json(
            "directory_tree",
            json!({"path": "src", "exclude_patterns": ["a.rs"]})
        ),
        json!({"name": "src", "type": "dir", "children": [
            {"name": "b", "type": "dir", "children": [{"name": "c.rs", "type": "file"}]},
        ]})
    );
    assert_eq!(
        tools.json("search_files", json!({"pattern": "**/*.rs", "path": "."}))["matches"],
        json!(["src/a.rs", "src/b/c.rs"])
    );
    assert_eq!(
        tools.json("search_files", json!({"pattern": "*.rs", "limit": 1}))["truncated"],
        true
    );
    let search = json!({
        "pattern": "line 3$",
        "case_sensitive": false,
        "include": "*.rs",
        "context_before": 1,
        "context_after": 1,
    });
    let found = |line: u32, text: &str, before: &[&str], after: &[&str]| {
        json!({
            "path": "src/a.rs",
            "line": line,
            "text": text,
            "context_before": before,
            "context_after": after,
        })
    };
    let matches = [
        found(2, "Line 3", &["one"], &["line 3"]),
        found(3, "line 3", &["Line 3"], &[]),
    ];
    assert_eq!(tools.json("grep_files", search)["matches"], json!(matches));
    ralph_process::named_pipe(&tools.project.path.join("src/b/.gitignore")).unwrap();
    tools.project.write("src/.ignore", "!built\n");
    assert_eq!(
        tools.json(
            "search_files",
            json!({"pattern": "src/*/*.rs", "path": "src", "limit": 0})
        )["matches"],
        json!(["src/b/c.rs", "src/built/x.rs"])
    );
    assert_eq!(
        tools.json("search_files", json!({"pattern": "#*"}))["matches"],
        json!([])
    );
    tools.refuses("grep_files", json!({"pattern": "("}), "unclosed group");
    assert_eq!(
        tools.json("grep_files", json!({"pattern": "(", "regex": false}))["matches"],
        json!([])
    );
}

#[test]
fn files_are_edited_moved_and_deleted() {
    let tools = Tools::new();
    let edit = |old: &str, dry_run: bool| {
        let edits = json!([{"oldText": old, "newText": "1\n2"}]);
        json!({"path": "a/dos.txt", "edits": edits, "dry_run": dry_run})
    };
    tools.text(
        "write_file",
        json!({"path": "a/dos.txt", "content": "one\r\ntwo\r\n"}),
    );
    tools.refuses("edit_file", edit("o", false), "occurs 2 times");
    tools.refuses("edit_file", edit("three", false), "no_match");
    assert_has(
        tools.json("edit_file", edit("one\ntwo", true))["diff"]
            .as_str()
            .unwrap(),
        "-one",
    );
    assert_eq!(
        tools.json("edit_file", edit("one\ntwo", false))["status"],
        "applied"
    );
    tools.text("append_file", json!({"path": "a/dos.txt", "content": "3"}));
    tools.text(
        "copy_file",
        json!({"src": "a/dos.txt", "dest": "b/copy.txt"}),
    );
    tools.refuses(
        "move_file",
        json!({"src": "b/copy.txt", "dest": "notes.txt"}),
        "`overwrite`",
    );
    tools.text(
        "move_file",
        json!({"src": "b/copy.txt", "dest": "notes.txt", "overwrite": true}),
    );
    assert_eq!(
        tools.json("create_directory", json!({"path": "c/d"}))["created"],
        true
    );
    tools.refuses("delete_path", json!({"path": "a"}), "`recursive`");
    tools.text("delete_path", json!({"path": "a", "recursive": true}));
    symlink("c", tools.project.path.join("link")).unwrap();
    tools.text("delete_path", json!({"path": "link/", "recursive": true}));
    tools.refuses(
        "move_file",
        json!({"src": "notes.txt", "dest": "new/"}),
        "own name",
    );
    assert_eq!(tools.project.read("notes.txt"), "1\r\n2\r\n3");
    let is_there = |path| tools.project.path.join(path).symlink_metadata().is_ok();
    let left = ["a", "b", "c/d", "link", "new"].map(is_there);
    assert_eq!(left, [false, true, true, false, false]);
}

#[test]
fn a_caller_can_be_held_to_some_tools_and_directories() {
    let mut tools = Tools::new();
    tools.toolbox.access = Access::only(&["workspace.write_tracked".to_owned()]).unwrap();
    tools.toolbox.access.roots = vec![tools.project.path.join("docs")];
    let offered = tools.toolbox.definitions(true);
    assert_eq!(
        Vec::from_iter(offered.iter().map(|it| &it["name"])),
        ["write_file"]
    );
    let write = |path: &str| json!({"path": path, "content": "a"});
    tools.text("mcp__ralph__write_file", write("docs/a.md"));
    tools.refuses("write_file", write("docs2/a.md"), "outside the folders");
    tools.refuses("exec", json!({"command": "true"}), "cannot be used here");
}
