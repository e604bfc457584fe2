//! Tells a quality gate that is a command from one that is prose.

/// A gate that begins with one of these is a command even if the program is missing, so that it
/// fails instead of going unchecked.
const TOOLS: &str = "! . [ bash biome black bun bundle cargo cd composer ctest deno docker dotnet eslint exit export flake8 \
    flutter go golangci-lint gradle jest just make mix mvn mypy node npm npx phpunit playwright pnpm poetry prettier \
    pyright pytest python python3 rake rspec rubocop ruff sh shellcheck swift test tox tsc uv vitest yarn";
/// Words that sentences have, and commands seldom do.
const PROSE: &str =
    "above are be below has have is must never should stays sure that the to without";
/// What follows a command in a sentence about it.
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
const DENIALS: [&str; 5] = ["never", "not ", "n't ", "must fail", "should fail"];

/// The command that `gate` is or speaks of; `None` for prose.
pub(crate) fn command(gate: &str, has_program: impl Fn(&str) -> bool) -> Option<&str> {
    let gate = gate.trim();
    let after_label = gate
        .split_once(": ")
        .filter(|(label, _)| label.split(' ').count() <= 3)
        .map(|(_, rest)| rest);
    let imperative = gate.strip_prefix("Run ").or(gate.strip_prefix("run "));
    let denies = |text: &str| {
        DENIALS
            .iter()
            .any(|word| text.to_lowercase().contains(word))
    };
    let whole = Some(without_verdict(gate)).filter(|it| !denies(&gate[it.len()..]));
    let quoted = gate
        .split('`')
        .nth(1)
        .filter(|_| gate.matches('`').count() == 2);
    let unquoted = [after_label, imperative]
        .into_iter()
        .flatten()
        .map(without_verdict);
    whole
        .into_iter()
        .chain(quoted.into_iter().chain(unquoted).filter(|_| !denies(gate)))
        .find(|it| is_command(it, &has_program))
}

/// A line with quotes or operators is left whole, since a cut could change what it does.
fn without_verdict(text: &str) -> &str {
    let end = VERDICTS
        .iter()
        .filter_map(|verdict| text.find(verdict))
        .min();
    match end.filter(|_| !text.contains(['"', '\'', '|', '&', ';', '$'])) {
        Some(end)
            if !text[end..].starts_with(" passes")
                || !text[end + 7..].starts_with(char::is_alphanumeric) =>
        {
            &text[..end]
        }
        _ => text
            .strip_suffix('.')
            .filter(|rest| rest.ends_with(char::is_alphanumeric))
            .unwrap_or(text),
    }
}

fn is_command(text: &str, has_program: impl Fn(&str) -> bool) -> bool {
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    let words: Vec<_> = text.split_whitespace().collect();
    let Some(first) = words.first().map(|it| it.trim_start_matches('(')) else {
        return false;
    };
    let has_syntax = [" -", "&&", "||", " | ", "$", "; "]
        .iter()
        .any(|it| text.contains(it));
    let is_sentence = match words[..] {
        ["make", "sure", ..] | ["go", "to" | "through" | "over", ..] => true,
        ["test", ..] => !has_syntax && !words.contains(&"="),
        _ => {
            !has_syntax
                && !text.contains(['"', '\''])
                && words.iter().any(|word| is_among(PROSE, word))
        }
    };
    let is_assignment = first.split_once('=').is_some_and(|(name, _)| {
        name.bytes()
            .all(|it| it.is_ascii_alphanumeric() || it == b'_')
    });
    let is_lower = first.starts_with(|it: char| it.is_ascii_lowercase());
    let is_path = (is_lower || first.starts_with('.')) && first.contains('/');
    let is_script = is_path || first.ends_with(".sh");
    let is_typed = is_script || (is_assignment && words.len() > 1) || (is_lower && has_syntax);
    !is_sentence
        && (is_typed || is_among(TOOLS, first) || has_program(first.trim_matches(['"', '\''])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_run_even_if_its_program_is_missing() {
        let gates = "pnpm test|./check all|CI=1 x|test -f a|cd api && x|lint --strict|grep a a.txt|prettier -c .|go test ./...|bin/rails test|.venv/bin/pytest -q|rspec|npm run a|grep 'it must be' x";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |it| it == "grep"), Some(gate));
        }
    }

    #[test]
    fn a_command_is_found_in_a_sentence_about_it() {
        let gates = "`npm test`|npm test passes.|Tests: `npm test` must pass|Run npm test.|`npm test` passes with no failures|Unit tests: npm test|npm test (all green)|npm test should be green";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |_| false), Some("npm test"), "{gate}");
        }
    }

    #[test]
    fn prose_is_not_run() {
        let gates = "Typecheck passes|make sure it's documented|test coverage > 80%|coverage>=80%|no regressions|Never run `make clean`|/health returns 200|\
            .env files are never committed|\"Save\" button works|go to /login and look|npm audit must not be run|测试通过|";
        for gate in gates.split('|') {
            assert_eq!(command(gate, |it| it == "test"), None, "{gate}");
        }
    }
}
