//! The recorder's copy of the world, as of its last snapshot. Only what was written is read again.

use super::frame::{Order, RowWriter};
use super::shadow_row::{ShadowRow, Source};
use crate::schema::{Entity, Schema};

pub(super) struct Shadow {
    /// By the world's row.
    pub rows: Vec<ShadowRow>,
    /// The identity of the world that it is a copy of.
    world: u64,
}

/// One end of an entity's change. The two are apart, since it may have moved to another row.
enum Side {
    /// An index among the rows that were replaced.
    Before(usize),
    /// An index among the shadow's rows.
    After(usize),
}

impl Shadow {
    /// This can't be spread over ticks, since the game may overwrite any value in the next.
    pub fn of(source: Source<'_>) -> Self {
        let rows = 0..source.world.storage().row_count();
        let rows = rows.map(|row| ShadowRow::read(source, row, |_, _| None)).collect();
        Self { rows, world: source.world.identity() }
    }

    /// Catches up with the world, and returns how that differs. `written` is ascending, and names all
    /// that may have changed. `replacing` sees each row before it is replaced.
    pub fn update(
        &mut self,
        source: Source<'_>,
        written: &[(u32, Option<u16>)],
        mut replacing: impl FnMut(usize, &ShadowRow),
    ) -> Vec<u8> {
        let (world, schema) = (source.world, source.world.schema());
        let (mut replaced, mut sides) = (Vec::new(), Vec::new());
        let mut replace = |index: usize, row: &mut ShadowRow, new: ShadowRow| {
            if *row == new {
                return;
            }
            replacing(index, row);
            if !new.is_empty() {
                sides.push((new.entity, Side::After(index)));
            }
            let old = std::mem::replace(row, new);
            if !old.is_empty() {
                sides.push((old.entity, Side::Before(replaced.len())));
                replaced.push(old);
            }
        };
        let len = self.rows.len().max(world.storage().row_count());
        self.rows.resize_with(len, ShadowRow::default);
        if std::mem::replace(&mut self.world, world.identity()) != world.identity() {
            for (index, row) in self.rows.iter_mut().enumerate() {
                replace(index, row, ShadowRow::read(source, index, |_, _| None));
            }
        } else {
            for written in written.chunk_by(|a, b| a.0 == b.0) {
                let at = written[0].0;
                let Some(row) = self.rows.get_mut(at as usize) else { continue };
                let new = {
                    let mut known = row.finder(schema);
                    ShadowRow::read(source, at as usize, |entity, component| {
                        let is_written = written.binary_search(&(at, Some(component))).is_ok();
                        known(component).filter(|_| entity == row.entity && !is_written)
                    })
                };
                replace(at as usize, row, new);
            }
        }
        self.pack_changes(sides, &replaced, schema)
    }

    fn pack_changes(
        &self,
        mut sides: Vec<(Entity, Side)>,
        replaced: &[ShadowRow],
        schema: &Schema,
    ) -> Vec<u8> {
        sides.sort_by_key(|it| it.0);
        let (mut out, empty) = (RowWriter::new(Order::Ascending), ShadowRow::default());
        for sides in sides.chunk_by(|a, b| a.0 == b.0) {
            let (mut old, mut new) = (&empty, &empty);
            for (_, side) in sides {
                match *side {
                    Side::Before(index) => old = &replaced[index],
                    Side::After(index) => new = &self.rows[index],
                }
            }
            if old != new {
                out.put(sides[0].0, old, new, schema);
            }
        }
        out.finish()
    }
}
