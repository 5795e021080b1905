//! Converts a tool's input to a function's arguments.
//!
//! The input has passed its schema. What a schema cannot say, such as the range of a number in a
//! string, is checked here.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;
use toolcell_wire::Decimal;
use wasmtime::component::Val;

use super::schema::{INFINITY, NAN, NEGATIVE_INFINITY, SOME};
use super::shape::{Choice, Form, Integer, Member, WitType};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What is wrong with the input, and the path of the value at fault.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.strip_prefix('.').unwrap_or("the input"))]
pub(super) struct BadInput {
    path: String,
    problem: String,
}

type Result<T> = std::result::Result<T, BadInput>;

impl BadInput {
    fn new(problem: impl Into<String>) -> Self {
        Self { path: String::new(), problem: problem.into() }
    }

    fn expected(what: &str) -> Self {
        Self::new(format!("expected {what}"))
    }

    fn inside(mut self, step: &str) -> Self {
        self.path.insert_str(0, step);
        self
    }
}

/// Reads the arguments into at most `room` bytes of host memory. Each byte of a `list<u8>` takes a whole [`Val`].
pub(super) fn arguments(parameters: &[Member<WitType>], input: &str, room: u64) -> Result<Vec<Val>> {
    let input = serde_json::from_str(input).map_err(|_| BadInput::expected("JSON"))?;
    let fields = InputReader { room }.fields(parameters, &input)?;
    Ok(fields.into_iter().map(|(_, value)| value).collect())
}

struct InputReader {
    room: u64,
}

impl InputReader {
    fn take(&mut self, bytes: usize) -> Result<()> {
        let too_large = || BadInput::new("it is too large for the tool's memory limit; send less at once");
        self.room = self.room.checked_sub(bytes as u64).ok_or_else(too_large)?;
        Ok(())
    }

    fn name<T>(&mut self, member: &Member<T>) -> Result<String> {
        self.take(size_of::<String>() + member.wit_name.len())?;
        Ok(member.wit_name.clone())
    }

    fn value(&mut self, shape: &WitType, json: &Value) -> Result<Val> {
        self.take(size_of::<Val>())?;
        let text = || json.as_str().ok_or_else(|| BadInput::expected("a string"));
        let items = || json.as_array().ok_or_else(|| BadInput::expected("an array"));
        Ok(match &shape.kind {
            Form::Bool => Val::Bool(json.as_bool().ok_or_else(|| BadInput::expected("true or false"))?),
            Form::Integer(integer) => integer_of(*integer, json)?,
            Form::Float32 => Val::Float32(float_of(json)?),
            Form::Float64 => Val::Float64(float_of(json)?),
            Form::Char => Val::Char(text()?.parse().map_err(|_| BadInput::expected("one character"))?),
            Form::String => {
                self.take(text()?.len())?;
                Val::String(text()?.to_owned())
            }
            Form::Bytes => {
                let bytes = BASE64.decode(text()?).map_err(|_| BadInput::expected("bytes in base64"))?;
                self.take(bytes.len().saturating_mul(size_of::<Val>()))?;
                Val::List(bytes.into_iter().map(Val::U8).collect())
            }
            Form::List(item) => Val::List(self.items(std::iter::repeat(&**item), items()?)?),
            Form::Tuple(shapes) if items()?.len() != shapes.len() => {
                return Err(BadInput::expected(&format!("{} items", shapes.len())));
            }
            Form::Tuple(shapes) => Val::Tuple(self.items(shapes.iter(), items()?)?),
            Form::Record(fields) => Val::Record(self.fields(fields, json)?),
            Form::Flags(flags) => {
                let set = items()?.iter().map(|name| self.name(named(flags, name.as_str())?));
                Val::Flags(set.collect::<Result<_>>()?)
            }
            Form::Option(_) if json.is_null() => Val::Option(None),
            Form::Option(inner) if inner.is_option() => {
                let some =
                    json.get(SOME).ok_or_else(|| BadInput::expected("null, or an object with `some`"))?;
                Val::Option(Some(self.field(SOME, inner, some)?.into()))
            }
            Form::Option(inner) => Val::Option(Some(self.value(inner, json)?.into())),
            Form::Choice(choice, cases) => self.choice(*choice, cases, json)?,
        })
    }

