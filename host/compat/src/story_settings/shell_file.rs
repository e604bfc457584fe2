//! Reads the assignments in a shell file such as `config.sh`. Nothing in it is ever run.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

/// The most bytes in a value. Each assignment could double a value's length.
const VALUE_LIMIT: usize = 64 << 10;
/// The most bytes that a file's variables may expand to. Three bytes can stand for a whole value,
/// so a small file could otherwise fill the memory.
const EXPANSION_LIMIT: usize = 16 << 20;
/// The most quotes and `${...}` that may lie inside each other.
const NESTING_LIMIT: usize = 128;
const WORD_ENDS: [char; 4] = [' ', '\t', '\n', ';'];
const BLOCK_STARTS: [&str; 6] = ["if", "case", "for", "while", "until", "{"];
const BLOCK_ENDS: [&str; 4] = ["fi", "esac", "done", "}"];
/// The words that can stand beside an assignment without changing what it sets.
const DECLARATIONS: [&str; 6] = ["export", "readonly", "declare", "-x", "-r", ""];

/// A statement that could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {kind}")]
pub(crate) struct SyntaxError {
    /// The line on which the statement starts, counted from 1.
    pub line: usize,
    pub kind: ErrorKind,
}

/// What is wrong with a statement.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ErrorKind {
    #[error("it is nested deeper than {NESTING_LIMIT} levels")]
    TooDeep,
    #[error("a value is over {} KiB", VALUE_LIMIT >> 10)]
    ValueTooLong,
    #[error("its variables expand to over {} MiB", EXPANSION_LIMIT >> 20)]
    ExpansionTooLong,
    #[error("a `$(` is never closed")]
    OpenSubstitution,
    #[error("a closing `{0}` is missing")]
    Unclosed(char),
}

/// The variables that files have set so far, over those of the environment.
#[derive(Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Returns a variable's value, or `None` if it is unset or empty.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let from_file = self.0.get(name).cloned();
        let value = from_file.or_else(|| std::env::var(name).ok());
        value.filter(|value| !value.is_empty())
    }

    /// Returns the variables that a file has set to something other than the environment has.
    pub(crate) fn set_by_files(&self) -> impl Iterator<Item = (&String, &String)> {
        let set = self.0.iter().filter(|(_, value)| !value.is_empty());
        set.filter(|(name, value)| std::env::var(name).as_ref() != Ok(value))
    }

    /// Returns the text that `$name` stands for. A secret of the environment stays a reference, for
    /// the shell in the sandbox to expand if it is given that variable.
    fn expansion(&self, name: &str) -> Option<String> {
        let value = self.get(name)?;
        if !self.0.contains_key(name) && ralph_model::secret_in(name, &value).is_some() {
            return Some(format!("${{{name}}}"));
        }
        Some(value)
    }

    /// Applies the assignments in `source`. Returns the first word of each other statement.
    pub(crate) fn read(&mut self, source: &str) -> Result<Vec<String>, SyntaxError> {
        let mut reader = Reader {
            rest: source.chars().peekable(),
            variables: self,
            block_depth: 0,
            expanded: 0,
        };
        let mut skipped = Vec::new();
        while reader.rest.peek().is_some() {
            let from_here = reader.rest.clone();
            let words = reader.statement().map_err(|kind| {
                let breaks_after = from_here.filter(|it| *it == '\n').count();
                let line = source.matches('\n').count() - breaks_after + 1;
                SyntaxError { line, kind }
            })?;
            skipped.extend(reader.apply(words));
        }
        Ok(skipped)
    }
}

/// A position in a file that is being read.
struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    variables: &'a mut Variables,
    /// The number of conditions, loops and functions around this position. Nothing inside one is
    /// applied, since the shell might never have run it.
    block_depth: usize,
    /// The bytes that variables have stood for so far.
    expanded: usize,
}

/// A word of a statement, with its quotes removed and its variables expanded.
struct Word {
    text: String,
    /// Whether it was written with no quotes or variables, and so can be a keyword.
    is_bare: bool,
}

