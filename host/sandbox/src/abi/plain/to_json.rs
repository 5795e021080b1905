//! Writes a function's result as JSON text, with no tree of values in between.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::ser::{Error, Serialize, SerializeMap, Serializer};
use wasmtime::component::Val;

use super::names::json_name;
use super::schema::{INFINITY, NAN, NEGATIVE_INFINITY, SOME};
use super::shape::{Form, Integer, Member, WitType};

/// Writes `value`, wrapped in an object under `key` if there is one. Fails past `limit` bytes.
pub(super) fn text(key: Option<&str>, shape: &WitType, value: &Val, limit: u64) -> wasmtime::Result<String> {
    let mut text = Bounded { bytes: Vec::new(), limit };
    let mut serializer = serde_json::Serializer::new(&mut text);
    match key {
        Some(key) => wrapped(&mut serializer, key, Json(shape, value))?,
        None => Json(shape, value).serialize(&mut serializer)?,
    }
    Ok(String::from_utf8(text.bytes)?)
}

/// A buffer with a limit, since JSON escapes make text up to six times as long as it was in the guest.
struct Bounded {
    bytes: Vec<u8>,
    limit: u64,
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.bytes.len() + bytes.len()) as u64 > self.limit {
            return Err(io::Error::other("as JSON, the result is larger than the memory limit"));
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Json<'a>(&'a WitType, &'a Val);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (&self.0.kind, self.1) {
            (_, Val::Bool(value)) => out.serialize_bool(*value),
            (_, Val::S8(number)) => integer(out, *number),
            (_, Val::U8(number)) => integer(out, *number),
            (_, Val::S16(number)) => integer(out, *number),
            (_, Val::U16(number)) => integer(out, *number),
            (_, Val::S32(number)) => integer(out, *number),
            (_, Val::U32(number)) => integer(out, *number),
            (_, Val::S64(number)) => integer(out, *number),
            (_, Val::U64(number)) => integer(out, *number),
            (_, Val::Float32(number)) => float(out, *number),
            (_, Val::Float64(number)) => float(out, *number),
            (_, Val::Char(character)) => out.serialize_char(*character),
            (_, Val::String(text)) => out.serialize_str(text),
            (Form::Bytes, Val::List(items)) => {
                let byte = |item: &Val| if let Val::U8(byte) = item { Some(*byte) } else { None };
                out.serialize_str(&BASE64_STANDARD.encode(items.iter().filter_map(byte).collect::<Vec<_>>()))
            }
            (Form::List(shape), Val::List(items)) => out.collect_seq(items.iter().map(|it| Json(shape, it))),
            (Form::Tuple(shapes), Val::Tuple(items)) => {
                out.collect_seq(shapes.iter().zip(items).map(|(shape, item)| Json(shape, item)))
            }
            (Form::Record(fields), Val::Record(values)) => out.collect_map(
                fields.iter().zip(values).map(|(field, (_, value))| (&field.name, Json(&field.holds, value))),
            ),
            (_, Val::Flags(names)) => out.collect_seq(names.iter().map(|name| json_name(name))),
            (_, Val::Option(None)) => out.serialize_none(),
            (Form::Option(inner), Val::Option(Some(value))) if inner.is_option() => {
                wrapped(out, SOME, Json(inner, value))
            }
            (Form::Option(inner), Val::Option(Some(value))) => Json(inner, value).serialize(out),
            (_, Val::Enum(name)) => out.serialize_str(&json_name(name)),
            (Form::Choice(_, cases), Val::Variant(name, payload)) => {
                case(out, cases, name, payload.as_deref())
            }
            (Form::Choice(_, cases), Val::Result(Ok(payload))) => case(out, cases, "ok", payload.as_deref()),
            (Form::Choice(_, cases), Val::Result(Err(payload))) => {
                case(out, cases, "err", payload.as_deref())
            }
            _ => Err(mismatch()),
        }
    }
}

fn integer<S: Serializer>(out: S, number: impl Into<i128>) -> Result<S::Ok, S::Error> {
    match number.into() {
        number if number.abs() <= Integer::MAX_SAFE => out.serialize_i64(number as i64),
        number => out.collect_str(&number),
    }
}

fn float<S: Serializer>(out: S, number: impl Into<f64> + Serialize + Copy) -> Result<S::Ok, S::Error> {
    match number.into() {
        f64::INFINITY => out.serialize_str(INFINITY),
        f64::NEG_INFINITY => out.serialize_str(NEGATIVE_INFINITY),
        wide if wide.is_nan() => out.serialize_str(NAN),
        _ => number.serialize(out),
    }
}

fn case<S: Serializer>(
    out: S,
    cases: &[Member<Option<WitType>>],
    name: &str,
    payload: Option<&Val>,
) -> Result<S::Ok, S::Error> {
    let Some(payload) = payload else { return out.serialize_str(&json_name(name)) };
    match cases.iter().find(|case| case.wit_name == name) {
        Some(Member { name, holds: Some(shape), .. }) => wrapped(out, name, Json(shape, payload)),
        _ => Err(mismatch()),
    }
}

fn wrapped<S: Serializer>(out: S, key: &str, value: Json<'_>) -> Result<S::Ok, S::Error> {
    let mut object = out.serialize_map(Some(1))?;
    object.serialize_entry(key, &value)?;
    object.end()
}

fn mismatch<E: Error>() -> E {
    E::custom("the result is not of the function's type")
}
