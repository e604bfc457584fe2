//! `ralph-prompt`, which is `ralph --prompt-helper`.

#[path = "../alias.rs"]
mod alias;

fn main() -> std::process::ExitCode {
    alias::become_ralph("--prompt-helper")
}
