//! Walking the entities that have a set of components.

use std::any::TypeId;
use std::slice::IterMut;
use std::sync::atomic::AtomicU64;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Component;
use super::column::{AnyColumn, BLOCK, Block, Column, Mut, locate};
use super::ownership::PredictionScope;
use crate::schema::Entity;

/// What to fetch for each entity: `&T`, `&mut T`, an `Option` of either, or a tuple of these.
///
/// A query that names a component twice, once with `&mut`, matches nothing.
pub trait Query {
    /// What the query gives for one entity. `&mut T` gives a [`Mut`].
    type Item<'w>;

    #[doc(hidden)]
    type Cursor<'w>;

    #[doc(hidden)]
    fn start<'w>(columns: &mut Columns<'w>) -> Option<Self::Cursor<'w>>;

    /// The rows of a block that match.
    #[doc(hidden)]
    fn matches(cursor: &Self::Cursor<'_>, block: usize) -> u64;

    /// Rows must be asked for in ascending order.
    #[doc(hidden)]
    fn fetch<'w>(cursor: &mut Self::Cursor<'w>, row: u32) -> Option<Self::Item<'w>>;
}

/// A [`Query`] without `&mut`.
#[diagnostic::on_unimplemented(message = "this query writes; call `query_mut`")]
pub trait ReadOnlyQuery: Query {}

enum Loan<'w> {
    Shared(&'w dyn AnyColumn),
    Exclusive(&'w mut dyn AnyColumn),
    Taken,
}

/// Lends each column to any number of readers or to one writer.
#[doc(hidden)]
pub struct Columns<'w> {
    loans: SmallVec<[Loan<'w>; 16]>,
    index: &'w HashMap<TypeId, u16>,
    /// One was lent to a writer.
    writes: bool,
}

impl<'w> Columns<'w> {
    pub(super) fn shared(
        columns: &'w [Box<dyn AnyColumn>],
        index: &'w HashMap<TypeId, u16>,
    ) -> Self {
        let loans = columns.iter().map(|column| Loan::Shared(&**column)).collect();
        Self { loans, index, writes: false }
    }

    pub(super) fn exclusive(
        columns: &'w mut [Box<dyn AnyColumn>],
        index: &'w HashMap<TypeId, u16>,
    ) -> Self {
        let loans = columns.iter_mut().map(|column| Loan::Exclusive(&mut **column)).collect();
        Self { loans, index, writes: false }
    }

    fn loan<T: 'static>(&mut self) -> Option<&mut Loan<'w>> {
        Some(&mut self.loans[usize::from(*self.index.get(&TypeId::of::<T>())?)])
    }
}

#[doc(hidden)]
pub struct ReadCursor<'w, T>(&'w Column<T>);

impl<T: Component> Query for &T {
    type Item<'w> = &'w T;
    type Cursor<'w> = ReadCursor<'w, T>;

    fn start<'w>(columns: &mut Columns<'w>) -> Option<Self::Cursor<'w>> {
        let loan = columns.loan::<T>()?;
        let column: &dyn AnyColumn = match std::mem::replace(loan, Loan::Taken) {
            Loan::Shared(column) => column,
            Loan::Exclusive(column) => column,
            Loan::Taken => return named_twice::<T, _>(),
        };
        *loan = Loan::Shared(column);
        column.typed().map(ReadCursor)
    }

    #[inline]
    fn matches(cursor: &Self::Cursor<'_>, block: usize) -> u64 {
        cursor.0.present.get(block).copied().unwrap_or(0)
    }

    #[inline]
    fn fetch<'w>(cursor: &mut Self::Cursor<'w>, row: u32) -> Option<&'w T> {
        cursor.0.get(row)
    }
}

impl<T: Component> ReadOnlyQuery for &T {}

/// Only moves forward, which is how it can hand out many `&mut` without `unsafe`.
#[doc(hidden)]
pub struct WriteCursor<'w, T> {
    present: &'w [u64],
    written: &'w [AtomicU64],
    blocks: IterMut<'w, Block<T>>,
    next_block: usize,
    cells: IterMut<'w, Option<T>>,
    next_cell: usize,
}

impl<T: Component> Query for &mut T {
    type Item<'w> = Mut<'w, T>;
    type Cursor<'w> = WriteCursor<'w, T>;

