//! Rows and records: a row's components, and each component's scalars.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Codec;
use crate::schema::flat::{Flat, Record};
use crate::schema::layout::{Layout, ScalarKind};
use crate::schema::{Entity, MAX_ENTITY_BYTES};
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::model::predict::{Scene, Timing};
use crate::snapshot::model::topic::Topic;
use crate::snapshot::model::{Case, sheet_of};
use crate::snapshot::row::Row;
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::world::Role;

pub(super) const TOO_LARGE: Malformed = Malformed("an entity is over the size limit");

/// What an entity is to the client, its teleports, its epoch, and which components it has.
type Shape = ((Role, u8, u8), SmallVec<[u16; 8]>);

/// What something is coded against. Without an older state, `older` is the same as `base`.
#[derive(Clone, Copy)]
pub(super) struct Against<'a, T> {
    pub case: Case,
    pub base: T,
    pub older: T,
    pub timing: &'a Timing,
}

impl<'a, T: Copy> Against<'a, T> {
    pub fn only(case: Case, base: T, timing: &'a Timing) -> Self {
        Self { case, base, older: base, timing }
    }

    pub fn with<U>(self, base: U, older: U) -> Against<'a, U> {
        Against { case: self.case, base, older, timing: self.timing }
    }
}

/// A record part of the way through being coded.
struct Progress<'a> {
    kinds: &'a [ScalarKind],
    now: &'a mut [u64],
    surprises: &'a mut [u8],
    against: Against<'a, &'a [u64]>,
}

impl Scene for Progress<'_> {
    #[inline(always)]
    fn kind(&self, scalar: usize) -> ScalarKind {
        self.kinds[scalar]
    }

    #[inline(always)]
    fn now(&self, scalar: usize) -> u64 {
        self.now[scalar]
    }

    #[inline(always)]
    fn base(&self, scalar: usize) -> u64 {
        self.against.base[scalar]
    }

    #[inline(always)]
    fn older(&self, scalar: usize) -> u64 {
        self.against.older[scalar]
    }

    #[inline(always)]
    fn surprise(&self, scalar: usize) -> u8 {
        self.surprises[scalar]
    }

    #[inline(always)]
    fn timing(&self) -> &Timing {
        self.against.timing
    }
}

