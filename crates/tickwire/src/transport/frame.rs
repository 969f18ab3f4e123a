//! The frames inside a packet. Each is a code, a length and a body; the last has no length.

use super::DatagramSize;
use super::channel::Lane;
use super::cipher::TAG_BYTES;
use super::packet::LONE_PAYLOAD;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::wire::bytes::{ByteReader, Malformed, put_varint, varint_len};

/// In a frame's first byte: the body runs to the end of the packet.
const LAST: u8 = 0x80;

/// The codes above those of the lanes, which each stand for a whole message on that lane.
pub(super) mod code {
    pub const PAYLOAD: u8 = 104;
    pub const NEXT: u8 = 105;
    pub const FRAGMENT: u8 = 106;
    pub const CANCEL: u8 = 107;
    pub const CREDIT: u8 = 108;
    pub const PING: u8 = 109;
    pub const CLOSE: u8 = 110;
    pub const CLOSED: u8 = 111;
    pub const CHALLENGE: u8 = 112;
    pub const RESPONSE: u8 = 113;
    pub const REQUEST: u8 = 114;
    pub const GRANT: u8 = 115;
    pub const REVOKE: u8 = 116;
}

const _: () = assert!(code::PAYLOAD == Lane::COUNT);

/// A message, or a part of one.
#[derive(Debug, Clone, Copy)]
pub(super) struct Piece<'a> {
    pub lane: Lane,
    /// The message's number in its lane. A whole unreliable message has none on the wire.
    pub number: u64,
    /// The size of the whole message.
    pub total: usize,
    pub index: usize,
    /// The size of every piece but the last.
    pub stride: usize,
    pub data: &'a [u8],
}

impl Piece<'_> {
    pub fn is_whole(&self) -> bool {
        self.data.len() == self.total
    }
}

