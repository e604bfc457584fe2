//! Every tool of the host's own: its name, who may use it, its arguments and its description.

use ralph_process::Watcher;
use serde_json::{Map, Value, json};

use self::Run::{Quick, Watched};
use crate::arguments::Arguments;
use crate::files::{list, read, search, write};
use crate::media::tools as media;
use crate::plan::{sections, steps};
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;
use crate::{access, artifacts, coordination, exec, git, web};

/// One of the host's own tools.
pub(crate) struct Tool {
    pub name: &'static str,
    /// The capability that a caller needs: one of the constants in `access.rs`.
    pub capability: &'static str,
    run: Run,
    /// A word for each parameter: `name` for a string or `name:type`, after a `*` if it is
    /// required. [`schema`] knows the types.
    parameters: &'static str,
    /// What the model is told about the tool.
    description: &'static str,
}

/// The function that implements a tool.
enum Run {
    /// A tool that ends by itself.
    Quick(fn(&Toolbox, &Arguments) -> ToolResult),
    /// A tool that runs a command, which the caller's watcher follows and can end.
    Watched(fn(&Toolbox, &Arguments, &mut dyn Watcher) -> ToolResult),
}

/// The tools, in the order in which they are listed.
#[rustfmt::skip]
pub(crate) static TOOLS: [Tool; 44] = [
    tool("read_file", access::READ, Quick(read::read_file),
        "*path line_start:integer line_end:integer head:integer tail:integer offset:integer \
         limit:integer max_bytes:integer",
        "Read a text file: all of it, the lines from `line_start` (counting from 1) to \
         `line_end`, the first or last lines, or `limit` bytes from `offset`."),
    tool("read_multiple_files", access::READ, Quick(read::read_files), "*paths:strings",
        "Read several text files."),
    tool("stat_path", access::METADATA, Quick(read::stat), "*path",
        "Give a path's type, size, times and mode."),
    tool("list_allowed_roots", access::READ, Quick(read::roots), "",
        "List the folders that may be worked in."),
    tool("list_directory", access::READ, Quick(list::list), "*path recursive:boolean",
        "List a folder."),
    tool("list_directory_recursive", access::READ, Quick(list::list_all), "*path",
        "List all below a folder, but for what git ignores."),
    tool("directory_tree", access::READ, Quick(list::tree),
        "*path max_depth:integer exclude_patterns:strings",
        "Give a folder as a JSON tree, but for what git ignores."),
    tool("search_files", access::READ, Quick(search::find_files),
        "*pattern path exclude:strings limit:integer",
        "Find the files whose paths fit a glob, such as `*.rs` or `src/**`. What git ignores is \
         left out."),
    tool("grep_files", access::READ, Quick(search::find_lines),
        "*pattern path regex:boolean case_sensitive:boolean whole_word:boolean include:strings \
         exclude:strings context_before:integer context_after:integer limit:integer \
         max_file_bytes:integer",
        "Find the lines that fit a regular expression. `include` and `exclude` are globs. What \
         git ignores is left out."),

    tool("write_file", access::WRITE, Quick(write::write_file), "*path *content",
        "Create a file, or replace all of it."),
    tool("edit_file", access::EDIT, Quick(write::edit_file), "*path *edits:edits dry_run:boolean",
        "Replace text in a file. Each `oldText` must occur exactly once, or nothing is changed."),
    tool("append_file", access::EDIT, Quick(write::append_file), "*path *content",
        "Add to the end of a file."),
    tool("create_directory", access::EDIT, Quick(write::create_dir), "*path",
        "Create a folder, with any that are missing above it."),
    tool("move_file", access::EDIT, Quick(write::move_file), "*src *dest overwrite:boolean",
        "Move or rename a file or folder."),
    tool("copy_file", access::EDIT, Quick(write::copy_file), "*src *dest overwrite:boolean",
        "Copy a file."),
    tool("delete_path", access::DELETE, Quick(write::delete), "*path recursive:boolean",
        "Delete a file or folder."),

    tool("git_status", access::GIT_STATUS, Watched(git::status), "",
        "Run `git status`."),
    tool("git_diff", access::GIT_DIFF, Watched(git::diff), "args:strings",
        "Run `git diff`."),
    tool("git_log", access::GIT_STATUS, Watched(git::log), "count:integer",
        "List the last commits."),
    tool("git_show", access::GIT_STATUS, Watched(git::show), "*ref",
        "Show a commit, or `COMMIT:PATH`."),
    tool("exec", access::EXEC, Watched(exec::exec),
        "command argv:strings args:strings timeout_ms:integer",
        "Run a shell `command`, or the words of `argv`, in the project's folder. Whatever it \
         starts ends with it. It gets 90 s, and at most 300 s."),
    tool("unsafe_exec", access::SHELL, Watched(exec::shell), "*command timeout_ms:integer",
        "Like `exec`, for up to an hour."),
    tool("raw_exec", access::SHELL, Watched(exec::shell), "*command timeout_ms:integer",
        "Another name for `unsafe_exec`."),
    tool("read_env", access::ENV, Quick(exec::read_env), "*name",
        "Read an environment variable, unless it is a secret."),

    tool("ralph_submit_artifact", access::SUBMIT, Quick(artifacts::submit),
        "artifact_type *content:json",
        "Hand in what the task asks for. It is validated at once; if it is refused, correct it \
         and call again."),
    tool("declare_complete", access::SUBMIT, Quick(coordination::declare_complete), "summary",
        "Say that you have finished, after handing in."),
    tool("report_progress", access::PROGRESS, Quick(coordination::report_progress), "*status note",
        "Say how the work is going."),
    tool("coordinate", access::PLAN_WRITE, Quick(coordination::coordinate),
        "*action work_unit_id payload:object",
        "Note an action on a unit of work."),

    tool("ralph_submit_plan_section", access::PLAN_WRITE, Quick(sections::stage_one),
        "*section *content:json mode:mode",
        "Put one section, such as `summary` or `steps`, into the plan's draft."),
    tool("ralph_submit_plan_sections", access::PLAN_WRITE, Quick(sections::stage_many),
        "*entries:entries",
        "Put several sections into the draft."),
    tool("ralph_insert_plan_step", access::PLAN_WRITE, Quick(steps::insert),
        "*index:integer step:object",
        "Insert a step into the draft, as number `index`. Steps are renumbered, and references \
         to them follow."),
    tool("ralph_replace_plan_step", access::PLAN_WRITE, Quick(steps::replace),
        "*step_number:integer step:object",
        "Replace a step of the draft."),
    tool("ralph_patch_step", access::PLAN_WRITE, Quick(steps::patch),
        "*step_number:integer step:object",
        "Change some fields of a step."),
    tool("ralph_remove_plan_step", access::PLAN_WRITE, Quick(steps::remove), "*step_number:integer",
        "Remove a step from the draft."),
    tool("ralph_move_plan_step", access::PLAN_WRITE, Quick(steps::reorder),
        "*from_step_number:integer *to_index:integer",
        "Move a step of the draft."),
    tool("ralph_get_plan_draft", access::PLAN_READ, Quick(sections::show_draft), "",
        "Give the draft or, if there is none, the last plan."),
    tool("ralph_validate_draft", access::PLAN_READ, Quick(sections::validate_draft), "",
        "Say what keeps the draft from being a plan."),
    tool("ralph_finalize_plan", access::PLAN_WRITE, Quick(sections::finalize), "",
        "Hand in the draft as the plan."),
    tool("ralph_discard_plan_draft", access::PLAN_WRITE, Quick(sections::discard_draft), "",
        "Throw the draft away."),

    tool("web_search", access::SEARCH, Quick(web::search), "*query limit:integer",
        "Search the web."),
    tool("visit_url", access::VISIT, Quick(web::visit), "*url with_links:boolean",
        "Give a web page's readable text."),
    tool("download_url", access::DOWNLOAD, Quick(web::download), "*url *output_path",
        "Save a file from the web in the project."),
    tool("read_media", access::MEDIA, Quick(media::read_media), "*path",
        "Give an image, or a reference to a document, sound or video."),
    tool("read_image", access::MEDIA, Quick(media::read_image), "*path",
        "Give a PNG, JPEG, GIF or WebP image."),
];

