//! Tells a quality gate that is a command from one that is prose.

/// A gate that begins with one of these is a command even if the program is missing, so that it
/// fails instead of going unchecked.
const TOOLS: &str = "! . [ bash bun bundle cargo cd composer deno dotnet eslint exit export flutter for go gradle if jest just \
    make mix mvn mypy node npm npx pnpm poetry pytest python python3 rake ruff set sh source swift test tox tsc uv vitest yarn";
/// Words that sentences have, and commands without options do not.
const PROSE: &str = "a above an and are be below has have in is must no not of on or should sure the to with without";
const VERDICTS: [&str; 7] = [
    " must pass",
    " should pass",
    " passes",
    " must succeed",
    " should succeed",
    " succeeds",
    " exits 0",
];

/// The command that `gate` is or quotes; `None` for prose.
pub(crate) fn command(gate: &str, has_program: impl Fn(&str) -> bool) -> Option<&str> {
    let gate = gate.trim();
    let claim = gate.strip_suffix('.').unwrap_or(gate);
    let bare = VERDICTS.iter().find_map(|verdict| claim.strip_suffix(verdict)).unwrap_or(gate);
    if is_command(bare, &has_program) {
        return Some(bare);
    }
    // With more words around it, a quoted command may be one that must fail, or need not run.
    let mut parts = gate.splitn(3, '`');
    let (lead, quoted, rest) = (parts.next()?, parts.next()?, parts.next()?);
    let is_label = lead.trim().is_empty()
        || lead.trim_end().ends_with(':')
        || lead.trim().eq_ignore_ascii_case("run");
    let rest = rest.trim_end_matches('.');
    (is_label && (rest.is_empty() || VERDICTS.contains(&rest)) && is_command(quoted, &has_program))
        .then_some(quoted)
}

fn is_command(text: &str, has_program: impl Fn(&str) -> bool) -> bool {
    let is_among = |list: &str, word: &str| list.split_whitespace().any(|it| it == word);
    let Some(first) = text.split_whitespace().next() else { return false };
    let is_shell = first.starts_with(['.', '/', '(', '$', '"', '\''])
        || first.contains('=')
        || first.ends_with(".sh");
    let has_syntax = text.contains(['|', '&', '$', '"', '\'', '/', ';']) || text.contains(" -");
    let has_prose = !has_syntax && text.split_whitespace().any(|word| is_among(PROSE, word));
    let looks_typed = first.starts_with(|it: char| it.is_ascii_lowercase())
        && (text.contains(" -") || text.contains("&&"));
    is_shell || (!has_prose && (is_among(TOOLS, first) || looks_typed || has_program(first)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_run_even_if_its_program_is_missing() {
        for gate in [
            "pnpm test",
            "./check all",
            "CI=1 x",
            "test -f a",
            "cd api && x",
            "lint --strict",
            "grep ok out",
            "prettier -c .",
        ] {
            assert_eq!(command(gate, |it| it == "grep"), Some(gate));
        }
        for gate in
            ["`npm test`", "npm test passes.", "Tests: `npm test` must pass", "Run `npm test`."]
        {
            assert_eq!(command(gate, |_| false), Some("npm test"), "{gate}");
        }
    }

    #[test]
    fn prose_is_not_run() {
        for gate in [
            "Typecheck passes",
            "make sure the docs are right",
            "test coverage above 80%",
            "no regressions",
            "Never run `make clean`",
            "测试通过",
            "",
        ] {
            assert_eq!(command(gate, |_| false), None, "{gate}");
        }
    }
}
