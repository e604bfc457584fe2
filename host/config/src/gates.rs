//! Tells a quality gate that is a command from one that is prose.
//!
//! A backlog's quality gates are free text, such as "npm test", "`npm test` must pass" or "no
//! regressions". Commands become checks, and prose goes to the reviewer.

/// Well-known programs. A gate that begins with one is a command even if the program is missing, so
/// that it fails instead of going unchecked.
const TOOLS: &str = "! . [ bash biome black bun bundle cargo cd composer ctest deno docker dotnet \
    eslint exit export flake8 flutter go golangci-lint gradle jest just make mix mvn mypy node npm \
    npx phpunit playwright pnpm poetry prettier pyright pytest python python3 rake rspec rubocop \
    ruff sh shellcheck swift test tox tsc uv vitest yarn";
/// Words that sentences have, and commands seldom do.
const PROSE: &str =
    "above are be below has have is must never should stays sure that the to without";
/// Flags and operators that commands have, and sentences seldom do.
const SHELL_SYNTAX: [&str; 6] = [" -", "&&", "||", " | ", "$", "; "];
/// Words that follow a command in a sentence about it.
const VERDICTS: [&str; 9] = [
    " must ",
    " should ",
    " passes",
    " succeeds",
    " exits ",
    " is clean",
    " is green",
    " runs ",
    " (",
];
/// Words by which a sentence forbids a command, or wants it to fail.
const DENIALS: [&str; 5] = ["never", "not ", "n't ", "must fail", "should fail"];

/// Returns the command that `gate` is or speaks of, or `None` if it is prose.
pub(crate) fn command(gate: &str, has_program: impl Fn(&str) -> bool) -> Option<&str> {
    let gate = gate.trim();
    let denies = |text: &str| DENIALS.iter().any(|it| text.to_lowercase().contains(it));
    let mut candidates = Vec::new();
    let start = without_verdict(gate);
    if !denies(&gate[start.len()..]) {
        candidates.push(start);
    }
    if !denies(gate) {
        if let [_, quoted, _] = gate.split('`').collect::<Vec<_>>()[..] {
            candidates.push(quoted);
        }
        if let Some((label, rest)) = gate.split_once(": ")
            && label.split(' ').count() <= 3
        {
            candidates.push(without_verdict(rest));
        }
        let imperative = gate.strip_prefix("Run ").or(gate.strip_prefix("run "));
        candidates.extend(imperative.map(without_verdict));
    }
    candidates
        .into_iter()
        .find(|it| is_command(it, &has_program))
}

/// Cuts a verdict or a full stop off the end of `text`. A verdict stays on a line with quotes or
/// operators, since a cut could change what that does.
fn without_verdict(text: &str) -> &str {
    let verdict_start = VERDICTS.iter().filter_map(|it| text.find(it)).min();
    if let Some(start) = verdict_start
        && !text.contains(['"', '\'', '|', '&', ';', '$'])
    {
        let after_passes = text[start..].strip_prefix(" passes").unwrap_or_default();
        let is_longer_word = after_passes.starts_with(char::is_alphanumeric);
        if !is_longer_word {
            return &text[..start];
        }
    }
    match text.strip_suffix('.') {
        Some(sentence) if sentence.ends_with(char::is_alphanumeric) => sentence,
        _ => text,
    }
}

fn is_command(text: &str, has_program: impl Fn(&str) -> bool) -> bool {
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    let words: Vec<_> = text.split_whitespace().collect();
    let Some(first) = words.first().map(|it| it.trim_start_matches('(')) else {
        return false;
    };
    let has_syntax = SHELL_SYNTAX.iter().any(|it| text.contains(it));
    let has_prose = words.iter().any(|word| is_among(PROSE, word));
    let is_sentence = match words[..] {
        ["make", "sure", ..] | ["go", "to" | "through" | "over", ..] => true,
        ["test", ..] => !has_syntax && !words.contains(&"="),
        _ => has_prose && !has_syntax && !text.contains(['"', '\'']),
    };
    let is_name = |name: &str| {
        name.bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_')
    };
    let is_assignment = first.split_once('=').is_some_and(|(name, _)| is_name(name));
    let is_lower = first.starts_with(|it: char| it.is_ascii_lowercase());
    let is_path = (is_lower || first.starts_with('.')) && first.contains('/');
    let is_script = is_path || first.ends_with(".sh");
    let is_shell_line = (is_assignment && words.len() > 1) || (is_lower && has_syntax);
    let is_program = || is_among(TOOLS, first) || has_program(first.trim_matches(['"', '\'']));
    !is_sentence && (is_script || is_shell_line || is_program())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_run_even_if_its_program_is_missing() {
        let gates = "pnpm test|./check all|CI=1 x|test -f a|cd api && x|lint --strict|\
            grep a a.txt|prettier -c .|go test ./...|bin/rails test|\
            .venv/bin/pytest -q|rspec|npm run a|grep 'it must be' x";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |it| it == "grep"), Some(gate));
        }
    }

    #[test]
    fn a_command_is_found_in_a_sentence_about_it() {
        let gates = "`npm test`|npm test passes.|Tests: `npm test` must pass|Run npm test.|\
            `npm test` passes with no failures|Unit tests: npm test|\
            npm test (all green)|npm test should be green";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |_| false), Some("npm test"), "{gate}");
        }
    }

    #[test]
    fn prose_is_not_run() {
        let gates = "Typecheck passes|make sure it's documented|test coverage > 80%|\
            coverage>=80%|no regressions|Never run `make clean`|/health returns 200|\
            .env files are never committed|\"Save\" button works|\
            go to /login and look|npm audit must not be run|测试通过|";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |it| it == "test"), None, "{gate}");
        }
    }
}
