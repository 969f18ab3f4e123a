//! From S-expressions to rules. Every mistake is found here, before the mission runs.

use super::operators::{OPERATORS, Operation};
use super::read::{At, Form, ScriptError};
use super::value::{Kind, MAX_TEXT, Value};

pub enum Expression {
    Literal(Value),
    Apply(&'static Operation, Vec<Expression>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Trigger {
    /// Each time that the condition becomes true.
    When,
    /// The first such time.
    Once,
    /// Each time that so many seconds have passed.
    Every,
}

pub struct Rule {
    pub trigger: Trigger,
    pub condition: Expression,
    pub actions: Vec<Expression>,
}

pub fn rule((at, form): &(At, Form)) -> Result<Rule, ScriptError> {
    let (trigger, kind, rest) = match head(form) {
        Some(("when", rest)) => (Trigger::When, Kind::Bool, rest),
        Some(("once", rest)) => (Trigger::Once, Kind::Bool, rest),
        Some(("every", rest)) => (Trigger::Every, Kind::Number, rest),
        _ => return at.error("a rule starts with `(when`, `(once` or `(every`"),
    };
    let [condition, _, ..] = rest else {
        return at.error(format!("this rule needs {kind}, and then at least one action"));
    };
    let condition = expression(condition, kind)?;
    let actions = rest[1..].iter().map(|action| expression(action, Kind::Action));
    Ok(Rule { trigger, condition, actions: actions.collect::<Result<_, _>>()? })
}

/// A list's first word, and the rest of it.
fn head(form: &Form) -> Option<(&str, &[(At, Form)])> {
    let Form::List(list) = form else { return None };
    let [(_, Form::Word(word)), rest @ ..] = &list[..] else { return None };
    Some((word, rest))
}

fn expression((at, form): &(At, Form), wanted: Kind) -> Result<Expression, ScriptError> {
    let literal = |value: Value| (value.kind(), Expression::Literal(value));
    let (kind, expression) = match (form, head(form)) {
        (Form::Text(text), _) if text.chars().count() > MAX_TEXT => {
            return at.error(format!("text has at most {MAX_TEXT} characters"));
        }
        (Form::Text(text), _) => literal(Value::Text(text.clone())),
        (Form::Word(word), _) => literal(value(*at, word)?),
        (_, Some((name, arguments))) => application(*at, name, arguments)?,
        (_, None) => return at.error("a list starts with the name of an operator"),
    };
    if wanted.admits(kind) {
        Ok(expression)
    } else {
        at.error(format!("this is {kind}, where {wanted} is needed"))
    }
}

fn value(at: At, word: &str) -> Result<Value, ScriptError> {
    match (word, word.parse::<f32>()) {
        ("true" | "false", _) => Ok(Value::Bool(word == "true")),
        ("red" | "blue", _) => Ok(Value::Team(u8::from(word == "blue"))),
        (_, Ok(number)) if number.is_finite() => Ok(Value::Number(number)),
        _ => at.error(format!(
            "{word:?} is not a number, `true`, `false`, `red` or `blue`; text goes in quotes"
        )),
    }
}

fn application(
    at: At,
    name: &str,
    arguments: &[(At, Form)],
) -> Result<(Kind, Expression), ScriptError> {
    let Some(operation) = OPERATORS.iter().find(|operation| operation.name == name) else {
        return at.error(format!("there is no operator {name:?}"));
    };
    let (takes, more) = (operation.takes, operation.more);
    if let Some(missing) = takes.get(arguments.len()) {
        return at.error(format!("`{name}` needs {missing} as argument {}", arguments.len() + 1));
    }
    let check = |(index, argument): (usize, &(At, Form))| match takes.get(index).copied().or(more) {
        Some(kind) => expression(argument, kind),
        None => argument.0.error(format!("this is one argument too many for `{name}`")),
    };
    let arguments = arguments.iter().enumerate().map(check).collect::<Result<_, _>>()?;
    Ok((operation.gives, Expression::Apply(operation, arguments)))
}
