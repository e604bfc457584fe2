//! Every tool of our own: its name, who may use it, its arguments and its description.

use ralph_process::Watcher;
use serde_json::{Map, Value, json};

use self::Run::{Quick, Watched};
use crate::Toolbox as T;
use crate::access::*;
use crate::arguments::Arguments;
use crate::reply::Answer;

pub(crate) struct Tool {
    pub name: &'static str,
    pub needs: &'static str,
    pub run: Run,
    /// Words of the form `name`, `name:type` or, if it is required, either with a leading `*`.
    parameters: &'static str,
    description: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Run {
    Quick(fn(&T, &Arguments) -> Answer),
    Watched(fn(&T, &Arguments, &mut dyn Watcher) -> Answer),
}

pub(crate) struct Parameter {
    pub name: &'static str,
    pub is_required: bool,
    kind: &'static str,
}

const fn tool(
    name: &'static str,
    needs: &'static str,
    run: Run,
    parameters: &'static str,
    description: &'static str,
) -> Tool {
    Tool {
        name,
        needs,
        run,
        parameters,
        description,
    }
}

#[rustfmt::skip]
pub(crate) static TOOLS: [Tool; 44] = [
    tool("read_file", READ, Quick(T::read_file),
        "*path line_start:integer line_end:integer head:integer tail:integer offset:integer limit:integer max_bytes:integer",
        "Read a text file: all of it, the lines from `line_start` (counting from 1) to `line_end`, the first or last lines, or `limit` bytes from `offset`."),
    tool("read_multiple_files", READ, Quick(T::read_files), "*paths:strings", "Read several text files."),
    tool("stat_path", METADATA, Quick(T::stat), "*path", "Give a path's type, size, times and mode."),
    tool("list_allowed_roots", READ, Quick(T::roots), "", "List the folders that may be worked in."),
    tool("list_directory", READ, Quick(T::list), "*path recursive:boolean", "List a folder."),
    tool("list_directory_recursive", READ, Quick(T::list_all), "*path", "List all below a folder, but for what git ignores."),
    tool("directory_tree", READ, Quick(T::tree), "*path max_depth:integer exclude_patterns:strings",
        "Give a folder as a JSON tree, but for what git ignores."),
    tool("search_files", READ, Quick(T::find_files), "*pattern path exclude:strings limit:integer",
        "Find the files whose paths fit a glob, such as `*.rs` or `src/**`. What git ignores is left out."),
    tool("grep_files", READ, Quick(T::find_lines),
        "*pattern path regex:boolean case_sensitive:boolean whole_word:boolean include:strings exclude:strings \
         context_before:integer context_after:integer limit:integer max_file_bytes:integer",
        "Find the lines that fit a regular expression. `include` and `exclude` are globs. What git ignores is left out."),

    tool("write_file", WRITE, Quick(T::write_file), "*path *content", "Create a file, or replace all of it."),
    tool("edit_file", EDIT, Quick(T::edit_file), "*path *edits:edits dry_run:boolean",
        "Replace text in a file. Each `oldText` must occur exactly once, or nothing is changed."),
    tool("append_file", EDIT, Quick(T::append_file), "*path *content", "Add to the end of a file."),
    tool("create_directory", EDIT, Quick(T::create_dir), "*path", "Create a folder, with any that are missing above it."),
    tool("move_file", EDIT, Quick(T::move_file), "*src *dest overwrite:boolean", "Move or rename a file or folder."),
    tool("copy_file", EDIT, Quick(T::copy_file), "*src *dest overwrite:boolean", "Copy a file."),
    tool("delete_path", DELETE, Quick(T::delete), "*path recursive:boolean", "Delete a file or folder."),

    tool("git_status", GIT_STATUS, Watched(T::git_status), "", "Run `git status`."),
    tool("git_diff", GIT_DIFF, Watched(T::git_diff), "args:strings", "Run `git diff`."),
    tool("git_log", GIT_STATUS, Watched(T::git_log), "count:integer", "List the last commits."),
    tool("git_show", GIT_STATUS, Watched(T::git_show), "*ref", "Show a commit, or `COMMIT:PATH`."),
    tool("exec", EXEC, Watched(T::exec), "command argv:strings args:strings timeout_ms:integer",
        "Run a shell `command`, or the words of `argv`, in the project's folder. Whatever it starts ends with it. \
         It gets 90 s, and at most 300 s."),
    tool("unsafe_exec", SHELL, Watched(T::shell), "*command timeout_ms:integer", "Like `exec`, for up to an hour."),
    tool("raw_exec", SHELL, Watched(T::shell), "*command timeout_ms:integer", "Another name for `unsafe_exec`."),
    tool("read_env", ENV, Quick(T::read_env), "*name", "Read an environment variable, unless it is a secret."),

    tool("ralph_submit_artifact", SUBMIT, Quick(T::submit), "artifact_type *content:json",
        "Hand in what the task asks for. It is validated at once; if it is refused, correct it and call again."),
    tool("declare_complete", SUBMIT, Quick(T::declare_complete), "summary", "Say that you have finished, after handing in."),
    tool("report_progress", PROGRESS, Quick(T::report_progress), "*status note", "Say how the work is going."),
    tool("coordinate", PLAN_WRITE, Quick(T::coordinate), "*action work_unit_id payload:object", "Note an action on a unit of work."),

    tool("ralph_submit_plan_section", PLAN_WRITE, Quick(T::stage_section), "*section *content:json mode:mode",
        "Put one section, such as `summary` or `steps`, into the plan's draft."),
    tool("ralph_submit_plan_sections", PLAN_WRITE, Quick(T::stage_sections), "*entries:entries", "Put several sections into the draft."),
    tool("ralph_insert_plan_step", PLAN_WRITE, Quick(T::insert_step), "*index:integer step:object",
        "Insert a step into the draft, as number `index`. Steps are renumbered, and references to them follow."),
    tool("ralph_replace_plan_step", PLAN_WRITE, Quick(T::replace_step), "*step_number:integer step:object", "Replace a step of the draft."),
    tool("ralph_patch_step", PLAN_WRITE, Quick(T::patch_step), "*step_number:integer step:object", "Change some fields of a step."),
    tool("ralph_remove_plan_step", PLAN_WRITE, Quick(T::remove_step), "*step_number:integer", "Remove a step from the draft."),
    tool("ralph_move_plan_step", PLAN_WRITE, Quick(T::move_step), "*from_step_number:integer *to_index:integer", "Move a step of the draft."),
    tool("ralph_get_plan_draft", PLAN_READ, Quick(T::show_draft), "", "Give the draft or, if there is none, the last plan."),
    tool("ralph_validate_draft", PLAN_READ, Quick(T::validate_draft), "", "Say what keeps the draft from being a plan."),
    tool("ralph_finalize_plan", PLAN_WRITE, Quick(T::finalize_plan), "", "Hand in the draft as the plan."),
    tool("ralph_discard_plan_draft", PLAN_WRITE, Quick(T::discard_draft), "", "Throw the draft away."),

    tool("web_search", SEARCH, Quick(T::search_web), "*query limit:integer", "Search the web."),
    tool("visit_url", VISIT, Quick(T::visit), "*url with_links:boolean", "Give a web page's readable text."),
    tool("download_url", DOWNLOAD, Quick(T::download), "*url *output_path", "Save a file from the web in the project."),
    tool("read_media", MEDIA, Quick(T::read_media), "*path", "Give an image, or a reference to a document, sound or video."),
    tool("read_image", MEDIA, Quick(T::read_image), "*path", "Give a PNG, JPEG, GIF or WebP image."),
];

impl Tool {
    pub(crate) fn parameters(&self) -> impl Iterator<Item = Parameter> {
        self.parameters.split_whitespace().map(|word| {
            let (name, kind) = word.split_once(':').unwrap_or((word, "string"));
            Parameter {
                name: name.trim_start_matches('*'),
                is_required: name.starts_with('*'),
                kind,
            }
        })
    }

    pub(crate) fn definition(&self) -> Value {
        let properties: Map<_, _> = self
            .parameters()
            .map(|it| (it.name.to_owned(), schema(it.kind)))
            .collect();
        let required = Vec::from_iter(
            self.parameters()
                .filter(|it| it.is_required)
                .map(|it| it.name),
        );
        let input = json!({"type": "object", "properties": properties, "required": required});
        json!({"name": self.name, "description": self.description, "inputSchema": input})
    }
}

/// Each has one type, since some providers refuse a schema with a choice.
fn schema(kind: &str) -> Value {
    let list = |properties: Value, required: [&str; 2]| json!({"type": "array", "items": {"type": "object", "properties": properties, "required": required}});
    match kind {
        "strings" => json!({"type": "array", "items": schema("string")}),
        "json" => json!({"type": "string", "description": "JSON"}),
        "mode" => json!({"type": "string", "enum": ["replace", "append"]}),
        "edits" => list(
            json!({"oldText": schema("string"), "newText": schema("string")}),
            ["oldText", "newText"],
        ),
        "entries" => list(
            json!({"section": schema("string"), "content": schema("json"), "mode": schema("mode")}),
            ["section", "content"],
        ),
        plain => json!({ "type": plain }),
    }
}
