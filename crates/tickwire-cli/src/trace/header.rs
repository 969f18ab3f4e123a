//! The first line of a trace, which describes its data. Each kind is one component.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, json};
use tickwire::schema::{ComponentId, ComponentType, Field, Schema, Type, Value};

use super::{Object, parse, quoted, types, whole};

const VERSION: u32 = 1;

/// A resource that is no part of the state. It carries a `t` that is finer than a microsecond.
pub const FINER_TIME: &str = "tickwire.t";

#[derive(Debug)]
pub struct Kind {
    pub id: ComponentId,
    pub name: String,
    pub fields: Vec<Field>,
    pub is_resource: bool,
    index: HashMap<String, usize>,
}

impl Kind {
    /// A component that is not a struct becomes a kind with the one field `value`.
    pub fn of(id: ComponentId, component: &ComponentType) -> Self {
        let fields = match component.ty() {
            Type::Struct { fields, .. } => fields.clone(),
            other => vec![Field::new("value", other.clone())],
        };
        let index = fields
            .iter()
            .enumerate()
            .map(|(index, field)| (field.name().to_owned(), index))
            .collect();
        Self {
            id,
            name: component.name().to_owned(),
            fields,
            is_resource: component.is_resource(),
            index,
        }
    }

    pub fn find(&self, field: &str) -> Option<usize> {
        self.index.get(field).copied()
    }

    pub fn zeros(&self) -> Vec<Value> {
        self.fields.iter().map(|field| Value::zero(field.ty())).collect()
    }
}

/// The fields of a component's value.
pub fn fields_of(value: Value) -> Vec<Value> {
    if let Value::Struct(fields) = value { fields } else { vec![value] }
}

/// An object whose keys keep their order.
struct Ordered<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Ordered<'a> {
    fn parse(json: &'a RawValue) -> Result<Self> {
        let mut entries: Vec<_> = parse::<Object<'_>>(json, "an object")?.into_iter().collect();
        entries.sort_by_key(|(_, value)| value.get().as_ptr());
        Ok(Self(entries))
    }
}

pub fn read(line: &str) -> Result<Schema> {
    #[derive(Deserialize)]
    struct Header<'a> {
        #[serde(borrow)]
        trace: Option<&'a RawValue>,
        kinds: Option<&'a RawValue>,
        resources: Option<&'a RawValue>,
    }
    const NO_TRACE: &str = r#"this is no trace; one starts with {"trace":1,"kinds":{...}}"#;
    let header: Header<'_> = super::reader::parse_line(line).context(NO_TRACE)?;
    let version =
        whole(header.trace.ok_or_else(|| anyhow!(NO_TRACE))?, "a version").context("`trace`")?;
    if version != VERSION {
        bail!("the trace has version {version}, and this build reads version {VERSION}");
    }
    let resources: Vec<String> = header
        .resources
        .map_or(Ok(Vec::new()), |json| parse(json, "a list of kinds"))
        .context("`resources`")?;
    let kinds = Ordered::parse(header.kinds.context("`kinds` is missing")?).context("`kinds`")?;
    if let Some(unknown) =
        resources.iter().find(|resource| !kinds.0.iter().any(|(name, _)| name == *resource))
    {
        bail!("`resources`: there is no kind {}", quoted(unknown));
    }
    let mut components = Vec::new();
    for (name, fields) in kinds.0 {
        let fields =
            types::read_fields(fields, 0).with_context(|| format!("kind {}", quoted(&name)))?;
        let component = ComponentType::new(&name, Type::structure(&name, fields));
        components.push(if resources.contains(&name) { component.resource() } else { component });
    }
    components.push(
        ComponentType::new(FINER_TIME, Type::structure("", [Field::new("t", Type::F64)]))
            .resource(),
    );
    Ok(Schema::new(components)?)
}

pub fn write(kinds: &[Kind]) -> String {
    let listed = || kinds.iter().filter(|kind| kind.name != FINER_TIME);
    let described: Map<_, _> =
        listed().map(|kind| (kind.name.clone(), types::write_fields(&kind.fields))).collect();
    let mut header = json!({"trace": VERSION, "kinds": described});
    if listed().any(|kind| kind.is_resource) {
        header["resources"] =
            listed().filter(|kind| kind.is_resource).map(|kind| kind.name.clone()).collect();
    }
    super::values::without_controls(&header.to_string())
}
