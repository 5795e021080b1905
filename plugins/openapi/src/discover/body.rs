//! Makes fields of the input from an operation's request body.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::parameters::{Fields, suits};
use super::schemas::{Schemas, properties, subschemas};
use crate::binding::{Body, Format, Location, Part};
use crate::document::Resolved;
use crate::json::Json;
use crate::media;

const IN_PLACE: &[&str] = &["allOf", "anyOf", "oneOf"];

/// Adds the body to `fields`, or returns its schema too if its properties stand beside the parameters.
pub(super) fn offer<'a>(
    request: &Resolved<'a>,
    schemas: &mut Schemas<'a>,
    fields: &mut Fields,
) -> Result<Option<(Body, Option<Value>)>, String> {
    let Some((format, name, content)) = choose(request.get("content"), schemas) else { return Ok(None) };
    let media_type = match format {
        Format::Multipart if !media::is_sendable(name) => "multipart/form-data".to_owned(),
        Format::Multipart => media::essence(name),
        _ if media::is_sendable(name) => name.to_owned(),
        Format::Json => media::JSON.to_owned(),
        Format::Text => "text/plain".to_owned(),
        Format::Form | Format::Binary => media::BYTES.to_owned(),
    };
    let required = request.get("required").is_true();
    let mut body = Body { format, media_type, field: None, required, parts: BTreeMap::new() };
    let mut schema = match format {
        Format::Text => {
            json!({"type": "string", "description": format!("The body, as {}.", body.media_type)})
        }
        Format::Binary => file_schema(false, body.media_type == media::BYTES),
        _ => schemas.copy(content.get("schema"))?,
    };
    if matches!(format, Format::Json | Format::Form | Format::Multipart) {
        schemas.drop_read_only(&mut schema);
        if format != Format::Json {
            body.parts = parts(format, &schema, content.get("encoding"), schemas);
        }
        if format == Format::Multipart {
            schemas.change_all(&mut schema, offer_files);
        }
        if media::essence(name) == "application/merge-patch+json" {
            schemas.change_all(&mut schema, allow_removal);
        }
        if can_flatten(&schema, schemas, fields) {
            let has_required =
                schemas.parts(&schema, IN_PLACE).iter().any(|part| part["required"][0].is_string());
            // What an optional body requires is needed only if there is a body.
            let schema = if has_required && !required { json!({"anyOf": [schema, {}]}) } else { schema };
            return Ok(Some((body, Some(schema))));
        }
    }
    if let Some(description) = request.get("description").present() {
        let own = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{}\n{own}", description.text()).trim().into();
    }
    body.field = Some(fields.add("body", "content", schema, required));
    Ok(Some((body, None)))
}

/// The best of a body's media types. That is JSON, unless its schema has a file, which only multipart can carry.
fn choose<'a>(types: Json<'a>, schemas: &mut Schemas<'a>) -> Option<(Format, &'a str, Json<'a>)> {
    let offered = || types.entries().map(|(name, content)| (format(name, content), name, content));
    let best = offered().min_by_key(|(format, name, _)| (*format, media::essence(name) != media::JSON))?;
    let mut has_file = || {
        let schema = schemas.copy(best.2.get("schema")).unwrap_or_default();
        parts(Format::Multipart, &schema, Json::default(), schemas).values().any(|part| part.file)
    };
    let multipart = offered().find(|(format, ..)| *format == Format::Multipart);
    multipart.filter(|_| best.0 == Format::Json && has_file()).or(Some(best))
}

/// In a merge patch, null removes a field. The host would otherwise read it as leaving the field alone.
fn allow_removal(schema: &mut Value) {
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for field in fields.into_iter().flat_map(|it| it.values_mut()).filter_map(Value::as_object_mut) {
        field.insert("nullable".into(), true.into());
    }
    subschemas(schema).into_iter().for_each(|(_, child)| allow_removal(child));
}

fn format(media_type: &str, content: Json<'_>) -> Format {
    let essence = media::essence(media_type);
    match essence.as_str() {
        "application/x-www-form-urlencoded" => Format::Form,
        _ if essence.starts_with("multipart/") => Format::Multipart,
        _ if media::is_json(&essence) => Format::Json,
        _ if media::is_text(&essence) => Format::Text,
        // Generators write these where the service takes its usual JSON.
        "*/*" | "application/*" if content.get("schema").get("format").text() != "binary" => Format::Json,
        _ => Format::Binary,
    }
}

/// Whether the body is always an object, lists its properties, and shares no name with a parameter.
fn can_flatten(schema: &Value, schemas: &Schemas<'_>, fields: &Fields) -> bool {
    let is_object = |part: &&Value| {
        let types = part["type"].as_array().map_or(std::slice::from_ref(&part["type"]), Vec::as_slice);
        types.iter().all(|name| name.is_null() || name == "object" || name == "null")
    };
    let collides = |part: &&Value| {
        let required = part["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let listed = [part, &part["then"], &part["else"]].into_iter().flat_map(properties);
        listed.map(|(name, _)| name.as_str()).chain(required).any(|name| fields.properties.contains_key(name))
    };
    let all = schemas.parts(schema, IN_PLACE);
    schemas.parts(schema, &["allOf"]).into_iter().flat_map(properties).next().is_some()
        && all.iter().all(is_object)
        && !all.iter().any(collides)
}

fn parts(
    format: Format,
    schema: &Value,
    encoding: Json<'_>,
    schemas: &Schemas<'_>,
) -> BTreeMap<String, Part> {
    let has_file = |schema: &Value| schemas.parts(schema, IN_PLACE).into_iter().any(is_file);
    let mut parts = BTreeMap::<String, Part>::new();
    for (name, field) in schemas.parts(schema, IN_PLACE).into_iter().flat_map(properties) {
        let (part, encoding) = (parts.entry(name.clone()).or_default(), encoding.get(name));
        let holds_files =
            || schemas.parts(field, IN_PLACE).iter().any(|it| is_file(it) || has_file(&it["items"]));
        part.file |= format == Format::Multipart && holds_files();
        let types = encoding.get("contentType").text();
        part.media_type =
            types.split(',').map(str::trim).find(|it| media::is_sendable(it)).map(str::to_owned);
        part.style = encoding.get("style").read().filter(|style| suits(*style, Location::Query));
        part.explode = encoding.get("explode").read();
    }
    parts
}

fn is_file(schema: &Value) -> bool {
    let has_bytes = |media_type: &str| !media::is_json(media_type) && schema["contentEncoding"].is_null();
    schema["format"] == "binary"
        || schema["type"] == "file"
        || schema["contentMediaType"].as_str().is_some_and(has_bytes)
}

/// Replaces each schema of raw bytes, which JSON cannot carry.
fn offer_files(schema: &mut Value) {
    if !is_file(schema) {
        return subschemas(schema).into_iter().for_each(|(_, child)| offer_files(child));
    }
    let mut file = file_schema(true, true);
    if let (Some(own), Value::String(text)) = (schema["description"].as_str(), &mut file["description"]) {
        *text = format!("{own}\n{text}");
    }
    *schema = file;
}

fn file_schema(has_name: bool, has_type: bool) -> Value {
    let mut properties = json!({"text": {"type": "string"}, "base64": {"type": "string"}});
    if has_name {
        properties["filename"] = json!({"type": "string"});
    }
    if has_type {
        properties["media_type"] = json!({"type": "string"});
    }
    json!({"type": "object", "description": "A file. Give its content as `text` or as `base64`.", "properties": properties})
}
