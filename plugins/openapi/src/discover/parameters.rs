//! Makes fields of the input from an operation's parameters.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use toolcell_bridging::shorten;

use super::operations::Operation;
use super::schemas::Schemas;
use super::security::{Security, is_token};
use crate::binding::{Location, Parameter, Style};
use crate::document::Resolved;
use crate::json::Json;
use crate::media;
use crate::template::Template;

const MAX_PARAMETERS: usize = 1000;
/// The headers that this plugin or the host sets, and those that would change what a request means.
const NOT_OFFERED: [&str; 18] = [
    "accept",
    "accept-encoding",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "forwarded",
    "host",
    "proxy-authorization",
    "transfer-encoding",
    "user-agent",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The fields of a tool's input.
#[derive(Default)]
pub(super) struct Fields {
    pub(super) properties: Map<String, Value>,
    pub(super) required: Vec<String>,
}

impl Fields {
    /// Adds a field, and returns its name: `name`, or if that is taken one with `suffix`.
    pub(super) fn add(&mut self, name: &str, suffix: &str, schema: Value, is_required: bool) -> String {
        let mut field = name.to_owned();
        while self.properties.contains_key(&field) {
            field = format!("{field}_{suffix}");
        }
        self.properties.insert(field.clone(), schema);
        self.required.extend(is_required.then(|| field.clone()));
        field
    }
}

pub(super) struct Declared<'a> {
    name: String,
    location: Location,
    object: Resolved<'a>,
}

/// The parameters that the model is offered, those of the path first.
pub(super) fn declared<'a>(
    document: Json<'a>,
    operation: &Operation<'a>,
    template: &Template,
    security: &Security,
) -> Result<Vec<Declared<'a>>, String> {
    let mut list = Vec::new();
    let mut positions = HashMap::new();
    // A variable of the path is a parameter even if the document does not declare it.
    for name in template.variables() {
        if *positions.entry((Location::Path, name.to_owned())).or_insert(list.len()) == list.len() {
            let object = Resolved::new(document, Json::default())?;
            list.push(Declared { name: name.to_owned(), location: Location::Path, object });
        }
    }
    let objects =
        operation.path_item.get("parameters").items().chain(operation.object.get("parameters").items());
    for (count, object) in objects.enumerate() {
        let object = Resolved::new(document, object)?;
        let name = object.get("name").text();
        if count == MAX_PARAMETERS || name.is_empty() || name.len() > 1024 {
            return Err(format!("it has over {MAX_PARAMETERS} parameters, or one without a usable name"));
        }
        let wrong = |problem: &str| format!("its parameter `{}` {problem}", shorten(&name, 100));
        let location =
            object.get("in").read().ok_or_else(|| wrong("is in no path, query, header or cookie"))?;
        if matches!(location, Location::Header | Location::Cookie) && !is_token(&name) {
            if object.get("required").is_true() {
                return Err(wrong("has a name that HTTP forbids"));
            }
            continue;
        }
        let key = if location == Location::Header { name.to_ascii_lowercase() } else { name.clone() };
        let is_withheld = match location {
            Location::Path => !positions.contains_key(&(location, key.clone())),
            Location::Header => NOT_OFFERED.contains(&key.replace('_', "-").as_str()),
            Location::Query => template.query.split('&').any(|pair| pair.split('=').next() == Some(&name)),
            Location::Cookie => false,
        };
        if is_withheld || security.covers(location, &name) {
            continue;
        }
        // An operation's own parameter replaces that of its path.
        let at = *positions.entry((location, key)).or_insert(list.len());
        match (list.get_mut(at), Declared { name, location, object }) {
            (Some(earlier), parameter) => *earlier = parameter,
            (None, parameter) => list.push(parameter),
        }
    }
    Ok(list)
}

/// Adds `declared` to `fields`. Only the path variable `may_span` can hold several segments.
pub(super) fn offer<'a>(
    declared: Vec<Declared<'a>>,
    may_span: Option<&str>,
    schemas: &mut Schemas<'a>,
    fields: &mut Fields,
) -> Result<Vec<Parameter>, String> {
    let (mut parameters, mut seen) = (Vec::new(), HashSet::new());
    for Declared { name, location, object } in declared {
        let content = object.get("content").entries().next();
        let original = content.map_or(object.get("schema"), |(_, media)| media.get("schema")).present();
        let mut schema = original.map_or(Ok(json!({"type": "string"})), |original| schemas.copy(original))?;
        let style = match content {
            Some((media_type, _)) => media::is_json(media_type).then_some(Style::Json),
            None => object.get("style").read().filter(|style| suits(*style, location)),
        };
        let is_path = location == Location::Path;
        let keeps_slashes = is_path && style.is_none() && may_span == Some(&name);
        let keeps_slashes = keeps_slashes && object.get("x-multi-segment").is_true();
        if let Some(description) = object.get("description").present() {
            schema["description"] = description.text().into();
        }
        if object.get("deprecated").is_true() {
            schema["deprecated"] = true.into();
        }
        let suffix = format!("{location:?}").to_ascii_lowercase();
        let wanted = if seen.insert(name.clone()) { name.clone() } else { format!("{name}_{suffix}") };
        let field = fields.add(&wanted, &suffix, schema, is_path || object.get("required").is_true());
        let (field, explode) = ((field != name).then_some(field), object.get("explode").read());
        parameters.push(Parameter { name, location, field, style, explode, keeps_slashes });
    }
    Ok(parameters)
}

/// Whether `style` is one that `location` allows besides its default.
pub(super) fn suits(style: Style, location: Location) -> bool {
    match style {
        Style::Label | Style::Matrix => location == Location::Path,
        Style::SpaceDelimited | Style::PipeDelimited | Style::DeepObject => location == Location::Query,
        Style::Simple | Style::Form | Style::Json => false,
    }
}
