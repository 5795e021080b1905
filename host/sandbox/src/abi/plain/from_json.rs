//! From a tool's input to a function's arguments.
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
use super::shape::{Choice, Integer, Kind, Member, Shape};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// What is wrong, and where.
pub(super) struct Fault {
    path: String,
    problem: String,
}

type Result<T> = std::result::Result<T, Fault>;

impl Fault {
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

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.path.strip_prefix('.').unwrap_or("the input"), self.problem)
    }
}

/// They may take `room` bytes of the host's memory, where each byte of a list takes a whole [`Val`].
pub(super) fn arguments(parameters: &[Member<Shape>], input: &str, room: u64) -> Result<Vec<Val>> {
    let input = serde_json::from_str(input).map_err(|_| Fault::expected("JSON"))?;
    let fields = Reader { room }.fields(parameters, &input)?;
    Ok(fields.into_iter().map(|(_, value)| value).collect())
}

struct Reader {
    room: u64,
}

impl Reader {
    fn take(&mut self, bytes: usize) -> Result<()> {
        let too_large = || Fault::new("it is too large for the tool's memory limit; send less at once");
        self.room = self.room.checked_sub(bytes as u64).ok_or_else(too_large)?;
        Ok(())
    }

    fn name<T>(&mut self, member: &Member<T>) -> Result<String> {
        self.take(size_of::<String>() + member.wit_name.len())?;
        Ok(member.wit_name.clone())
    }

    fn value(&mut self, shape: &Shape, json: &Value) -> Result<Val> {
        self.take(size_of::<Val>())?;
        let text = || json.as_str().ok_or_else(|| Fault::expected("a string"));
        let items = || json.as_array().ok_or_else(|| Fault::expected("an array"));
        Ok(match &shape.kind {
            Kind::Bool => Val::Bool(json.as_bool().ok_or_else(|| Fault::expected("true or false"))?),
            Kind::Integer(integer) => integer_of(*integer, json)?,
            Kind::Float32 => Val::Float32(float_of(json)?),
            Kind::Float64 => Val::Float64(float_of(json)?),
            Kind::Char => Val::Char(text()?.parse().map_err(|_| Fault::expected("one character"))?),
            Kind::String => {
                self.take(text()?.len())?;
                Val::String(text()?.to_owned())
            }
            Kind::Bytes => {
                let bytes = BASE64.decode(text()?).map_err(|_| Fault::expected("bytes in base64"))?;
                self.take(bytes.len().saturating_mul(size_of::<Val>()))?;
                Val::List(bytes.into_iter().map(Val::U8).collect())
            }
            Kind::List(item) => Val::List(self.items(std::iter::repeat(&**item), items()?)?),
            Kind::Tuple(shapes) if items()?.len() != shapes.len() => {
                return Err(Fault::expected(&format!("{} items", shapes.len())));
            }
            Kind::Tuple(shapes) => Val::Tuple(self.items(shapes.iter(), items()?)?),
            Kind::Record(fields) => Val::Record(self.fields(fields, json)?),
            Kind::Flags(flags) => {
                let set = items()?.iter().map(|name| self.name(named(flags, name.as_str())?));
                Val::Flags(set.collect::<Result<_>>()?)
            }
            Kind::Option(_) if json.is_null() => Val::Option(None),
            Kind::Option(inner) if inner.is_option() => {
                let some = json.get(SOME).ok_or_else(|| Fault::expected("null, or an object with `some`"))?;
                Val::Option(Some(self.field(SOME, inner, some)?.into()))
            }
            Kind::Option(inner) => Val::Option(Some(self.value(inner, json)?.into())),
            Kind::Choice(choice, cases) => self.choice(*choice, cases, json)?,
        })
    }

    fn items<'a>(&mut self, shapes: impl Iterator<Item = &'a Shape>, items: &[Value]) -> Result<Vec<Val>> {
        let item = |(index, (shape, item))| {
            self.value(shape, item).map_err(|fault: Fault| fault.inside(&format!("[{index}]")))
        };
        shapes.zip(items).enumerate().map(item).collect()
    }

    fn field(&mut self, name: &str, shape: &Shape, json: &Value) -> Result<Val> {
        self.value(shape, json).map_err(|fault| fault.inside(&format!(".{name}")))
    }

    fn fields(&mut self, fields: &[Member<Shape>], json: &Value) -> Result<Vec<(String, Val)>> {
        if !json.is_object() {
            return Err(Fault::expected("an object"));
        }
        // One that is left out reads as `null`.
        let field = |field: &Member<Shape>| {
            Ok((self.name(field)?, self.field(&field.name, &field.holds, &json[&field.name])?))
        };
        fields.iter().map(field).collect()
    }

    fn choice(&mut self, choice: Choice, cases: &[Member<Option<Shape>>], json: &Value) -> Result<Val> {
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
    found.ok_or_else(|| Fault::expected("one of the names that the schema lists"))
}

fn integer_of(integer: Integer, json: &Value) -> Result<Val> {
    let number = match json {
        Value::String(digits) => digits.trim().parse().ok(),
        Value::Number(number) => number.as_i128().or_else(|| Decimal::of(number).to_integer()?.as_i128()),
        _ => None,
    };
    let (least, most) = integer.bounds();
    let number = number.filter(|number| (least..=most).contains(number));
    let number = number
        .ok_or_else(|| Fault::expected(&format!("an integer from {least} to {most}, in plain digits")))?;
    Ok(match (integer.is_signed, integer.bits) {
        (true, 8) => Val::S8(number as i8),
        (true, 16) => Val::S16(number as i16),
        (true, 32) => Val::S32(number as i32),
        (true, _) => Val::S64(number as i64),
        (false, 8) => Val::U8(number as u8),
        (false, 16) => Val::U16(number as u16),
        (false, 32) => Val::U32(number as u32),
        (false, _) => Val::U64(number as u64),
    })
}

/// Through its digits, because going through an `f64` would round an `f32` twice.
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
        return Err(Fault::expected(&advice));
    }
    float.ok_or_else(|| Fault::expected(&format!("a number within the range of a {bits}-bit float")))
}