const fn tool(
    name: &'static str,
    capability: &'static str,
    run: Run,
    parameters: &'static str,
    description: &'static str,
) -> Tool {
    Tool {
        name,
        capability,
        run,
        parameters,
        description,
    }
}

impl Tool {
    /// Runs the tool, if every required argument is given. A `null` counts as not given.
    pub(crate) fn call(
        &self,
        toolbox: &Toolbox,
        mut given: Map<String, Value>,
        watcher: &mut dyn Watcher,
    ) -> ToolResult {
        given.retain(|_, value| !value.is_null());
        if let Some(missing) = self.required().find(|name| !given.contains_key(*name)) {
            return Err(format!("`{}` needs `{missing}`.", self.name).into());
        }
        match self.run {
            Quick(run) => run(toolbox, &Arguments(given)),
            Watched(run) => run(toolbox, &Arguments(given), watcher),
        }
    }

    /// Returns the tool's definition, as MCP lists it.
    pub(crate) fn definition(&self) -> Value {
        let mut properties = Map::new();
        for (name, kind) in self.parameters() {
            properties.insert(name.trim_start_matches('*').to_owned(), schema(kind));
        }
        let required = Vec::from_iter(self.required());
        let input = json!({"type": "object", "properties": properties, "required": required});
        json!({"name": self.name, "description": self.description, "inputSchema": input})
    }

    /// Returns each parameter's name, with its `*` if it has one, and its type.
    fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let words = self.parameters.split_whitespace();
        words.map(|word| word.split_once(':').unwrap_or((word, "string")))
    }

    fn required(&self) -> impl Iterator<Item = &str> {
        let names = self.parameters().map(|(name, _)| name);
        names.filter_map(|name| name.strip_prefix('*'))
    }
}

/// Returns the JSON Schema for a type of parameter. Each has one JSON type, since some providers
/// refuse a schema with a choice.
fn schema(kind: &str) -> Value {
    let list_of = |properties: Value, required: [&str; 2]| {
        let item = json!({"type": "object", "properties": properties, "required": required});
        json!({"type": "array", "items": item})
    };
    let string = json!({"type": "string"});
    match kind {
        "strings" => json!({"type": "array", "items": string}),
        "json" => json!({"type": "string", "description": "JSON"}),
        "mode" => json!({"type": "string", "enum": ["replace", "append"]}),
        "edits" => list_of(
            json!({"oldText": string, "newText": string}),
            ["oldText", "newText"],
        ),
        "entries" => list_of(
            json!({"section": string, "content": schema("json"), "mode": schema("mode")}),
            ["section", "content"],
        ),
        plain => json!({ "type": plain }),
    }
}