impl Word {
    fn is_keyword(&self, keywords: &[&str]) -> bool {
        self.is_bare && keywords.contains(&self.text.as_str())
    }

    /// Returns the name and the value, if the word is `NAME=VALUE`.
    fn assignment(&self) -> Option<(String, String)> {
        let (name, value) = self.text.split_once('=')?;
        let is_name = name.chars().all(is_in_name);
        is_name.then(|| (name.to_owned(), value.to_owned()))
    }
}

impl Reader<'_> {
    /// Reads the words of one statement, less any such as `export`.
    fn statement(&mut self) -> Result<Vec<Word>, ErrorKind> {
        let mut words = Vec::new();
        loop {
            self.take_while(|it| matches!(it, ' ' | '\t'));
            match self.rest.peek() {
                Some('#') => _ = self.take_while(|it| it != '\n'),
                None | Some('\n' | ';') => break,
                Some(_) => words.push(self.word()?),
            }
        }
        self.rest.next();
        words.retain(|word| !DECLARATIONS.contains(&word.text.as_str()));
        Ok(words)
    }

    /// Applies a statement that is only assignments. Returns the first word of any other that the
    /// user should be warned of.
    fn apply(&mut self, words: Vec<Word>) -> Option<String> {
        let first = words.first()?;
        let is_in_block = self.block_depth > 0;
        if first.is_keyword(&BLOCK_STARTS) || words.last()?.is_keyword(&["{"]) {
            self.block_depth += 1;
        }
        if first.is_keyword(&BLOCK_ENDS) {
            self.block_depth = self.block_depth.saturating_sub(1);
        }
        if is_in_block {
            return None;
        }
        let assignments: Option<Vec<_>> = words.iter().map(Word::assignment).collect();
        if let Some(assignments) = assignments {
            self.variables.0.extend(assignments);
            return None;
        }
        // Skipping `set -e` loses nothing, and `: ${A:=1}` has had its effect by now.
        Some(first.text.clone()).filter(|word| word != "set" && word != ":")
    }

    fn word(&mut self) -> Result<Word, ErrorKind> {
        let as_written = self.rest.clone().take_while(|it| !WORD_ENDS.contains(it));
        let text = self.text(&WORD_ENDS, /* is_quoted */ false, 0)?;
        let is_bare = as_written.eq(text.chars());
        Ok(Word { text, is_bare })
    }

    /// Reads up to one of `ends`, removing quotes and expanding variables.
    fn text(&mut self, ends: &[char], is_quoted: bool, depth: usize) -> Result<String, ErrorKind> {
        let mut text = String::new();
        while let Some(next) = self.rest.next_if(|it| !ends.contains(it)) {
            match next {
                _ if depth > NESTING_LIMIT => return Err(ErrorKind::TooDeep),
                _ if text.len() > VALUE_LIMIT => return Err(ErrorKind::ValueTooLong),
                '\\' => match self.rest.next() {
                    Some('\n') | None => {}
                    Some(other) if is_quoted && !"\"\\$`".contains(other) => {
                        text.extend(['\\', other])
                    }
                    Some(other) => text.push(other),
                },
                '\'' if !is_quoted => {
                    text += &self.take_while(|it| it != '\'');
                    self.close('\'')?;
                }
                '"' => {
                    text += &self.text(&['"'], /* is_quoted */ true, depth + 1)?;
                    self.close('"')?;
                }
                '$' => text += &self.expansion(is_quoted, depth)?,
                other => text.push(other),
            }
        }
        Ok(text)
    }

    /// Reads what follows a `$`, and returns the text that it stands for.
    fn expansion(&mut self, is_quoted: bool, depth: usize) -> Result<String, ErrorKind> {
        if self.rest.peek() == Some(&'(') {
            return self.substitution();
        }
        let is_braced = self.rest.next_if_eq(&'{').is_some();
        let name = self.take_while(is_in_name);
        let value = self.variables.expansion(&name);
        self.expanded += value.as_ref().map_or(0, String::len);
        if self.expanded > EXPANSION_LIMIT {
            return Err(ErrorKind::ExpansionTooLong);
        }
        if !is_braced {
            let lone_dollar = name.is_empty().then(|| "$".to_owned());
            return Ok(lone_dollar.or(value).unwrap_or_default());
        }
        // The rest is an operator and its word, as in `${NAME:-word}`.
        self.rest.next_if_eq(&':');
        let operator = self.rest.next_if(|it| *it != '}');
        let word = self.text(&['}'], is_quoted, depth + 1)?;
        self.close('}')?;
        Ok(match (operator, value) {
            (Some('+'), value) => value.map(|_| word).unwrap_or_default(),
            (Some('='), None) if self.block_depth == 0 => {
                self.variables.0.insert(name, word.clone());
                word
            }
            (Some('-' | '='), None) => word,
            (_, value) => value.unwrap_or_default(),
        })
    }

    /// Reads a command substitution, and returns it as it is written. If it is part of an agent's
    /// command, the shell in the sandbox runs it.
    fn substitution(&mut self) -> Result<String, ErrorKind> {
        let mut text = String::from("$");
        let mut open_parentheses = 0;
        for next in self.rest.by_ref() {
            text.push(next);
            open_parentheses += i32::from(next == '(') - i32::from(next == ')');
            if open_parentheses == 0 {
                return Ok(text);
            }
        }
        Err(ErrorKind::OpenSubstitution)
    }

    fn take_while(&mut self, fits: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.rest.next_if(|it| fits(*it))).collect()
    }

    /// Reads the closing quote or brace `mark`.
    fn close(&mut self, mark: char) -> Result<(), ErrorKind> {
        let found = self.rest.next_if_eq(&mark);
        found.map(drop).ok_or(ErrorKind::Unclosed(mark))
    }
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(source: &str, expected: &str) {
        let mut variables = Variables::default();
        variables.read(source).unwrap();
        assert_eq!(
            variables.get("V_").unwrap_or_default(),
            expected,
            "{source}"
        );
    }

    #[test]
    fn assignments_read_as_the_shell_reads_them() {
        check(
            r#"V_="run --at u \"\$(cat {prompt})\"" # why"#,
            r#"run --at u "$(cat {prompt})""#,
        );
        check("export W_='a \"$b'\nV_=${W_}#$UNSET_", "a \"$b#");
        check(r#"W_=1; V_="${UNSET_:-x${W_:-2}} y""#, "x1 y");
        check(r#": "${V_:=first}"; : "${V_:=second}""#, "first");
        check("V_=\"one \\\ntwo\\n\"\n# V_=3", "one two\\n");
        check(r#"V_="a $(cat "x y") b""#, r#"a $(cat "x y") b"#);
    }

    #[test]
    fn what_is_not_a_plain_assignment_sets_nothing() {
        check(
            "V_=1\nif true; then\nV_=2\nfi\nf() {\nV_=3\n}\nV_=4 command\ntrue && V_=5",
            "1",
        );
        assert_eq!(
            Variables::default()
                .read("set -e\nif a; then b; fi\nsource x\n")
                .unwrap(),
            ["if", "source"]
        );
    }

    #[test]
    fn a_quoted_word_is_no_keyword() {
        check("echo '{'\nV_=1", "1");
        check("V_=1; W_=fi\nif a; then\n\"fi\"\n$W_\nV_=2\nfi", "1");
    }

    #[test]
    fn a_small_file_cannot_fill_the_memory() {
        let source = format!("A={}\necho{}", "x".repeat(60_000), " $A".repeat(1000));
        let error = Variables::default().read(&source).unwrap_err().to_string();
        assert_eq!(error, "2: its variables expand to over 16 MiB");
    }

    #[test]
    fn an_error_has_its_line() {
        let error = |source: &str| Variables::default().read(source).unwrap_err().to_string();
        assert_eq!(error("A=1\n\nB=\"x\nC=2\n"), "3: a closing `\"` is missing");
        assert!(error(&"A=x$A$A$A\n".repeat(40)).contains("over 64 KiB"));
        assert!(error(&"${A:-".repeat(100_000)).contains("nested deeper"));
    }
}