    fn start<'w>(columns: &mut Columns<'w>) -> Option<Self::Cursor<'w>> {
        columns.writes = true;
        let Loan::Exclusive(column) = std::mem::replace(columns.loan::<T>()?, Loan::Taken) else {
            return named_twice::<T, _>();
        };
        let Column { blocks, present, written, .. } = column.typed_mut::<T>()?;
        let (blocks, cells) = (blocks.iter_mut(), IterMut::default());
        Some(WriteCursor {
            present,
            written: &written.fresh,
            blocks,
            next_block: 0,
            cells,
            next_cell: 0,
        })
    }

    #[inline]
    fn matches(cursor: &Self::Cursor<'_>, block: usize) -> u64 {
        cursor.present.get(block).copied().unwrap_or(0)
    }

    #[inline]
    fn fetch<'w>(cursor: &mut Self::Cursor<'w>, row: u32) -> Option<Mut<'w, T>> {
        let (block, bit) = locate(row);
        if block >= cursor.next_block {
            let cells = cursor.blocks.nth(block - cursor.next_block).and_then(Option::as_mut);
            cursor.cells = cells.map(|cells| cells.iter_mut()).unwrap_or_default();
            (cursor.next_block, cursor.next_cell) = (block + 1, 0);
        }
        let cell = row as usize % BLOCK;
        let value = cursor.cells.nth(cell - cursor.next_cell);
        cursor.next_cell = cell + 1;
        Some(Mut { value: value?.as_mut()?, written: &cursor.written[block], bit })
    }
}

fn named_twice<T, Cursor>() -> Option<Cursor> {
    let component = std::any::type_name::<T>();
    tracing::warn!("a query names `{component}` twice, once with `&mut`, so it matches nothing");
    None
}

impl<Q: Query> Query for Option<Q> {
    type Item<'w> = Option<Q::Item<'w>>;
    type Cursor<'w> = Option<Q::Cursor<'w>>;

    fn start<'w>(columns: &mut Columns<'w>) -> Option<Self::Cursor<'w>> {
        Some(Q::start(columns))
    }

    fn matches(_: &Self::Cursor<'_>, _: usize) -> u64 {
        u64::MAX
    }

    #[inline]
    fn fetch<'w>(cursor: &mut Self::Cursor<'w>, row: u32) -> Option<Self::Item<'w>> {
        Some(cursor.as_mut().and_then(|cursor| Q::fetch(cursor, row)))
    }
}

impl<Q: ReadOnlyQuery> ReadOnlyQuery for Option<Q> {}

macro_rules! tuple {
    () => {};
    ($first:ident $first_cursor:ident $(, $rest:ident $rest_cursor:ident)*) => {
        tuple!(@impl $first $first_cursor $(, $rest $rest_cursor)*);
        tuple!($($rest $rest_cursor),*);
    };
    (@impl $($name:ident $cursor:ident),*) => {
        impl<$($name: Query),*> Query for ($($name,)*) {
            type Item<'w> = ($($name::Item<'w>,)*);
            type Cursor<'w> = ($($name::Cursor<'w>,)*);

            fn start<'w>(columns: &mut Columns<'w>) -> Option<Self::Cursor<'w>> {
                Some(($($name::start(columns)?,)*))
            }

            #[inline]
            fn matches(($($cursor,)*): &Self::Cursor<'_>, block: usize) -> u64 {
                u64::MAX $(& $name::matches($cursor, block))*
            }

            #[inline]
            fn fetch<'w>(($($cursor,)*): &mut Self::Cursor<'w>, row: u32) -> Option<Self::Item<'w>> {
                Some(($($name::fetch($cursor, row)?,)*))
            }
        }

        impl<$($name: ReadOnlyQuery),*> ReadOnlyQuery for ($($name,)*) {}
    };
}

tuple!(A a, B b, C c, D d, E e, F f, G g, H h);

/// The entities that match a [`Query`], each with what it fetched.
pub struct QueryIter<'w, Q: Query> {
    entities: &'w [Entity],
    cursor: Option<Q::Cursor<'w>>,
    scope: Option<&'w PredictionScope>,
    next_block: usize,
    /// The rows still to visit in the block before `next_block`.
    rows: u64,
}

impl<'w, Q: Query> Iterator for QueryIter<'w, Q> {
    type Item = (Entity, Q::Item<'w>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let cursor = self.cursor.as_mut()?;
        loop {
            while self.rows == 0 {
                self.entities.get(self.next_block * BLOCK)?;
                self.rows = Q::matches(cursor, self.next_block)
                    & self.scope.map_or(u64::MAX, |scope| scope.block(self.next_block));
                self.next_block += 1;
            }
            let row = (self.next_block - 1) * BLOCK + self.rows.trailing_zeros() as usize;
            self.rows &= self.rows - 1;
            let entity = *self.entities.get(row)?;
            if entity.id().is_some()
                && let Some(item) = Q::fetch(cursor, row as u32)
            {
                return Some((entity, item));
            }
        }
    }
}

impl<'w, Q: Query> QueryIter<'w, Q> {
    /// With a `scope`, a query that writes skips the rows outside it.
    pub(super) fn new(
        (entities, mut columns): (&'w [Entity], Columns<'w>),
        scope: Option<&'w PredictionScope>,
    ) -> Self {
        let cursor = Q::start(&mut columns);
        Self { entities, cursor, scope: scope.filter(|_| columns.writes), next_block: 0, rows: 0 }
    }

    pub(super) fn into_row(self, row: u32) -> Option<Q::Item<'w>> {
        self.scope.is_none_or(|scope| scope.contains(row)).then_some(())?;
        Q::fetch(&mut self.cursor?, row)
    }
}
