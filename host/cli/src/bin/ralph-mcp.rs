//! `ralph-mcp`, which is `ralph mcp`.

#[path = "../alias.rs"]
mod alias;

fn main() -> std::process::ExitCode {
    alias::become_ralph("mcp")
}