/// One try at an upload. Each revocation begins the next.
#[derive(Debug, Clone, Copy)]
pub(super) struct Attempt {
    pub lane: Lane,
    pub number: u64,
    pub count: u64,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Frame<'a> {
    Payload(&'a [u8]),
    Piece(Piece<'a>),
    Cancel { lane: Lane, number: u64, total: usize },
    Credit { lane: Lane, limit: u64 },
    Request { attempt: Attempt, total: usize },
    Grant(Attempt),
    Revoke(Attempt),
    Ping,
    Close(&'a [u8]),
    Closed,
    Challenge([u8; 8]),
    Response([u8; 8]),
}

/// Reads the frames of one packet.
#[derive(Clone)]
pub(super) struct Frames<'a> {
    reader: ByteReader<'a>,
    size: DatagramSize,
    lone_payload: bool,
    last_reliable: Option<(Lane, u64)>,
}

impl<'a> Frames<'a> {
    pub fn new(header_flags: u8, reader: ByteReader<'a>, size: DatagramSize) -> Self {
        Self { reader, size, lone_payload: header_flags & LONE_PAYLOAD != 0, last_reliable: None }
    }

    pub fn read(&mut self) -> Result<Option<Frame<'a>>, Malformed> {
        let reader = &mut self.reader;
        if std::mem::take(&mut self.lone_payload) {
            return Ok(Some(Frame::Payload(reader.take(reader.rest().len())?)));
        }
        let Ok(first) = reader.byte() else { return Ok(None) };
        let body = if first & LAST != 0 {
            reader.take(reader.rest().len())?
        } else {
            reader.prefixed()?
        };
        self.read_body(first & !LAST, ByteReader::new(body)).map(Some)
    }

    fn read_body(&mut self, code: u8, mut body: ByteReader<'a>) -> Result<Frame<'a>, Malformed> {
        if let Some(lane) = Lane::from_code(code) {
            let number = if lane.is_reliable() { body.varint()? } else { 0 };
            return Ok(self.whole(lane, number, body.rest()));
        }
        Ok(match code {
            code::PAYLOAD => Frame::Payload(body.rest()),
            code::NEXT => {
                let (lane, number) =
                    self.last_reliable.ok_or(Malformed("a message follows on from none"))?;
                self.whole(lane, number.saturating_add(1), body.rest())
            }
            code::FRAGMENT => Frame::Piece(read_fragment(body, self.size)?),
            code::CANCEL => Frame::Cancel {
                lane: read_reliable_lane(&mut body)?,
                number: body.varint()?,
                total: read_size(&mut body)?,
            },
            code::CREDIT => {
                Frame::Credit { lane: read_reliable_lane(&mut body)?, limit: body.varint()? }
            }
            code::REQUEST => {
                Frame::Request { attempt: read_attempt(&mut body)?, total: read_size(&mut body)? }
            }
            code::GRANT => Frame::Grant(read_attempt(&mut body)?),
            code::REVOKE => Frame::Revoke(read_attempt(&mut body)?),
            code::PING => Frame::Ping,
            code::CLOSE => Frame::Close(body.rest()),
            code::CLOSED => Frame::Closed,
            code::CHALLENGE => Frame::Challenge(body.array()?),
            code::RESPONSE => Frame::Response(body.array()?),
            _ => return Err(Malformed("a frame is of an unknown kind")),
        })
    }

    fn whole(&mut self, lane: Lane, number: u64, data: &'a [u8]) -> Frame<'a> {
        if lane.is_reliable() {
            self.last_reliable = Some((lane, number));
        }
        Frame::Piece(Piece {
            lane,
            number,
            total: data.len(),
            index: 0,
            stride: self.size.fragment_bytes(),
            data,
        })
    }
}

fn read_lane(body: &mut ByteReader<'_>) -> Result<Lane, Malformed> {
    Lane::from_code(body.byte()?).ok_or(Malformed("a channel number is out of range"))
}

fn read_reliable_lane(body: &mut ByteReader<'_>) -> Result<Lane, Malformed> {
    Some(read_lane(body)?)
        .filter(|lane| lane.is_reliable())
        .ok_or(Malformed("a frame for reliable channels names an unreliable one"))
}

fn read_attempt(body: &mut ByteReader<'_>) -> Result<Attempt, Malformed> {
    Ok(Attempt { lane: read_reliable_lane(body)?, number: body.varint()?, count: body.varint()? })
}

fn read_size(body: &mut ByteReader<'_>) -> Result<usize, Malformed> {
    usize::try_from(body.varint()?)
        .ok()
        .filter(|&size| size <= MAX_MESSAGE_BYTES)
        .ok_or(Malformed("a size is above the limit on messages"))
}

fn read_fragment(mut body: ByteReader<'_>, size: DatagramSize) -> Result<Piece<'_>, Malformed> {
    let (lane, number) = (read_lane(&mut body)?, body.varint()?);
    let (total, index) = (read_size(&mut body)?, read_size(&mut body)?);
    let data = body.rest();
    if index >= size.piece_count(total) || data.len() != size.piece_range(total, index).len() {
        return Err(Malformed("a fragment does not fit its message"));
    }
    Ok(Piece { lane, number, total, index, stride: size.fragment_bytes(), data })
}

/// Appends frames to a packet for as long as they fit. Each method says whether its frame did.
pub(super) struct FrameWriter<'a> {
    packet: &'a mut Vec<u8>,
    size: DatagramSize,
    start: usize,
    /// Where the newest frame starts. It gets a length only if another follows.
    open_frame: Option<usize>,
    last_reliable: Option<(Lane, u64)>,
}

impl<'a> FrameWriter<'a> {
    /// `packet` holds the header and any acknowledgement.
    pub fn new(packet: &'a mut Vec<u8>, size: DatagramSize) -> Self {
        Self { start: packet.len(), packet, size, open_frame: None, last_reliable: None }
    }

    /// The size of the packet so far.
    pub fn len(&self) -> usize {
        self.packet.len()
    }

    /// A frame whose body is `numbers` as varints, then `data`.
    pub fn frame(&mut self, code: u8, numbers: &[u64], data: &[u8]) -> bool {
        let end = self.packet.len();
        let body_len = numbers.iter().map(|&number| varint_len(number)).sum::<usize>() + data.len();
        let owed_length = self.open_frame.map_or(0, |at| varint_len((end - at - 1) as u64));
        if end + owed_length + 1 + body_len + TAG_BYTES > self.size.bytes() {
            return false;
        }
        if let Some(at) = self.open_frame {
            self.packet[at] &= !LAST;
            put_varint(self.packet, (end - at - 1) as u64);
            self.packet[at + 1..].rotate_right(owed_length);
        }
        self.open_frame = Some(self.packet.len());
        self.packet.push(code | LAST);
        numbers.iter().for_each(|&number| put_varint(self.packet, number));
        self.packet.extend_from_slice(data);
        true
    }

    pub fn piece(&mut self, piece: Piece<'_>) -> bool {
        let Piece { lane, number, total, index, data, .. } = piece;
        if !piece.is_whole() {
            let numbers = [lane.code().into(), number, total as u64, index as u64];
            return self.frame(code::FRAGMENT, &numbers, data);
        }
        if !lane.is_reliable() {
            return self.frame(lane.code(), &[], data);
        }
        let fitted = if self.last_reliable == Some((lane, number.wrapping_sub(1))) {
            self.frame(code::NEXT, &[], data)
        } else {
            self.frame(lane.code(), &[number], data)
        };
        if fitted {
            self.last_reliable = Some((lane, number));
        }
        fitted
    }

    /// Ends the packet, and says whether it has any frame.
    pub fn finish(self) -> bool {
        if self.open_frame == Some(self.start) && self.packet[self.start] == code::PAYLOAD | LAST {
            self.packet.remove(self.start);
            self.packet[0] |= LONE_PAYLOAD;
        }
        self.open_frame.is_some()
    }
}
