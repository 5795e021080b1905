//! Says, for each bad field, what was expected and what came.

use jsonschema::ValidationError;
use jsonschema::error::{TypeKind, ValidationErrorKind as Kind};
use jsonschema::paths::LocationSegment;
use serde_json::Value;

use super::shape::{Types, expand, field_names, requires};
use super::{Fault, Faults};
use crate::text::escape_line;

pub(super) const MAX_FAULTS: usize = 20;

/// Writes the path of a value, or of its `field`, such as `` `edits[2].path` ``.
pub(super) fn path_text(segments: &[LocationSegment<'_>], field: Option<&str>) -> String {
    let (mut path, field) = (String::new(), field.map(LocationSegment::from));
    for segment in segments.iter().chain(&field) {
        path += &match segment {
            LocationSegment::Property(key) if path.is_empty() => excerpt(key, 64),
            LocationSegment::Property(key) => format!(".{}", excerpt(key, 64)),
            LocationSegment::Index(index) => format!("[{index}]"),
        };
    }
    if path.is_empty() { "the whole value".to_owned() } else { format!("`{}`", excerpt(&path, 200)) }
}

/// The message for an unknown field `key`, with a suggestion if one of `names` is close to it.
pub(super) fn no_such_field(key: &str, names: &[&str]) -> String {
    if names.is_empty() {
        return "there is no such field, nor any other; leave it out".to_owned();
    }
    let letters = |name: &str| name[..name.floor_char_boundary(64)].replace(['_', '-'], "").to_lowercase();
    let is_near =
        |name: &&&str| strsim::osa_distance(&letters(key), &letters(name)) <= usize::from(name.len() >= 5);
    let all = excerpt(&names.join(", "), 1000);
    match names.iter().take(100).find(is_near) {
        Some(name) => {
            format!("there is no such field; did you mean `{}`? The fields are: {all}", excerpt(name, 64))
        }
        None => format!("there is no such field; the fields are: {all}"),
    }
}

/// Adds the faults that one of the validator's errors stands for.
pub(super) fn add(root: &Value, error: &ValidationError<'_>, faults: &mut Faults) {
    let segments: Vec<_> = error.instance_path().iter().collect();
    let field = |key| path_text(&segments, Some(key));
    // The schema that holds the keyword that failed.
    let holder = error.schema_path().as_str().rsplit_once('/').and_then(|(holder, _)| root.pointer(holder));
    let properties = holder.map_or(&Value::Null, |holder| &holder["properties"]);
    match error.kind() {
        Kind::Required { property } => {
            let key = property.as_str().unwrap_or_default();
            let expected = Types::allowed(root, &properties[key]).describe();
            faults.push(
                format!("{}: expected {expected}, but this required field is missing", field(key)).into(),
            );
        }
        Kind::AdditionalProperties { unexpected } => {
            let names = field_names(holder.into_iter());
            for key in unexpected.iter().take(MAX_FAULTS + 1) {
                faults.push(format!("{}: {}", field(key), no_such_field(key, &names)).into());
            }
        }
        Kind::UnevaluatedProperties { unexpected } => {
            let mut shapes = Vec::new();
            holder.into_iter().for_each(|holder| expand(root, holder, &mut shapes));
            let names = field_names(shapes.into_iter());
            let is_closed = holder.is_some_and(|holder| holder["unevaluatedProperties"] == false);
            for key in unexpected.iter().take(MAX_FAULTS + 1) {
                let problem = if is_closed && !names.contains(&key.as_str()) {
                    no_such_field(key, &names)
                } else {
                    "no part of the schema that fits the other fields allows this value".to_owned()
                };
                faults.push(format!("{}: {problem}", field(key)).into());
            }
        }
        Kind::AnyOf { context } | Kind::OneOfNotValid { context }
            if let Some(meant) = meant_branch(error, context) =>
        {
            meant.iter().take(MAX_FAULTS + 1).for_each(|error| add(root, error, faults));
        }
        _ => {
            let (path, expected, found) =
                (path_text(&segments, None), expectation(error), found(error.instance()));
            let advice =
                if is_empty_optional(root, error) { "; leave it out if it has no value" } else { "" };
            let line = |found| format!("{path}: expected {}, got {found}{advice}", excerpt(&expected, 600));
            faults.push(Fault::quoting(line(found), line(Types::of(error.instance()).describe())));
        }
    }
}

/// Whether an optional field has what models write for "nothing". That is not corrected, since `0` or `"None"`
/// for a limit can also mean "no limit".
fn is_empty_optional(root: &Value, error: &ValidationError<'_>) -> bool {
    let is_empty = match &**error.instance() {
        Value::String(text) => ["", "null", "none"].iter().any(|word| word.eq_ignore_ascii_case(text)),
        Value::Number(number) => number.as_u64() == Some(0),
        other => other.as_array().is_some_and(Vec::is_empty),
    };
    let Some((parent, rest)) = error.schema_path().as_str().rsplit_once("/properties/") else { return false };
    let is_required = |name: &str| root.pointer(parent).is_none_or(|it| requires(it, name));
    is_empty
        && rest.split_once('/').is_some_and(|(name, keyword)| !keyword.contains('/') && !is_required(name))
}

/// The branch of a union that the value comes closest to, among those of its type.
fn meant_branch<'a>(
    union: &ValidationError<'_>,
    branches: &'a [Vec<ValidationError<'static>>],
) -> Option<&'a Vec<ValidationError<'static>>> {
    let is_wrong_choice =
        |error: &&ValidationError<'_>| matches!(error.kind(), Kind::Constant { .. } | Kind::Enum { .. });
    let rules_out = |error: &ValidationError<'_>| {
        error.instance_path() == union.instance_path()
            && (matches!(error.kind(), Kind::Type { .. }) || is_wrong_choice(&error))
    };
    let possible = branches.iter().filter(|errors| !errors.is_empty() && !errors.iter().any(rules_out));
    // A wrong tag says more about what was meant than a missing field does.
    possible.min_by_key(|errors| (errors.iter().filter(is_wrong_choice).count(), errors.len()))
}

