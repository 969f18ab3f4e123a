//! Packet numbers on the wire. They have 64 bits and never wrap, but only their low bits travel.

use crate::wire::bytes::{ByteReader, Malformed};

const NARROW_BITS: u32 = 12;
const WIDE_BITS: u32 = 28;
/// In the first byte: the number has the wide form.
const WIDE: u8 = 0x40;

/// The low bits of a packet number. They start in the low half of a byte of flags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Truncated {
    low_bits: u32,
    wide: bool,
}

impl Truncated {
    pub fn new(number: u64, wide: bool) -> Self {
        Self { low_bits: (number % span(wide)) as u32, wide }
    }

    /// The shortest form that is clear to a peer who has acknowledged a packet `unacked` back.
    pub fn for_sending(number: u64, unacked: u64) -> Self {
        Self::new(number, unacked >= span(false) / 2 - 1)
    }

    pub fn is_wide(self) -> bool {
        self.wide
    }

    pub fn put(self, flags: u8, out: &mut Vec<u8>) {
        let [a, b, c, d] = self.low_bits.to_be_bytes();
        if self.wide {
            out.extend_from_slice(&[flags | WIDE | a, b, c, d]);
        } else {
            out.extend_from_slice(&[flags | c, d]);
        }
    }

    /// Returns the first byte too, for its flags.
    pub fn read(reader: &mut ByteReader<'_>) -> Result<(u8, Self), Malformed> {
        let first = reader.byte()?;
        let wide = first & WIDE != 0;
        let rest = reader.take(if wide { 3 } else { 1 })?;
        let low_bits = rest.iter().fold(u32::from(first & 0xf), |n, &b| n << 8 | u32::from(b));
        Ok((first, Self { low_bits, wide }))
    }

    /// The first number from `floor` on that has these low bits.
    pub fn at_or_after(self, floor: u64) -> u64 {
        floor + u64::from(self.low_bits).wrapping_sub(floor) % span(self.wide)
    }

    /// The number with these low bits that is nearest to `expected`.
    pub fn nearest(self, expected: u64) -> u64 {
        self.at_or_after(expected.saturating_sub(span(self.wide) / 2))
    }
}

fn span(wide: bool) -> u64 {
    1 << if wide { WIDE_BITS } else { NARROW_BITS }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_the_wire(truncated: Truncated) -> Truncated {
        let mut bytes = Vec::new();
        truncated.put(0xb0, &mut bytes);
        Truncated::read(&mut ByteReader::new(&bytes)).unwrap().1
    }

    #[test]
    fn both_ends_of_the_window_survive_every_wrap() {
        for wide in [false, true] {
            let half = span(wide) / 2;
            for wrap in [span(wide), 1 << 32, 1 << 48] {
                for expected in [wrap - 1, wrap, wrap + 1] {
                    for number in [expected - half, expected, expected + half - 1] {
                        let read = through_the_wire(Truncated::new(number, wide));
                        assert_eq!(read.nearest(expected), number);
                        assert_eq!(read.at_or_after(expected - half), number);
                    }
                    let outside = Truncated::new(expected + half, wide);
                    assert_eq!(outside.nearest(expected), expected - half);
                }
            }
        }
    }

    #[test]
    fn the_sender_widens_before_the_receiver_could_err() {
        for unacked in 0..5000 {
            let number = 10_000 + unacked;
            assert_eq!(Truncated::for_sending(number, unacked).nearest(10_000), number);
        }
    }
}
