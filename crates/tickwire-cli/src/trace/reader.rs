//! Reading a trace line by line, and keeping the state that it has reached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use serde_json::value::RawValue;
use tickwire::schema::{ComponentId, Schema, Value};

use super::header::{self, FINER_TIME, Kind};
use super::lines::Lines;
use super::{Moment, Object, parse, quoted, values, whole};

/// The components of an entity, ascending, each with its fields.
pub type Components = Vec<(ComponentId, Vec<Value>)>;

/// One snapshot, as the new state of all that it touches.
#[derive(Debug)]
pub struct Line {
    /// In the file, from 1.
    pub number: u64,
    pub t: Moment,
    /// How many lines back the newest acknowledged one is; zero for none.
    pub base: u64,
    pub q3_bits: Option<f64>,
    /// `None` for an entity that has gone.
    pub entities: Vec<(u32, Option<Components>)>,
    pub resources: Vec<(ComponentId, Option<Vec<Value>>)>,
}

#[derive(Deserialize)]
struct Keys<'a> {
    #[serde(borrow)]
    t: Option<&'a RawValue>,
    base: Option<&'a RawValue>,
    q3_bits: Option<&'a RawValue>,
    del: Option<&'a RawValue>,
    new: Option<&'a RawValue>,
    set: Option<&'a RawValue>,
    res: Option<&'a RawValue>,
}

#[derive(Debug)]
struct LiveEntity {
    components: Components,
    /// It was declared with a list of kinds, so `set` names them.
    composite: bool,
}

pub struct Reader {
    lines: Lines,
    /// The file's name, for errors.
    name: String,
    schema: Schema,
    state: State,
}

#[derive(Default)]
struct State {
    kinds: HashMap<String, Kind>,
    /// By component.
    names: Vec<String>,
    entities: HashMap<u32, LiveEntity>,
    resources: BTreeMap<ComponentId, Vec<Value>>,
    t: Option<Moment>,
}

pub(super) fn parse_line<'a, T: Deserialize<'a>>(line: &'a str) -> Result<T> {
    if !line.starts_with('{') {
        bail!("expected a JSON object, found {}", super::excerpt(line));
    }
    serde_json::from_str(line).map_err(|error| {
        let cause = error.to_string();
        anyhow!("column {}: {}", error.column(), cause.split(" at line ").next().unwrap_or(&cause))
    })
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string().escape_debug().to_string();
        let mut lines = Lines::open(path).with_context(|| format!("cannot read {name}"))?;
        let schema = lines.next().and_then(|line| line.map(header::read).transpose());
        let schema = schema
            .with_context(|| format!("{name}, line {}", lines.number))?
            .with_context(|| format!("{name} is empty"))?;
        let kinds = schema
            .components()
            .map(|(id, component)| (component.name().to_owned(), Kind::of(id, component)));
        let kinds = kinds.filter(|(name, _)| name != FINER_TIME).collect();
        let names = schema.components().map(|(_, component)| component.name().to_owned()).collect();
        Ok(Self { lines, name, schema, state: State { kinds, names, ..State::default() } })
    }

    /// The kinds, as components.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Names a line, to go before an error.
    pub fn place(&self, line: u64) -> String {
        format!("{}, line {line}", self.name)
    }

    pub fn next(&mut self) -> Result<Option<Line>> {
        let line = self
            .lines
            .next()
            .and_then(|text| text.map(|text| self.state.apply(&parse_line(text)?)).transpose());
        let number = self.lines.number;
        Ok(line.with_context(|| self.place(number))?.map(|line| Line { number, ..line }))
    }
}

