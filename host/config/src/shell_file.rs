//! Reads the assignments in a shell file such as `config.sh`. Nothing in it is ever run.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::str::Chars;

/// Each assignment could double a value's length.
const VALUE_LIMIT: usize = 64 << 10;
/// Three bytes can stand for a whole value, so a small file could otherwise fill the memory.
const EXPANSION_LIMIT: usize = 16 << 20;
const NESTING_LIMIT: usize = 128;
const WORD_ENDS: [char; 4] = [' ', '\t', '\n', ';'];
const BLOCK_STARTS: [&str; 6] = ["if", "case", "for", "while", "until", "{"];
const BLOCK_ENDS: [&str; 4] = ["fi", "esac", "done", "}"];

/// The variables that are set so far, over those of the environment.
#[derive(Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    /// `None` if it is unset or empty.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.0
            .get(name)
            .cloned()
            .or_else(|| std::env::var(name).ok())
            .filter(|it| !it.is_empty())
    }

    /// Those that a file has set to something other than the environment has.
    pub(crate) fn set_by_files(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0
            .iter()
            .filter(|(name, it)| !it.is_empty() && std::env::var(name).as_ref() != Ok(it))
    }

    /// A secret of the environment's is left for the shell in the sandbox, which may not get it.
    fn expansion(&self, name: &str) -> Option<String> {
        let is_secret = |value: &str| {
            !self.0.contains_key(name) && ralph_model::secret_in(name, value).is_some()
        };
        self.get(name).map(|value| {
            if is_secret(&value) {
                format!("${{{name}}}")
            } else {
                value
            }
        })
    }

    /// Gives the first word of each statement that was passed over. An error says what is wrong.
    pub(crate) fn read(&mut self, source: &str) -> Result<Vec<String>, String> {
        let mut reader = Reader {
            rest: source.chars().peekable(),
            variables: self,
            blocks: 0,
            expanded: 0,
        };
        let mut passed_over = Vec::new();
        while reader.rest.peek().is_some() {
            let from_here = reader.rest.clone();
            passed_over.extend(reader.statement().map_err(|fault| {
                let line =
                    source.matches('\n').count() - from_here.filter(|it| *it == '\n').count() + 1;
                format!("{line}: {fault}")
            })?);
        }
        Ok(passed_over)
    }
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    variables: &'a mut Variables,
    /// How deep in conditions and functions it is. What they hold may never have been meant to run.
    blocks: usize,
    /// The bytes that variables have stood for so far.
    expanded: usize,
}

struct Word {
    text: String,
    /// It has no quotes or variables, and so can be a keyword.
    is_bare: bool,
}

