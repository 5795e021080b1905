//! Writes a request's body.

use std::collections::HashSet;

use toolcell_bridging::shorten;
use toolcell_sdk::{Error, Result};

use super::multipart::{self, File};
use super::styles::{Names, Writer};
use crate::binding::{Body, Format, Location, Style};
use crate::json::{Json, quote};
use crate::media;

/// Returns the media type and the bytes, or None if an optional body is not given.
pub(super) fn write(
    body: &Body,
    input: Json<'_>,
    parameters: &HashSet<&str>,
    names: &Names,
) -> Result<Option<(String, Vec<u8>)>> {
    let whole = body.field.as_ref().map(|field| input.get(field));
    let fields: Vec<_> = match whole {
        Some(whole) => whole.entries().collect(),
        None => input.entries().filter(|(name, _)| !parameters.contains(name)).collect(),
    };
    if !body.required && whole.map_or(fields.is_empty(), |whole| whole.present().is_none()) {
        return Ok(None);
    }
    let (value, media_type) = (whole.unwrap_or_default(), body.media_type.clone());
    let text = match body.format {
        Format::Json if whole.is_some() => value.raw().to_owned(),
        Format::Json => {
            let fields: Vec<_> =
                fields.iter().map(|(name, it)| format!("{}:{}", quote(name), it.raw())).collect();
            format!("{{{}}}", fields.join(","))
        }
        Format::Text => value.text(),
        Format::Binary => {
            let file = File::read("body", value)?;
            let chosen = file.media_type.filter(|_| media_type == media::BYTES);
            return Ok(Some((chosen.unwrap_or(media_type), file.data)));
        }
        Format::Form | Format::Multipart => {
            if whole.is_some() && !value.is_object() {
                return Err(Error::invalid_input(
                    "The body is sent as a form. Give an object of its fields.",
                ));
            }
            let is_foreign = |name: &&str| !body.parts.contains_key(*name) && names.is_taken(name, "");
            if let Some(name) = fields.iter().map(|(name, _)| *name).find(is_foreign) {
                let name = shorten(name, 100);
                return Err(Error::invalid_input(format!(
                    "`{name}` would set another parameter. Leave it out."
                )));
            }
            let fields = fields.into_iter().filter(|(_, value)| value.present().is_some()).collect();
            if body.format == Format::Multipart {
                return multipart::write(body, fields).map(Some);
            }
            form(body, fields, names)?
        }
    };
    Ok(Some((media_type, text.into_bytes())))
}

fn form(body: &Body, fields: Vec<(&str, Json<'_>)>, others: &Names) -> Result<String> {
    let mut pairs = Vec::new();
    for (name, value) in fields {
        let part = body.parts.get(name);
        let (style, explode) = part.map_or((None, None), |part| (part.style, part.explode));
        let is_json = part.and_then(|part| part.media_type.as_deref()).is_some_and(media::is_json);
        let style = style.or(is_json.then_some(Style::Json));
        pairs.extend(Writer { name, location: Location::Query, style, explode, others }.pairs(value)?);
    }
    Ok(pairs.join("&"))
}
