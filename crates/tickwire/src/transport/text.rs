//! Keeping a stranger's text from acting on a terminal or a log.

use crate::limits::MAX_NAME_BYTES;

/// Control characters, line separators, and the marks that reverse the direction of what follows.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with its control characters written as escapes.
pub(crate) fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out
}

/// Checks the name of a game, a server or a player. `what` says which, for the message.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME_BYTES {
        return Err(format!("{what} has {} bytes, and the limit is {MAX_NAME_BYTES}", name.len()));
    }
    if name.chars().any(is_unsafe) {
        return Err(format!("{what} \"{}\" has a control character", printable(name)));
    }
    Ok(())
}

pub(crate) fn check_game_name(name: &str) -> Result<(), String> {
    if name.is_empty() {
        return Err("the game's name is empty".into());
    }
    check_name("the game's name", name)
}
