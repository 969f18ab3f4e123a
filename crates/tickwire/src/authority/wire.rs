//! One write in a payload.

use crate::Time;
use crate::schema::flat::Flat;
use crate::schema::layout::Layout;
use crate::schema::packed::{Unpacker, pack};
use crate::schema::{Entity, Schema};
use crate::wire::bits::BitWriter;
use crate::wire::bytes::Malformed;
use crate::wire::table::{unzigzag, zigzag};

/// Far beyond any clock's microseconds, and exact as a float.
const MAX_MICROS: u64 = 1 << 52;

/// A component's value, in the server's schema. Times are on the client's clock.
#[derive(Debug)]
pub(super) struct Write {
    pub entity: Entity,
    pub component: u16,
    pub epoch: u8,
    /// How often the client has teleported the entity in this epoch.
    pub teleports: u8,
    pub at: Time,
    /// If it has started to change after a rest: until when it stood still.
    pub rested_until: Option<Time>,
    /// What it counts from, if it is a position or an orientation.
    pub parent: Option<Entity>,
    pub record: Flat,
}

impl Write {
    /// `before` is the time of the write before it in the payload, or zero.
    pub fn put(&self, before: Time, layout: &Layout, out: &mut BitWriter) {
        out.flag(true);
        let numbers =
            [self.entity.bits(), self.component.into(), self.epoch.into(), self.teleports.into()];
        numbers.into_iter().for_each(|number| out.small(number));
        out.number(zigzag(self.at.as_micros().wrapping_sub(before.as_micros()) as i64));
        out.flag(self.rested_until.is_some());
        if let Some(then) = self.rested_until {
            out.number((self.at - then).as_micros() as u64);
        }
        out.flag(self.parent.is_some());
        if let Some(parent) = self.parent {
            out.small(parent.bits());
        }
        pack(layout, self.record.all(), out);
    }

    /// `None` at the end of the payload.
    pub fn read(
        payload: &mut Unpacker<'_>,
        before: Time,
        schema: &Schema,
    ) -> Result<Option<Self>, Malformed> {
        let input = &mut payload.input;
        if !input.flag()? {
            return input.finish().map(|()| None);
        }
        let (entity, component) = (Entity::from_bits(input.small()?), input.small()?);
        let component =
            schema.client_written().iter().copied().find(|&id| u64::from(id) == component);
        let component = component
            .ok_or(Malformed("a client wrote a component that is not for clients to write"))?;
        let (epoch, teleports) = (input.small()? as u8, input.small()? as u8);
        let at = before.as_micros().wrapping_add_signed(unzigzag(input.number()?)).min(MAX_MICROS);
        let moved_for = input.flag()?.then(|| input.number()).transpose()?;
        let parent = input.flag()?.then(|| input.small()).transpose()?.map(Entity::from_bits);
        Ok(Some(Self {
            parent: parent.filter(|_| schema.posed().contains(&component)),
            entity,
            component,
            epoch,
            teleports,
            at: Time::from_micros(at),
            rested_until: moved_for.map(|micros| Time::from_micros(at.saturating_sub(micros))),
            record: payload.signal(schema.layout(component))?,
        }))
    }
}
