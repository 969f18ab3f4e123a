//! Rows and records: a row's components, and each component's scalars.

use smallvec::SmallVec;

use super::Codec;
use crate::schema::flat::{Record, RecordMut};
use crate::schema::layout::{Layout, ScalarKind};
use crate::schema::{Entity, MAX_ENTITY_BYTES};
use crate::snapshot::byte_counter::Spent;
use crate::snapshot::model::predict::{Scene, Timing};
use crate::snapshot::model::topic::Topic;
use crate::snapshot::model::{Case, Sheet, sheet_of};
use crate::snapshot::row::{Head, Row, RowBuf};
use crate::wire::bytes::Malformed;
use crate::wire::range::Coder;
use crate::world::Role;

pub(super) const TOO_LARGE: Malformed = Malformed("an entity is over the size limit");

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
    now: &'a mut [(u64, u8)],
    against: Against<'a, &'a [u64]>,
}

impl Scene for Progress<'_> {
    #[inline(always)]
    fn kind(&self, scalar: usize) -> ScalarKind {
        self.kinds[scalar]
    }

    #[inline(always)]
    fn now(&self, scalar: usize) -> u64 {
        self.now[scalar].0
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
        self.now[scalar].1
    }

    #[inline(always)]
    fn timing(&self) -> &Timing {
        self.against.timing
    }
}