    fn items<'a>(&mut self, shapes: impl Iterator<Item = &'a WitType>, items: &[Value]) -> Result<Vec<Val>> {
        let item = |(index, (shape, item))| {
            self.value(shape, item).map_err(|fault: BadInput| fault.inside(&format!("[{index}]")))
        };
        shapes.zip(items).enumerate().map(item).collect()
    }

    fn field(&mut self, name: &str, shape: &WitType, json: &Value) -> Result<Val> {
        self.value(shape, json).map_err(|fault| fault.inside(&format!(".{name}")))
    }

    fn fields(&mut self, fields: &[Member<WitType>], json: &Value) -> Result<Vec<(String, Val)>> {
        if !json.is_object() {
            return Err(BadInput::expected("an object"));
        }
        // A field that is left out reads as `null`.
        let field = |field: &Member<WitType>| {
            Ok((self.name(field)?, self.field(&field.name, &field.holds, &json[&field.name])?))
        };
        fields.iter().map(field).collect()
    }

    fn choice(&mut self, choice: Choice, cases: &[Member<Option<WitType>>], json: &Value) -> Result<Val> {
        let only_key = json.as_object().filter(|object| object.len() == 1).and_then(|it| it.keys().next());
        let case = named(cases, json.as_str().or(only_key.map(String::as_str)))?;
        let payload = case.holds.as_ref().map(|shape| self.field(&case.name, shape, &json[&case.name]));
        let payload = payload.transpose()?.map(Box::new);
        Ok(match choice {
            Choice::Variant => Val::Variant(self.name(case)?, payload),
            Choice::Enum => Val::Enum(self.name(case)?),
            Choice::Result if case.name == "ok" => Val::Result(Ok(payload)),
            Choice::Result => Val::Result(Err(payload)),
        })
    }
}

fn named<'a, T>(members: &'a [Member<T>], name: Option<&str>) -> Result<&'a Member<T>> {
    let found = members.iter().find(|member| Some(member.name.as_str()) == name);
    found.ok_or_else(|| BadInput::expected("one of the names that the schema lists"))
}

fn integer_of(Integer { least, most, to_val }: Integer, json: &Value) -> Result<Val> {
    let number = match json {
        Value::String(digits) => digits.trim().parse().ok(),
        Value::Number(number) => number.as_i128().or_else(|| Decimal::of(number).to_integer()?.as_i128()),
        _ => None,
    };
    let expected = || BadInput::expected(&format!("an integer from {least} to {most}, in plain digits"));
    number.filter(|number| (least..=most).contains(number)).map(to_val).ok_or_else(expected)
}

/// Parses a float from its digits, because converting through an `f64` would round an `f32` twice.
fn float_of<F: std::str::FromStr + Into<f64> + Copy>(json: &Value) -> Result<F> {
    let float = match json {
        Value::Number(number) => number.to_string().parse().ok().filter(|it: &F| (*it).into().is_finite()),
        Value::String(word) if [NAN, INFINITY, NEGATIVE_INFINITY].contains(&word.as_str()) => {
            word.parse().ok()
        }
        _ => None,
    };
    let bits = 8 * size_of::<F>();
    if let (Value::Number(number), Some(float)) = (json, float)
        && Decimal::of(number).is_written_as_integer()
        && format!("{:.0}", float.into()) != number.as_str()
    {
        let advice =
            format!("an integer that a {bits}-bit float holds exactly, or one with `.0` to have it rounded");
        return Err(BadInput::expected(&advice));
    }
    float.ok_or_else(|| BadInput::expected(&format!("a number within the range of a {bits}-bit float")))
}
