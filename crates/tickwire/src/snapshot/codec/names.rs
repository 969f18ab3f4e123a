//! Names, which travel as text until the client has acknowledged their number.
//!
//! Each client has numbers of its own, since a common one would tell it that a name has come up
//! elsewhere. So a body that clients share holds no names: they go before it, in each client's stream.

use std::vec;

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

/// The most names that a shared body may mention.
pub(in crate::snapshot) const MAX_SHARED_NAMES: usize = 4096;

/// Where the names of a stream come from, or go to.
pub(in crate::snapshot) enum Names<'a> {
    Sending(&'a mut NameNumbers),
    /// By number.
    Receiving(&'a mut HashMap<u16, Name>),
    /// The encoder of a shared body lists them here.
    SendingApart(&'a mut Vec<Part>),
    /// Its decoder takes them from here, each with the bits that it cost.
    ReceivedApart(vec::IntoIter<(Part, f64)>),
}

/// The server's numbers for the names that one client has been sent.
#[derive(Debug, Default)]
pub(in crate::snapshot) struct NameNumbers {
    numbers: HashMap<Name, u16>,
    /// By number: whether it can do without its text.
    is_known: Vec<bool>,
    /// Those whose text is in the open payload, and so are known within it.
    defined: Vec<u16>,
}

impl NameNumbers {
    /// The form in which a name has to travel, and its number.
    fn mention(&mut self, name: &Name) -> (u64, u16) {
        let number = match self.numbers.get(name) {
            Some(&number) => number,
            None if self.numbers.len() == MAX_NUMBERED_NAMES
                || name.len() > MAX_NUMBERED_NAME_BYTES =>
            {
                return (TEXT_ONLY, 0);
            }
            None => {
                let number = self.numbers.len() as u16;
                self.numbers.insert(name.clone(), number);
                self.is_known.push(false);
                number
            }
        };
        if std::mem::replace(&mut self.is_known[usize::from(number)], true) {
            return (FIRST_NUMBER + u64::from(number), number);
        }
        self.defined.push(number);
        (TEXT_AND_NUMBER, number)
    }

    /// How many the open payload defines.
    pub fn defined(&self) -> usize {
        self.defined.len()
    }

    /// Takes all but the `first` few out of the open payload.
    pub fn take_defined(&mut self, first: usize) -> Vec<u16> {
        let taken = self.defined.split_off(first);
        taken.iter().for_each(|&number| self.is_known[usize::from(number)] = false);
        taken
    }

    pub fn acknowledge(&mut self, number: u16) {
        self.is_known[usize::from(number)] = true;
    }
}

impl<C: Coder> Codec<'_, C> {
    pub(super) fn name(&mut self, new: &Part) -> Result<Part, Malformed> {
        let (form, number) = match (&mut self.names, new) {
            (Names::SendingApart(names), _) => {
                names.push(new.clone());
                return Ok(Part::Empty);
            }
            (Names::ReceivedApart(names), _) => {
                let (name, bits) =
                    names.next().ok_or(Malformed("a body lacks one of its names"))?;
                self.work.byte_counter.iter_mut().for_each(|byte_counter| byte_counter.carry(bits));
                return Ok(name);
            }
            (Names::Sending(numbers), Part::Name(name)) => numbers.mention(name),
            _ => (TEXT_ONLY, 0),
        };
        let form = self.number(Topic::Name, 0, form);
        if let Some(number) = form.checked_sub(FIRST_NUMBER) {
            let Names::Receiving(texts) = &self.names else { return Ok(Part::Empty) };
            let name = u16::try_from(number).ok().and_then(|number| texts.get(&number));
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
            if let Names::Receiving(texts) = &mut self.names {
                texts.insert(number as u16, name.clone());
            }
        }
        Ok(Part::name(&name))
    }

    /// Codes the names of a shared body. The decoder returns them, each with its bits.
    pub(in crate::snapshot) fn names_apart(
        &mut self,
        new: &[Part],
    ) -> Result<Vec<(Part, f64)>, Malformed> {
        let count = self.at_most(Topic::Name, 2, MAX_SHARED_NAMES, new.len())?;
        let mut names = Vec::new();
        if C::ENCODES {
            for name in new {
                self.name(name)?;
            }
        } else {
            for _ in 0..count {
                let before = self.coder.bits();
                names.push((self.name(&Part::Empty)?, self.coder.bits() - before));
            }
        }
        Ok(names)
    }
}
