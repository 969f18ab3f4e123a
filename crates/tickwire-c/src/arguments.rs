//! The arguments of an operator, one at a time.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use tickwire::call::Arg;

use crate::foreign::{self, Text, check_reserved, entity_number, required, tw_entity, tw_in};
use crate::handle::{tw_handle, with};
use crate::status::{Failure, Filled, Outcome, tw_status};

/// Which member of a `tw_arg` holds its value. Later releases may add kinds.
pub type tw_arg_kind = u32;
/// In `integer`, as 0 or 1.
pub const TW_ARG_BOOL: tw_arg_kind = 1;
pub const TW_ARG_INT: tw_arg_kind = 2;
/// In `number`.
pub const TW_ARG_FLOAT: tw_arg_kind = 3;
/// In `text`, up to its zero. `tw_next_arg` also gives its `size`, and `TW_TRUNCATED` if a zero lies within that.
pub const TW_ARG_STRING: tw_arg_kind = 4;
/// In the first three of `vector`.
pub const TW_ARG_VECTOR: tw_arg_kind = 5;
/// In `vector`, as x, y, z and w.
pub const TW_ARG_ORIENTATION: tw_arg_kind = 6;
pub const TW_ARG_ENTITY: tw_arg_kind = 7;
/// The `size` bytes at `data`.
pub const TW_ARG_BYTES: tw_arg_kind = 8;

/// One argument of an operator.
#[repr(C)]
pub struct tw_arg {
    kind: tw_arg_kind,
    integer: i64,
    number: f64,
    text: *const c_char,
    vector: [f32; 4],
    entity: tw_entity,
    data: *const u8,
    size: usize,
    reserved: [u64; 4],
}

/// The arguments of the call that was polled last. Each string has a zero added.
pub(crate) struct Arguments {
    all: Vec<Arg>,
    read: usize,
}

impl tw_arg {
    fn to_arg(&self) -> Outcome<Arg> {
        check_reserved(&self.reserved, 0, 0)?;
        let [x, y, z, _] = self.vector;
        Ok(match self.kind {
            TW_ARG_BOOL => Arg::Bool(self.integer != 0),
            TW_ARG_INT => Arg::Int(self.integer),
            TW_ARG_FLOAT => Arg::Float(self.number),
            // SAFETY: the header asks for text that ends in a zero.
            TW_ARG_STRING => Arg::String(unsafe { Text::new(self.text) }.get("text")?.into()),
            TW_ARG_VECTOR => Arg::Vector([x, y, z]),
            TW_ARG_ORIENTATION => Arg::Orientation(self.vector),
            TW_ARG_ENTITY => Arg::Entity(foreign::entity(self.entity)?),
            TW_ARG_BYTES => {
                // SAFETY: the header asks for that many bytes.
                Arg::Bytes(unsafe { foreign::slice(self.data, self.size, "data") }?.into())
            }
            other => return Err(Failure::argument(format_args!("{other} is not a `tw_arg_kind`"))),
        })
    }

    fn pointing_at(arg: &Arg) -> Self {
        let (text, data) = (c"".as_ptr(), c"".as_ptr().cast());
        let rest = Self {
            kind: 0,
            integer: 0,
            number: 0.0,
            text,
            vector: [0.0; 4],
            entity: 0,
            data,
            size: 0,
            reserved: [0; 4],
        };
        match *arg {
            Arg::Bool(value) => Self { kind: TW_ARG_BOOL, integer: value.into(), ..rest },
            Arg::Int(integer) => Self { kind: TW_ARG_INT, integer, ..rest },
            Arg::Float(number) => Self { kind: TW_ARG_FLOAT, number, ..rest },
            Arg::String(ref text) => Self {
                kind: TW_ARG_STRING,
                text: text.as_ptr().cast(),
                size: text.len() - 1,
                ..rest
            },
            Arg::Vector([x, y, z]) => Self { kind: TW_ARG_VECTOR, vector: [x, y, z, 0.0], ..rest },
            Arg::Orientation(vector) => Self { kind: TW_ARG_ORIENTATION, vector, ..rest },
            Arg::Entity(entity) => {
                Self { kind: TW_ARG_ENTITY, entity: entity_number(entity), ..rest }
            }
            Arg::Bytes(ref bytes) => {
                Self { kind: TW_ARG_BYTES, data: bytes.as_ptr(), size: bytes.len(), ..rest }
            }
            _ => rest,
        }
    }
}

/// The arguments that a caller gave for an operator.
pub(crate) fn given(value: tw_in) -> Outcome<Vec<Arg>> {
    // SAFETY: the header asks for an array of `tw_arg` as the value of an operator.
    let args = (1..).zip(unsafe { value.items::<tw_arg>() }?);
    args.map(|(place, arg)| arg.to_arg().map_err(|it| it.within(&format!("argument {place}"))))
        .collect()
}

/// Reads the next argument of the call that `tw_poll` gave last, or gives `TW_NONE` after the last. A struct reads as
/// its fields. The pointers are good until the next `tw_poll`. Call it as `tw_next_arg`.
#[unsafe(no_mangle)]
pub extern "C" fn tw_next_arg_v2(
    handle: tw_handle,
    arg: Option<&mut MaybeUninit<tw_arg>>,
) -> tw_status {
    with(handle, |peer| {
        let out = required(arg, "arg")?;
        let call = peer
            .held
            .call
            .as_ref()
            .ok_or_else(|| Failure::not_allowed("the last event is not a call"))?;
        let with_zero =
            |arg| if let Arg::String(text) = arg { Arg::String(text + "\0") } else { arg };
        let args = peer.held.args.get_or_insert_with(|| Arguments {
            all: call.args().map(with_zero).collect(),
            read: 0,
        });
        let Some(next) = args.all.get(args.read) else { return Ok(Filled::Nothing) };
        out.write(tw_arg::pointing_at(next));
        args.read += 1;
        let hides_text = matches!(next, Arg::String(text) if text.matches('\0').count() > 1);
        Ok(if hides_text { Filled::Partly } else { Filled::Wholly })
    })
}