impl State {
    fn apply(&mut self, keys: &Keys<'_>) -> Result<Line> {
        let t = Moment::parse(keys.t.context("`t` is missing")?).context("`t`")?;
        if let Some(before) = self.t.replace(t).filter(|before| t.micros < before.micros) {
            bail!("`t` falls from {before} to {t}");
        }
        let base = keys
            .base
            .map_or(Ok(1), |json| whole(json, "a whole number of lines").map(u64::from))
            .context("`base`")?;
        let q3_bits = keys
            .q3_bits
            .map(|json| parse::<f64>(json, "a number"))
            .transpose()
            .context("`q3_bits`")?;

        let mut touched = BTreeSet::new();
        for json in keys
            .del
            .map_or(Ok(Vec::<&RawValue>::new()), |json| parse(json, "a list of ids"))
            .context("`del`")?
        {
            let id = json
                .get()
                .trim_matches('"')
                .parse()
                .or_else(|_| whole(json, ID))
                .context("`del`")?;
            self.entities.remove(&id).with_context(|| format!("`del`: there is no entity {id}"))?;
            touched.insert(id);
        }
        for (key, json, action) in
            [("new", keys.new, Self::spawn as Action), ("set", keys.set, Self::set)]
        {
            for (id, json) in entries(json).with_context(|| format!("`{key}`"))? {
                let id = id
                    .parse()
                    .map_err(|_| anyhow!("`{key}`: expected {ID}, found {}", quoted(&id)))?;
                action(self, id, json).with_context(|| format!("`{key}`, entity {id}"))?;
                touched.insert(id);
            }
        }
        let resources = entries(keys.res)
            .and_then(|all| all.iter().map(|(name, json)| self.set_resource(name, json)).collect());
        let entities = touched
            .into_iter()
            .map(|id| (id, self.entities.get(&id).map(|living| living.components.clone())));
        Ok(Line {
            number: 0,
            t,
            base,
            q3_bits,
            entities: entities.collect(),
            resources: resources.context("`res`")?,
        })
    }

    fn spawn(&mut self, id: u32, json: &RawValue) -> Result<()> {
        let composite = json.get().starts_with('[');
        let names: Vec<String> =
            if composite { parse(json, "a list of kinds")? } else { vec![parse(json, "a kind")?] };
        let components = names
            .iter()
            .map(|name| kind(&self.kinds, name, false).map(|kind| (kind.id, kind.zeros())));
        let mut components = components.collect::<Result<Components>>()?;
        components.sort_by_key(|&(component, _)| component);
        components.dedup_by_key(|(component, _)| *component);
        if components.is_empty() {
            bail!("it has no kind");
        }
        match self.entities.insert(id, LiveEntity { components, composite }) {
            Some(_) => bail!("it exists already; put it in `del` first"),
            None => Ok(()),
        }
    }

    fn set(&mut self, id: u32, json: &RawValue) -> Result<()> {
        let LiveEntity { components, composite } =
            self.entities.get_mut(&id).context("there is no such entity; put it in `new` first")?;
        if !*composite {
            return assign(
                &self.kinds[&self.names[components[0].0.index()]],
                &mut components[0].1,
                json,
            );
        }
        for (name, json) in entries(Some(json))? {
            let kind = kind(&self.kinds, &name, false)?;
            let fields = components.iter_mut().find(|(component, _)| *component == kind.id);
            let (_, fields) =
                fields.with_context(|| format!("it does not have the kind {}", quoted(&name)))?;
            assign(kind, fields, json).with_context(|| quoted(&name))?;
        }
        Ok(())
    }

    fn set_resource(
        &mut self,
        name: &str,
        json: &RawValue,
    ) -> Result<(ComponentId, Option<Vec<Value>>)> {
        let kind = kind(&self.kinds, name, true)?;
        if json.get() == "null" {
            self.resources.remove(&kind.id);
        } else {
            assign(kind, self.resources.entry(kind.id).or_insert_with(|| kind.zeros()), json)
                .with_context(|| quoted(name))?;
        }
        Ok((kind.id, self.resources.get(&kind.id).cloned()))
    }
}

type Action = fn(&mut State, u32, &RawValue) -> Result<()>;

const ID: &str = "an id, which is a whole number below 2^32";

fn entries(json: Option<&RawValue>) -> Result<Object<'_>> {
    json.map_or(Ok(Object::new()), |json| parse(json, "an object"))
}

fn kind<'a>(kinds: &'a HashMap<String, Kind>, name: &str, resource: bool) -> Result<&'a Kind> {
    let kind = kinds.get(name).filter(|kind| kind.is_resource == resource);
    kind.with_context(|| {
        format!("there is no {} {}", if resource { "resource" } else { "kind" }, quoted(name))
    })
}

fn assign(kind: &Kind, fields: &mut [Value], json: &RawValue) -> Result<()> {
    values::assign(&kind.fields, |name| kind.find(name), fields, json)
}