fn expectation(error: &ValidationError<'_>) -> String {
    match error.kind() {
        Kind::Type { kind: TypeKind::Single(single) } => Types::named(single.as_str()).describe(),
        Kind::Type { kind: TypeKind::Multiple(several) } => {
            Types::union(several.iter().map(|single| Types::named(single.as_str()))).describe()
        }
        Kind::Constant { expected_value } => expected_value.to_string(),
        Kind::Enum { options } => format!("one of {options}"),
        Kind::Minimum { limit } => format!("at least {limit}"),
        Kind::Maximum { limit } => format!("at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("more than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("at least {limit} characters"),
        Kind::MaxLength { limit } => format!("at most {limit} characters"),
        Kind::MinItems { limit } => format!("at least {limit} items"),
        Kind::MaxItems { limit } => format!("at most {limit} items"),
        Kind::MinProperties { limit } => format!("at least {limit} fields"),
        Kind::MaxProperties { limit } => format!("at most {limit} fields"),
        Kind::UniqueItems => "no item twice".to_owned(),
        Kind::Pattern { pattern } => format!("a match for the pattern {pattern}"),
        Kind::Format { format } => format!("a string in the {format} format"),
        Kind::FalseSchema => "nothing here".to_owned(),
        Kind::OneOfMultipleValid { .. } => "a value that fits exactly one of its alternatives".to_owned(),
        Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
            // A branch's last error is its most specific, such as a constant that follows a type.
            let mut options: Vec<_> =
                context.iter().take(50).filter_map(|errors| errors.last()).map(expectation).collect();
            options.dedup();
            options.join(" or ")
        }
        other => format!("a value that satisfies the schema's `{}`", other.keyword()),
    }
}

fn found(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() > 80 => {
            format!(
                "a string of {} characters, starting {}",
                text.chars().count(),
                Value::from(excerpt(text, 40))
            )
        }
        Value::String(_) => format!("the string {}", crate::escape_hidden(&value.to_string())),
        Value::Array(items) => format!("an array of {} items", items.len()),
        Value::Object(fields) => format!("an object with {} fields", fields.len()),
        Value::Number(number) => format!("the number {}", excerpt(number.as_str(), 80)),
        Value::Bool(_) | Value::Null => value.to_string(),
    }
}

fn excerpt(text: &str, bytes: usize) -> String {
    let head = &text[..text.floor_char_boundary(bytes)];
    escape_line(head) + if head.len() < text.len() { "…" } else { "" }
}
