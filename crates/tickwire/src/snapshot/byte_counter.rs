//! Where the bytes of snapshots go.

use crate::schema::layout::Layout;
use crate::schema::{ComponentId, Schema};

/// What some bits were spent on.
#[derive(Debug, Clone, Copy)]
pub(super) enum Spent {
    Framing,
    Model,
    Entities,
    Part { layout: usize, part: usize },
}

/// Bits by account, as a decoder reads them.
#[derive(Debug)]
pub(super) struct ByteCounter {
    bytes: u64,
    model: f64,
    entities: f64,
    /// By layout: its scalars, and its parts.
    layouts: Vec<[Vec<f64>; 2]>,
    /// How far the stream that is being read has been booked.
    booked: f64,
}

impl ByteCounter {
    pub fn new(schema: &Schema) -> Self {
        let layouts = schema
            .layouts()
            .iter()
            .map(|layout| [layout.scalars.len(), layout.parts.len()].map(|len| vec![0.0; len]));
        Self { bytes: 0, model: 0.0, entities: 0.0, layouts: layouts.collect(), booked: 0.0 }
    }

    /// Starts on a payload or a message. What is not booked otherwise is framing.
    pub fn begin(&mut self, bytes: usize) {
        self.bytes += bytes as u64;
        self.resume(0.0);
    }

    /// Goes on in a stream of which `bits` have been read.
    pub fn resume(&mut self, bits: f64) {
        self.booked = bits;
    }

    /// Adds bits from another stream to what is booked next.
    pub fn carry(&mut self, bits: f64) {
        self.booked -= bits;
    }

    /// Books the stream up to `bits`.
    #[inline(always)]
    pub fn book(&mut self, account: Spent, bits: f64) {
        let spent = bits - std::mem::replace(&mut self.booked, bits);
        match account {
            Spent::Framing => {}
            Spent::Model => self.model += spent,
            Spent::Entities => self.entities += spent,
            Spent::Part { layout, part } => self.layouts[layout][1][part] += spent,
        }
    }

    /// Those of a layout's scalars, and how far the stream has been booked.
    #[inline]
    pub fn scalar_accounts(&mut self, layout: usize) -> (&mut [f64], &mut f64) {
        (&mut self.layouts[layout][0], &mut self.booked)
    }

    pub fn breakdown(&self, schema: &Schema) -> Breakdown {
        let mut fields = Vec::new();
        for (component, _) in schema.components() {
            let first = fields.len();
            self.list(component, schema.layout(component.0), &mut fields);
            if schema.len_with_twins() > schema.len() {
                let mut exact = Vec::new();
                self.list(component, schema.exact_layout(component.0), &mut exact);
                fields[first..]
                    .iter_mut()
                    .zip(exact)
                    .for_each(|(field, exact)| field.bytes += exact.bytes);
            }
        }
        let mut built_in = Vec::new();
        for id in (0..schema.len_with_twins() as u16).filter(|&id| !schema.is_described(id)) {
            self.list(ComponentId(id), schema.layout(id), &mut built_in);
        }
        Breakdown {
            bytes: self.bytes,
            model: self.model / 8.0,
            entities: self.entities / 8.0 + built_in.iter().map(|it| it.bytes).sum::<f64>(),
            fields,
        }
    }

    fn list(&self, component: ComponentId, layout: &Layout, out: &mut Vec<FieldCost>) {
        let [scalars, parts] = &self.layouts[layout.id];
        let scalar_paths = layout.scalars.iter().map(|scalar| &scalar.path).zip(scalars);
        for (path, bits) in
            scalar_paths.chain(layout.parts.iter().map(|part| &part.path).zip(parts))
        {
            // A rotation or a wide integer has several scalars.
            match out.last_mut().filter(|last| (last.component, &last.path) == (component, path)) {
                Some(last) => last.bytes += bits / 8.0,
                None => out.push(FieldCost { component, path: path.clone(), bytes: bits / 8.0 }),
            }
        }
        layout
            .parts
            .iter()
            .filter_map(|part| part.item())
            .for_each(|item| self.list(component, item, out));
    }
}

/// The bytes of snapshots, by what they were spent on. Fields cost fractions of a byte.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Breakdown {
    bytes: u64,
    model: f64,
    entities: f64,
    fields: Vec<FieldCost>,
}

impl Breakdown {
    /// All of them, without the schema and without the transport's headers.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// On the statistics that the server has learned.
    pub fn model(&self) -> f64 {
        self.model
    }

    /// On saying which entities and components changed, came and went, what they are attached to, and
    /// their inputs for other players who predict them.
    pub fn entities(&self) -> f64 {
        self.entities
    }

    /// On ticks, timestamps, baselines and rounding to whole bytes.
    pub fn framing(&self) -> f64 {
        self.bytes as f64
            - self.model
            - self.entities
            - self.fields.iter().map(FieldCost::bytes).sum::<f64>()
    }

    /// On each field, in the order of the server's schema.
    pub fn fields(&self) -> &[FieldCost] {
        &self.fields
    }

    /// What has been spent since an earlier breakdown of the same client or meter, for a graph over time.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        let mut fields = self.fields.clone();
        fields
            .iter_mut()
            .zip(&earlier.fields)
            .for_each(|(field, earlier)| field.bytes -= earlier.bytes);
        Self {
            bytes: self.bytes.saturating_sub(earlier.bytes),
            model: self.model - earlier.model,
            entities: self.entities - earlier.entities,
            fields,
        }
    }
}

/// What one field has cost.
#[derive(Debug, Clone, PartialEq)]
pub struct FieldCost {
    component: ComponentId,
    path: String,
    bytes: f64,
}

impl FieldCost {
    /// Its component, in the server's schema.
    pub fn component(&self) -> ComponentId {
        self.component
    }

    /// The component and the field, as in `Ship.position[1]`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The bytes for its values, and for saying that it did not change.
    pub fn bytes(&self) -> f64 {
        self.bytes
    }
}
