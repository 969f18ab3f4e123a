//! Names, which travel as text until the client has acknowledged their number.
//!
//! The server numbers names for all clients alike, so coded bytes can be shared. A client gets the
//! text of a name only along with a value that it may see.

use foldhash::HashMap;

use super::Codec;
use crate::schema::Name;
use crate::schema::flat::Part;
use crate::snapshot::model::topic::Topic;
use crate::snapshot::{MAX_NUMBERED_NAME_BYTES, MAX_NUMBERED_NAMES};
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;

const TEXT_ONLY: u64 = 0;
const TEXT_AND_NUMBER: u64 = 1;
const FIRST_NUMBER: u64 = 2;

#[derive(Debug, Default)]
pub(in crate::snapshot) struct Names {
    /// On the server.
    numbers: HashMap<Name, u16>,
    /// On the client.
    texts: HashMap<u16, Name>,
    /// On the server: the names coded since this was cleared, but for those known to the client.
    pub mentioned: Vec<u16>,
}

impl Names {
    fn number_for(&mut self, name: &Name) -> Option<u16> {
        if let Some(&number) = self.numbers.get(name) {
            return Some(number);
        }
        let number = self.numbers.len();
        (number < MAX_NUMBERED_NAMES && name.len() <= MAX_NUMBERED_NAME_BYTES).then(|| {
            self.numbers.insert(name.clone(), number as u16);
            number as u16
        })
    }
}

/// The names that one client has acknowledged.
#[derive(Debug, Default)]
pub(in crate::snapshot) struct KnownNames(Vec<u64>);

impl KnownNames {
    pub fn contains(&self, number: u16) -> bool {
        self.0.get(usize::from(number / 64)).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    pub fn insert(&mut self, number: u16) {
        let word = usize::from(number / 64);
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (number % 64);
    }
}

impl<C: Coder> Codec<'_, C> {
    pub(super) fn name(&mut self, new: &Part) -> Result<Part, Malformed> {
        let (form, number) = match new {
            Part::Name(name) if C::ENCODES => self.mention(name),
            _ => (TEXT_ONLY, 0),
        };
        let form = self.number(Topic::Name, 0, form);
        if let Some(number) = form.checked_sub(FIRST_NUMBER) {
            if C::ENCODES {
                return Ok(Part::Empty);
            }
            let name =
                u16::try_from(number).ok().and_then(|number| self.work.names.texts.get(&number));
            return name.map(Part::name).ok_or(Malformed("a name's number is unknown"));
        }
        let text = self.bytes(&[], new.as_bytes())?;
        let name =
            Name::from(String::from_utf8(text).map_err(|_| Malformed("a name is not UTF-8"))?);
        if form == TEXT_AND_NUMBER {
            let number = self.at_most(Topic::Name, 1, MAX_NUMBERED_NAMES - 1, number.into())?;
            if name.len() > MAX_NUMBERED_NAME_BYTES {
                return Err(Malformed("a numbered name is too long"));
            }
            if !C::ENCODES {
                self.work.names.texts.insert(number as u16, name.clone());
            }
        }
        Ok(Part::name(&name))
    }

    /// The form in which a name has to travel, and its number.
    fn mention(&mut self, name: &Name) -> (u64, u16) {
        let names = &mut self.work.names;
        let Some(number) = names.number_for(name) else { return (TEXT_ONLY, 0) };
        let known = self.known_names.is_some_and(|known| known.contains(number));
        if !known && !names.mentioned.contains(&number) {
            names.mentioned.push(number);
            if self.known_names.is_some() {
                return (TEXT_AND_NUMBER, number);
            }
        }
        (FIRST_NUMBER + u64::from(number), number)
    }
}
