//! Finds an integer that serde would round: one that goes into an `f64`, or past 64 bits into a `Value`.

use serde_json::Value;

/// An `f64` holds exactly every integer that has fewer digits than this.
const DIGITS: usize = 16;

/// Fails if reading `json` as a type with this schema rounds an integer. The schema is made only if needed.
pub(crate) fn check(json: &str, schema: fn() -> String) -> Result<(), String> {
    if !has_long_run_of_digits(json.as_bytes()) || !numbers(json).any(is_rounded_by_f64) {
        return Ok(());
    }
    let parse = |text: &str| serde_json::from_str::<Value>(text).map_err(|error| error.to_string());
    let (root, value) = (parse(&schema())?, parse(json)?);
    match find(&root, vec![&root], &value, &mut numbers(json)) {
        Some(digits) => Err(format!("this tool cannot hold {digits} exactly. Add `.0` to have it rounded")),
        None => Ok(()),
    }
}

/// Whether `bytes` has a run of `DIGITS` digits. Any such run covers one of the sampled bytes, so most of a
/// large input is never read.
fn has_long_run_of_digits(bytes: &[u8]) -> bool {
    (0..bytes.len()).step_by(DIGITS).any(|at| {
        let is_digit = |byte: &&u8| byte.is_ascii_digit();
        let after = bytes[at..].iter().take(DIGITS).take_while(is_digit).count();
        after > 0 && after + bytes[..at].iter().rev().take(DIGITS).take_while(is_digit).count() >= DIGITS
    })
}

/// The text of each number in `json`, in order.
fn numbers(json: &str) -> impl Iterator<Item = &str> {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let words = json.split(move |character: char| {
        is_in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_in_string || !(character.is_ascii_alphanumeric() || "+-.".contains(character))
    });
    words.filter(|word| word.starts_with(|first: char| first == '-' || first.is_ascii_digit()))
}

fn is_rounded_by_f64(number: &str) -> bool {
    let is_long_integer = number.len() >= DIGITS && !number.contains(['.', 'e', 'E']);
    is_long_integer && number.parse::<f64>().is_ok_and(|float| format!("{float:.0}") != number)
}

/// A `Value` keeps the order of its text, so each number in it is the next of `numbers`.
fn find<'a>(
    root: &'a Value,
    mut schemas: Vec<&'a Value>,
    value: &Value,
    numbers: &mut dyn Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let mut next = 0;
    while let Some(&schema) = schemas.get(next) {
        let target = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let members = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
        schemas.extend(members.flatten().chain(target));
        next += 1;
    }
    match value {
        Value::Number(number) => {
            let has_type = |name: &str| {
                let mut types = schemas.iter().map(|schema| &schema["type"]);
                types.any(|it| {
                    it == name || it.as_array().is_some_and(|names| names.iter().any(|it| it == name))
                })
            };
            let fits_64_bits = number.is_u64() || number.is_i64();
            let is_kept = has_type("integer") || (fits_64_bits && !has_type("number"));
            numbers.next().filter(|digits| !is_kept && is_rounded_by_f64(digits))
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| {
            let of_item = |schema: &&'a Value| schema["prefixItems"].get(index).or(schema.get("items"));
            find(root, schemas.iter().filter_map(of_item).collect(), item, numbers)
        }),
        Value::Object(fields) => fields.iter().find_map(|(key, field)| {
            let of_field = |schema: &&'a Value| {
                // A map with integer keys has one pattern for them.
                let of_keys = || schema["patternProperties"].as_object()?.values().next();
                schema["properties"].get(key).or_else(of_keys).or(schema.get("additionalProperties"))
            };
            find(root, schemas.iter().filter_map(of_field).collect(), field, numbers)
        }),
        _ => None,
    }
}