impl Reader<'_> {
    fn statement(&mut self) -> Result<Option<String>, String> {
        let mut words = Vec::new();
        loop {
            while self.rest.next_if(|it| matches!(it, ' ' | '\t')).is_some() {}
            match self.rest.peek() {
                Some('#') => while self.rest.next_if(|it| *it != '\n').is_some() {},
                None | Some('\n' | ';') => break,
                Some(_) => words.push(self.word()?),
            }
        }
        self.rest.next();
        words.retain(|word| {
            !["export", "readonly", "declare", "-x", "-r", ""].contains(&word.text.as_str())
        });
        let was_outside = self.blocks == 0;
        let is = |word: Option<&Word>, set: &[&str]| {
            word.is_some_and(|it| it.is_bare && set.contains(&it.text.as_str()))
        };
        self.blocks += usize::from(is(words.first(), &BLOCK_STARTS) || is(words.last(), &["{"]));
        self.blocks = self
            .blocks
            .saturating_sub(is(words.first(), &BLOCK_ENDS).into());
        let assignment = |word: &Word| {
            let (name, value) = word.text.split_once('=')?;
            name.chars()
                .all(is_in_name)
                .then(|| (name.to_owned(), value.to_owned()))
        };
        match words
            .iter()
            .map(assignment)
            .collect::<Option<Vec<_>>>()
            .filter(|_| was_outside)
        {
            Some(assignments) => self.variables.0.extend(assignments),
            None => {
                return Ok(words
                    .into_iter()
                    .next()
                    .map(|word| word.text)
                    .filter(|word| was_outside && word != "set" && word != ":"));
            }
        }
        Ok(None)
    }

    fn word(&mut self) -> Result<Word, String> {
        let written = self.rest.clone();
        let text = self.text(&WORD_ENDS, false, 0)?;
        Ok(Word {
            is_bare: written
                .take_while(|it| !WORD_ENDS.contains(it))
                .eq(text.chars()),
            text,
        })
    }

    /// Reads up to one of `ends`, taking off quotes and filling in variables.
    fn text(&mut self, ends: &[char], is_quoted: bool, depth: usize) -> Result<String, String> {
        let mut text = String::new();
        while let Some(next) = self.rest.next_if(|it| !ends.contains(it)) {
            match next {
                _ if depth > NESTING_LIMIT => {
                    return Err(format!("it is nested deeper than {NESTING_LIMIT} levels"));
                }
                _ if text.len() > VALUE_LIMIT => {
                    return Err(format!("a value is over {} KiB", VALUE_LIMIT >> 10));
                }
                '\\' => match self.rest.next() {
                    Some('\n') | None => {}
                    Some(other) if is_quoted && !"\"\\$`".contains(other) => {
                        text.extend(['\\', other])
                    }
                    Some(other) => text.push(other),
                },
                '\'' if !is_quoted => {
                    text.extend(std::iter::from_fn(|| self.rest.next_if(|it| *it != '\'')));
                    self.close('\'')?;
                }
                '"' => {
                    text += &self.text(&['"'], true, depth + 1)?;
                    self.close('"')?;
                }
                '$' => text += &self.expansion(is_quoted, depth)?,
                other => text.push(other),
            }
        }
        Ok(text)
    }

    fn expansion(&mut self, is_quoted: bool, depth: usize) -> Result<String, String> {
        if self.rest.peek() == Some(&'(') {
            return self.substitution();
        }
        let is_braced = self.rest.next_if_eq(&'{').is_some();
        let name: String = std::iter::from_fn(|| self.rest.next_if(|it| is_in_name(*it))).collect();
        let value = self.variables.expansion(&name);
        self.expanded += value.as_ref().map_or(0, String::len);
        if self.expanded > EXPANSION_LIMIT {
            return Err(format!(
                "its variables expand to over {} MiB",
                EXPANSION_LIMIT >> 20
            ));
        }
        if !is_braced {
            return Ok(if name.is_empty() {
                "$".to_owned()
            } else {
                value.unwrap_or_default()
            });
        }
        self.rest.next_if_eq(&':');
        let operator = self.rest.next_if(|it| *it != '}');
        let word = self.text(&['}'], is_quoted, depth + 1)?;
        self.close('}')?;
        Ok(match (operator, value) {
            (Some('+'), value) => value.map(|_| word).unwrap_or_default(),
            (Some('='), None) if self.blocks == 0 => {
                self.variables.0.insert(name, word.clone());
                word
            }
            (Some('-' | '='), None) => word,
            (_, value) => value.unwrap_or_default(),
        })
    }

    /// A command substitution stays as it is written. In an agent's command, the sandbox runs it.
    fn substitution(&mut self) -> Result<String, String> {
        let (mut text, mut open) = (String::from("$"), 0);
        for next in self.rest.by_ref() {
            text.push(next);
            open += i32::from(next == '(') - i32::from(next == ')');
            if open == 0 {
                return Ok(text);
            }
        }
        Err("a `$(` is never closed".to_owned())
    }

    fn close(&mut self, mark: char) -> Result<(), String> {
        self.rest
            .next_if_eq(&mark)
            .map(drop)
            .ok_or_else(|| format!("a closing `{mark}` is missing"))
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
        let fault = Variables::default().read(&source).unwrap_err();
        assert_eq!(fault, "2: its variables expand to over 16 MiB");
    }

    #[test]
    fn a_fault_has_its_line() {
        let fault = |source: &str| Variables::default().read(source).unwrap_err();
        assert_eq!(fault("A=1\n\nB=\"x\nC=2\n"), "3: a closing `\"` is missing");
        assert!(fault(&"A=x$A$A$A\n".repeat(40)).contains("over 64 KiB"));
        assert!(fault(&"${A:-".repeat(100_000)).contains("nested deeper"));
    }
}