impl<C: Coder> Codec<'_, C> {
    /// Codes a row, with its list of components if it is `reshaped`. The decoder returns it.
    #[inline]
    pub(super) fn row(
        &mut self,
        against: Against<'_, &Row>,
        reshaped: bool,
        entity: Entity,
        new: &Row,
    ) -> Result<Option<Arc<Row>>, Malformed> {
        let schema = self.schema;
        let shape;
        let ((role, teleports, epoch), components) = if reshaped {
            shape = self.shape(new)?;
            (shape.0, &shape.1)
        } else {
            (
                (against.base.role, against.base.teleports, against.base.epoch),
                &against.base.components,
            )
        };
        self.book(Spent::Entities);
        let mut flat = Flat::default();
        if !reshaped && against.older.same_shape(against.base) {
            let new = if C::ENCODES { new } else { against.base };
            let [mut bases, mut olders, mut news] =
                [against.base.flat.all(), against.older.flat.all(), new.flat.all()];
            for &component in components {
                let layout = schema.layout(component);
                let against = against.with(bases.split_off(layout), olders.split_off(layout));
                self.held(component, components.len(), against, news.split_off(layout), &mut flat)?;
            }
        } else {
            self.unaligned(components, against, new, &mut flat)?;
        }
        if C::ENCODES {
            return self.check_length().map(|()| None);
        }
        let row =
            Row { entity, role, teleports, epoch, source: 0, components: components.clone(), flat };
        if row.weight(schema) > MAX_ENTITY_BYTES {
            return Err(TOO_LARGE);
        }
        self.allocate(row.own_bytes())?;
        Ok(Some(Arc::new(row)))
    }

    /// Codes the components of a row that are not just those of its baselines.
    fn unaligned(
        &mut self,
        components: &[u16],
        against: Against<'_, &Row>,
        new: &Row,
        out: &mut Flat,
    ) -> Result<(), Malformed> {
        let schema = self.schema;
        let [mut bases, mut olders, mut news] =
            [against.base, against.older, new].map(|row| row.records(schema));
        for &component in components {
            let layout = schema.layout(component);
            let new = news.seek(component).unwrap_or_else(|| layout.zero());
            match bases.seek(component) {
                Some(base) => {
                    let against = against.with(base, olders.seek(component).unwrap_or(base));
                    self.held(component, components.len(), against, new, out)?;
                }
                None => self.record(
                    layout,
                    Against::only(Case::Zero, layout.zero(), against.timing),
                    new,
                    out,
                )?,
            }
        }
        Ok(())
    }

    /// Codes a component that the baseline has too, of a row with so many.
    #[inline(always)]
    fn held(
        &mut self,
        component: u16,
        components: usize,
        against: Against<'_, Record<'_>>,
        new: Record<'_>,
        out: &mut Flat,
    ) -> Result<(), Malformed> {
        let context = 2 * usize::from(component) + usize::from(against.base.differs(against.older));
        let changed = C::ENCODES && new.differs(against.base);
        if components == 1 || self.flag(Topic::ComponentChanged, context, changed) {
            self.book(Spent::Entities);
            return self.record(self.schema.layout(component), against, new, out);
        }
        if !C::ENCODES {
            out.push(against.base);
        }
        Ok(())
    }

    fn shape(&mut self, new: &Row) -> Result<Shape, Malformed> {
        let standing = self.at_most(
            Topic::Shape,
            1,
            511,
            usize::from(new.role != Role::NONE) + 2 * usize::from(new.teleports),
        )?;
        let role =
            if standing % 2 == 1 { self.coder.raw(Role::BITS, new.role.bits().into()) } else { 0 };
        let role = Role::from_bits(role as u16);
        let has_epoch = role.writing() != Role::NONE && !self.schema.client_written().is_empty();
        let epoch = if has_epoch { self.coder.raw(8, new.epoch.into()) as u8 } else { 0 };
        let (mut components, mut next) = (SmallVec::new(), 0);
        loop {
            let step = new.components.get(components.len()).filter(|_| C::ENCODES);
            let step = step.map_or(0, |&component| usize::from(component) - next + 1);
            match self.at_most(
                Topic::ComponentStep,
                components.len().min(1),
                self.schema.len_with_twins() - next,
                step,
            )? {
                0 if components.first().zip(components.last()).is_some_and(
                    |(&first, &last)| {
                        usize::from(first) < self.schema.len()
                            && self.schema.len() <= usize::from(last)
                    },
                ) =>
                {
                    return Err(Malformed("an entity is only partly predicted"));
                }
                0 => return Ok(((role, (standing / 2) as u8, epoch), components)),
                step => next += step,
            }
            components.push(next as u16 - 1);
        }
    }

    /// Codes a record. The decoder appends it to `out`.
    #[inline]
    pub(super) fn record(
        &mut self,
        layout: &Layout,
        against: Against<'_, Record<'_>>,
        new: Record<'_>,
        out: &mut Flat,
    ) -> Result<(), Malformed> {
        let scalars = against.with(against.base.scalars, against.older.scalars);
        self.scalars(sheet_of(layout.id, against.case), Some(layout.id), scalars, new.scalars);
        if !C::ENCODES {
            out.scalars.extend(self.work.scalars[..new.scalars.len()].iter().copied());
        }
        if layout.parts.is_empty() { Ok(()) } else { self.parts(layout, against, new, out) }
    }

    /// Codes scalars with the models of a sheet, and leaves their values in the workspace.
    pub(super) fn scalars(
        &mut self,
        sheet: usize,
        layout: Option<usize>,
        against: Against<'_, &[u64]>,
        new: &[u64],
    ) {
        if C::ENCODES
            && let Some(samples) = &mut self.samples
        {
            samples.record(sheet, [new, against.base, against.older], against.timing);
        }
        let (sheet, work) = (&*self.model.sheets[sheet], &mut *self.work);
        let len = against.base.len();
        if work.scalars.len() < len {
            work.scalars.resize(len, 0);
            work.surprises.resize(len, 0);
        }
        let (now, surprises) = (&mut work.scalars[..len], &mut work.surprises[..len]);
        now.copy_from_slice(against.base);
        surprises.fill(0);
        let against = against.with(against.base, &against.older[..len]);
        let progress = Progress { kinds: &sheet.kinds[..len], now, surprises, against };
        for scalar in sheet.order.iter().map(|&scalar| scalar as usize) {
            let (value, surprise) =
                sheet.scalars[scalar].code(self.coder, &progress, scalar, new[scalar]);
            (progress.now[scalar], progress.surprises[scalar]) = (value, surprise);
            if !C::ENCODES
                && let (Some(byte_counter), Some(layout)) = (&mut work.byte_counter, layout)
            {
                byte_counter.book(Spent::Scalar { layout, scalar }, self.coder.bits());
            }
        }
    }
}