impl<C: Coder> Codec<'_, C> {
    /// Codes a row, with its list of components if it is `reshaped`. The decoder leaves it in `out`.
    pub(super) fn row(
        &mut self,
        against: Against<'_, Row<'_>>,
        reshaped: bool,
        entity: Entity,
        new: Row<'_>,
        out: &mut RowBuf,
    ) -> Result<(), Malformed> {
        if reshaped || !against.older.same_shape(against.base) {
            self.unaligned(against, reshaped, entity, new, out)?;
        } else {
            self.book(Spent::Entities);
            let (components, new) =
                (against.base.components(), if C::ENCODES { new } else { against.base });
            let [mut bases, mut olders, mut news] =
                [against.base.all(), against.older.all(), new.all()];
            let mut outs = RecordMut::default();
            if !C::ENCODES {
                out.copy(against.base, entity);
                outs = out.all_mut();
            }
            for &component in components {
                let layout = self.schema.layout(component);
                let against = against.with(bases.split_off(layout), olders.split_off(layout));
                let out = if C::ENCODES { RecordMut::default() } else { outs.split_off(layout) };
                self.held(
                    (component, layout),
                    components.len(),
                    against,
                    news.split_off(layout),
                    out,
                )?;
            }
        }
        if C::ENCODES {
            return self.check_length();
        }
        if (reshaped || !out.parts.is_empty()) && out.row().weight(self.schema) > MAX_ENTITY_BYTES {
            return Err(TOO_LARGE);
        }
        self.allocate(size_of_val(&out.words[..]) + size_of_val(&out.parts[..]))
    }

    /// Codes a row whose components are not just those of its baselines.
    #[inline(never)]
    fn unaligned(
        &mut self,
        against: Against<'_, Row<'_>>,
        reshaped: bool,
        entity: Entity,
        new: Row<'_>,
        out: &mut RowBuf,
    ) -> Result<(), Malformed> {
        let (head, components) = match reshaped {
            true => self.shape(new)?,
            false => (against.base.head(), SmallVec::from_slice(against.base.components())),
        };
        self.book(Spent::Entities);
        let (schema, mut outs) = (self.schema, RecordMut::default());
        if !C::ENCODES {
            out.start(schema, Head { entity, ..head }, components.iter().copied());
            outs = out.all_mut();
        }
        let [mut bases, mut olders, mut news] =
            [against.base, against.older, new].map(|row| row.records(schema));
        for &component in &components {
            let layout = schema.layout(component);
            let new = news.seek(component).unwrap_or_else(|| layout.zero());
            let mut out = if C::ENCODES { RecordMut::default() } else { outs.split_off(layout) };
            let Some(base) = bases.seek(component) else {
                self.record(
                    layout,
                    Against::only(Case::Zero, layout.zero(), against.timing),
                    new,
                    out,
                )?;
                continue;
            };
            if !C::ENCODES {
                out.copy_from(base);
            }
            let against = against.with(base, olders.seek(component).unwrap_or(base));
            self.held((component, layout), components.len(), against, new, out)?;
        }
        Ok(())
    }

    /// Codes a component that the baseline has too, of a row with so many. `out` starts as the baseline's.
    #[inline(always)]
    fn held(
        &mut self,
        (component, layout): (u16, &Layout),
        components: usize,
        against: Against<'_, Record<'_>>,
        new: Record<'_>,
        out: RecordMut<'_>,
    ) -> Result<(), Malformed> {
        let context = 2 * usize::from(component) + usize::from(against.base.differs(against.older));
        let changed = C::ENCODES && new.differs(against.base);
        if components == 1 || self.flag(Topic::ComponentChanged, context, changed) {
            self.book(Spent::Entities);
            return self.record(layout, against, new, out);
        }
        Ok(())
    }

    /// Codes all of a row's head but its entity, and which components it has.
    fn shape(&mut self, new: Row<'_>) -> Result<(Head, SmallVec<[u16; 16]>), Malformed> {
        let (new_components, new) = (new.components(), new.head());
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
            let step = new_components.get(components.len()).filter(|_| C::ENCODES);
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
                0 => {
                    return Ok((
                        Head { role, teleports: (standing / 2) as u8, epoch, ..Head::default() },
                        components,
                    ));
                }
                step => next += step,
            }
            components.push(next as u16 - 1);
        }
    }

    /// Codes a record. The decoder fills `out`.
    pub(super) fn record(
        &mut self,
        layout: &Layout,
        against: Against<'_, Record<'_>>,
        new: Record<'_>,
        out: RecordMut<'_>,
    ) -> Result<(), Malformed> {
        let scalars = against.with(against.base.scalars, against.older.scalars);
        self.scalars(
            sheet_of(layout.id, against.case),
            Some(layout.id),
            scalars,
            new.scalars,
            out.scalars,
        );
        if layout.parts.is_empty() { Ok(()) } else { self.parts(layout, against, new, out.parts) }
    }

    /// Codes scalars with the models of a sheet. The decoder fills `out`.
    #[inline(always)]
    pub(super) fn scalars(
        &mut self,
        sheet: usize,
        layout: Option<usize>,
        against: Against<'_, &[u64]>,
        new: &[u64],
        out: &mut [u64],
    ) {
        if C::ENCODES
            && let Some(samples) = &mut self.samples
        {
            samples.record(sheet, [new, against.base, against.older], against.timing);
        }
        let (sheet, work, len) = (&*self.model.sheets[sheet], &mut *self.work, against.base.len());
        if work.scalars.len() < len {
            work.scalars.resize(len, (0, 0));
        }
        let now = &mut work.scalars[..len];
        match work.byte_counter.as_mut().zip(layout).filter(|_| !C::ENCODES) {
            None => code_scalars(self.coder, sheet, against, new, now, out, |_, _| {}),
            Some((counter, layout)) => {
                let (accounts, booked) = counter.scalar_accounts(layout);
                let book = |scalar: usize, coder: &C| {
                    accounts[scalar] += coder.bits() - std::mem::replace(booked, coder.bits())
                };
                code_scalars(self.coder, sheet, against, new, now, out, book);
            }
        }
    }
}

/// With the coder as an argument by itself, the compiler can keep that in registers.
#[inline(never)]
fn code_scalars<C: Coder>(
    coder: &mut C,
    sheet: &Sheet,
    against: Against<'_, &[u64]>,
    new: &[u64],
    now: &mut [(u64, u8)],
    out: &mut [u64],
    mut coded: impl FnMut(usize, &C),
) {
    let len = now.len();
    let (models, new, against) = (
        &sheet.scalars[..len],
        &new[..len],
        against.with(&against.base[..len], &against.older[..len]),
    );
    now.iter_mut().zip(against.base).for_each(|(now, &base)| *now = (base, 0));
    let progress = Progress { kinds: &sheet.kinds[..len], now, against };
    for scalar in sheet.order.iter().map(|&scalar| scalar as usize) {
        let (value, surprise) = models[scalar].code(coder, &progress, scalar, new[scalar]);
        progress.now[scalar] = (value, surprise);
        if !C::ENCODES {
            out[scalar] = value;
        }
        coded(scalar, coder);
    }
}
