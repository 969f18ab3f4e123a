//! S-expressions, each with its place in the file.

use std::iter::Peekable;
use std::str::Chars;

pub const MAX_BYTES: usize = 256 * 1024;
const MAX_DEPTH: usize = 32;

/// A line and a column, both from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct At(pub usize, pub usize);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {}, column {}: {problem}", at.0, at.1)]
pub struct ScriptError {
    pub at: At,
    pub problem: String,
}

impl At {
    pub fn error<T>(self, problem: impl Into<String>) -> Result<T, ScriptError> {
        Err(ScriptError { at: self, problem: problem.into() })
    }
}

pub enum Form {
    Word(String),
    Text(String),
    List(Vec<(At, Form)>),
}

struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    at: At,
}

pub fn read(source: &str) -> Result<Vec<(At, Form)>, ScriptError> {
    if source.len() > MAX_BYTES {
        return At(1, 1).error(format!("a mission has at most {MAX_BYTES} bytes"));
    }
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut reader = Reader { rest: source.chars().peekable(), at: At(1, 1) };
    let forms = reader.forms(0)?;
    if reader.rest.peek().is_some() {
        reader.at.error("this `)` closes nothing")
    } else {
        Ok(forms)
    }
}

impl Reader<'_> {
    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let (next, At(line, column)) = (self.rest.next_if(|&next| wanted(next))?, self.at);
        self.at = if next == '\n' { At(line + 1, 1) } else { At(line, column + 1) };
        Some(next)
    }

    fn run_of(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    /// Up to a `)` or the end.
    fn forms(&mut self, depth: usize) -> Result<Vec<(At, Form)>, ScriptError> {
        let mut forms = Vec::new();
        loop {
            self.run_of(char::is_whitespace);
            let at = self.at;
            match self.next_if(|next| next != ')') {
                None => return Ok(forms),
                Some(';') => _ = self.run_of(|next| next != '\n'),
                Some('"') => forms.push((at, Form::Text(self.text(at)?))),
                Some('(') if depth == MAX_DEPTH => {
                    return at.error(format!("lists nest at most {MAX_DEPTH} deep"));
                }
                Some('(') => {
                    forms.push((at, Form::List(self.forms(depth + 1)?)));
                    if self.next_if(|_| true).is_none() {
                        return at.error("this `(` is never closed");
                    }
                }
                Some(first) => {
                    let rest = self.run_of(|next| !next.is_whitespace() && !"();\"".contains(next));
                    forms.push((at, Form::Word(format!("{first}{rest}"))));
                }
            }
        }
    }

    fn text(&mut self, start: At) -> Result<String, ScriptError> {
        let mut text = String::new();
        loop {
            let at = self.at;
            match self.next_if(|next| next != '\n') {
                None => return start.error("this `\"` is not closed on its line"),
                Some('"') => return Ok(text),
                Some('\\') => match self.next_if(|next| matches!(next, '"' | '\\')) {
                    Some(escaped) => text.push(escaped),
                    None => return at.error("only `\"` or `\\` may follow a `\\`"),
                },
                Some(next) => text.push(next),
            }
        }
    }
}
