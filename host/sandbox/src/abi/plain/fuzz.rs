//! A seeded fuzzer: random WIT types with random docs, and JSON that fits them or nearly does.
//!
//! `FUZZ_SECONDS` makes it go on past its usual seeds.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use fastrand::Rng;
use serde_json::{Map, Value, json};
use wasmtime::Engine;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Val};

use super::docs::Docs;
use super::exports::Export;
use super::shape::{Form, Integer, Member, Returns, Signature, WitType};
use super::{describe, from_json, to_json};
use crate::compile::engine::{MemoryLayout, without_pool};

/// Names for members. They include the keys that the mapping to JSON uses itself, to provoke collisions.
const NAMES: [&str; 8] = ["a", "a-b", "URL", "some", "ok", "err", "result", "null"];
const PRIMITIVES: [&str; 14] = [
    "bool",
    "s8",
    "u8",
    "s16",
    "u16",
    "s32",
    "u32",
    "s64",
    "u64",
    "f32",
    "f64",
    "char",
    "string",
    "(list u8)",
];
const VALUES_PER_TYPE: usize = 40;

/// A component in text, and its types' docs.
#[derive(Default)]
struct World {
    text: String,
    docs: Map<String, Value>,
}

impl World {
    fn add_type(&mut self, rng: &mut Rng, depth: u32) -> String {
        let mut names = NAMES;
        rng.shuffle(&mut names);
        let names = &names[..rng.usize(1..4)];
        let kind = if depth == 0 { 0 } else { rng.u8(..10) };
        let mut inner = |rng: &mut Rng| self.add_type(rng, depth - 1);
        let each =
            |write: &mut dyn FnMut(&str) -> String| names.iter().map(|name| write(name)).collect::<String>();
        let body = match kind {
            0 => return rng.choice(PRIMITIVES).unwrap().to_owned(),
            1 => return format!("(list {})", inner(rng)),
            2 | 3 => return format!("(option {})", inner(rng)),
            4 => return format!("(tuple{})", each(&mut |_| format!(" {}", inner(rng)))),
            5 => {
                let ok = if rng.bool() { inner(rng) } else { String::new() };
                let err = if rng.bool() { format!("(error {})", inner(rng)) } else { String::new() };
                return format!("(result {ok} {err})");
            }
            6 => format!("record{}", each(&mut |name| format!(" (field {name:?} {})", inner(rng)))),
            7 => {
                let mut payload = || if rng.bool() { inner(rng) } else { String::new() };
                format!("variant{}", each(&mut |name| format!(" (case {name:?} {})", payload())))
            }
            8 => format!("enum{}", each(&mut |name| format!(" {name:?}"))),
            _ => format!("flags{}", each(&mut |name| format!(" {name:?}"))),
        };
        let name = format!("t{}", self.docs.len());
        self.text += &format!("(type $d{name} ({body})) (import {name:?} (type ${name} (eq $d{name})))");
        let items: Value = names.iter().map(|name| (*name, prose(rng))).collect();
        self.docs.insert(name.clone(), json!({"docs": prose(rng), "items": items}));
        format!("${name}")
    }
}

fn prose(rng: &mut Rng) -> String {
    let times = if rng.u8(..30) == 0 { rng.usize(..4000) } else { rng.usize(..3) };
    rng.choice(["語", " ", "a\n", "\"\\", "\0"]).unwrap().repeat(times)
}

/// The function is an import, so that there is no code to compile.
fn random_function(rng: &mut Rng, engine: &Engine) -> (Export, Docs) {
    let mut world = World::default();
    let ty = world.add_type(rng, 4);
    let mut docs = json!({"worlds": {"w": {"docs": prose(rng), "funcs": {"f": {"docs": prose(rng)}}, "types": world.docs}}});
    if rng.u8(..4) == 0 {
        damage(rng, &mut docs);
    }
    let mut section = format!("\x01{docs}").into_bytes();
    if rng.u8(..8) == 0 {
        let at = rng.usize(..section.len());
        section[at] = rng.u8(..);
    }
    let section: String = section.iter().map(|byte| format!("\\{byte:02x}")).collect();
    let text = format!(
        r#"(component {} (import "f" (func (param "result" {ty}) (result (tuple {ty}))))
            (instance $i) (export "i" (instance $i)) (@custom "package-docs" "{section}"))"#,
        world.text
    );
    let wasm = wat::parse_str(text).unwrap();
    let component = Component::new(engine, &wasm).unwrap();
    let shape = component.component_type();
    let Some(ComponentItem::ComponentFunc(ty)) = shape.imports(engine).last().map(|(_, item)| item.ty) else {
        panic!("the last import is the function");
    };
    let export = Export { interface: None, name: "f".into(), ty, path: Vec::new() };
    let docs = Docs::read("p", &wasm, &component, std::slice::from_ref(&export));
    (export, docs)
}

/// A random value, written as the host would write it. Only floats may be written differently.
fn random_json(rng: &mut Rng, shape: &WitType) -> Value {
    match &shape.kind {
        Form::Bool => rng.bool().into(),
        &Form::Integer(Integer { least, most, .. }) => {
            let near = rng.choice([least, most, 0, 1 << 53, -1 << 53]).unwrap() + rng.i128(-1..2);
            match near.clamp(least, most) {
                number if number.abs() < 1 << 53 => json!(number as i64),
                number => number.to_string().into(),
            }
        }
        Form::Float32 | Form::Float64 if rng.u8(..4) == 0 => {
            rng.choice([json!("NaN"), json!("-Infinity"), json!(-0.0), json!(1), json!(f32::MAX)]).unwrap()
        }
        Form::Float32 => json!(f32::from_bits(rng.u32(..) & !(1 << 23))),
        Form::Float64 => json!(f64::from_bits(rng.u64(..) & !(1 << 52))),
        Form::Char => rng.char(..).to_string().into(),
        Form::String => rng.choice(["", "null", "NaN", "\0\"語", "some"]).unwrap().into(),
        Form::Bytes => BASE64_STANDARD.encode(&rng.u64(..).to_le_bytes()[..rng.usize(..8)]).into(),
        Form::List(item) => (0..rng.usize(..3)).map(|_| random_json(rng, item)).collect(),
        Form::Tuple(items) => items.iter().map(|item| random_json(rng, item)).collect(),
        Form::Record(fields) => fields.iter().map(|it| (&it.name, random_json(rng, &it.holds))).collect(),
        Form::Flags(flags) => flags.iter().filter(|_| rng.bool()).map(|flag| &*flag.name).collect(),
        Form::Option(_) if rng.u8(..3) == 0 => Value::Null,
        Form::Option(inner) if inner.is_option() => json!({"some": random_json(rng, inner)}),
        Form::Option(inner) => random_json(rng, inner),
        Form::Choice(_, cases) => match rng.choice(cases).unwrap() {
            Member { name, holds: Some(shape), .. } => json!({name: random_json(rng, shape)}),
            Member { name, .. } => json!(name),
        },
    }
}

/// Replaces, adds or removes one value, at any depth.
fn damage(rng: &mut Rng, value: &mut Value) {
    let odd = json!([
        null, true, 0, -1, 256, 1.0, 0.5, -0.0, 1e39, 1e-60, 9007199254740992u64, u64::MAX, "", "a", "ok", "é", "YQ",
        "YR==", " 7", "+7", "-0", "1e3", "18446744073709551616", "Infinity", [], [null], ["a", "a"], {}, {"some": null}
    ]);
    let odd = rng.choice(odd.as_array().unwrap()).unwrap().clone();
    match (value, rng.u8(..10)) {
        (Value::Array(items), 1) => items.push(odd),
        (Value::Array(items), 2) => _ = items.pop(),
        (Value::Array(items), 3..) if !items.is_empty() => {
            let at = rng.usize(..items.len());
            damage(rng, &mut items[at]);
        }
        (Value::Object(fields), 1) => _ = fields.insert(rng.choice(NAMES).unwrap().into(), odd),
        (Value::Object(fields), 2) => fields.retain(|_, _| rng.bool()),
        (Value::Object(fields), 3..) if !fields.is_empty() => {
            let at = rng.usize(..fields.len());
            damage(rng, fields.values_mut().nth(at).unwrap());
        }
        (value, _) => *value = odd,
    }
}

/// Rounds every number to an `f32`, so that `1` and `1.0` are equal.
fn rounded(json: &Value) -> Value {
    match json {
        Value::Number(number) => json!(number.as_f64().map(|float| float as f32).filter(|it| it.is_finite())),
        Value::Array(items) => items.iter().map(rounded).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key, rounded(value))).collect(),
        other => other.clone(),
    }
}

fn check(rng: &mut Rng, engine: &Engine) {
    let (export, docs) = random_function(rng, engine);
    let (signature, tool) = describe(&export, &docs, &mut (4 << 20)).unwrap();
    assert!(!tool.description.trim().is_empty() && tool.description.len() < 9 << 10);
    let validator =
        |schema: &str| jsonschema::draft202012::new(&serde_json::from_str(schema).unwrap()).unwrap();
    let (takes, gives) = (validator(&tool.input_schema), validator(&tool.output_schema.unwrap()));
    let Signature { parameters, ok: Returns::Json(returned), .. } = &signature else {
        panic!("it returns a tuple")
    };
    let shape = &parameters[0].holds;
    let read =
        |text: &str| from_json::arguments(parameters, text, 1 << 30).map(|mut values| values.remove(0));
    let write = |value: &Val, limit| to_json::text(Some("result"), shape, value, limit);

    for number in 0..VALUES_PER_TYPE {
        let (mut input, is_whole) = (json!({"result": random_json(rng, shape)}), number % 4 == 0);
        if !is_whole {
            damage(rng, &mut input);
        }
        let fits = takes.is_valid(&input);
        assert!(fits || !is_whole, "{input} does not fit {}", tool.input_schema);
        let value = match read(&input.to_string()) {
            Ok(value) => value,
            Err(fault) => {
                let fault = fault.to_string();
                let is_beyond_schemas =
                    ["plain digits", "base64", "-bit float"].iter().any(|it| fault.contains(it));
                assert!(!fits || is_beyond_schemas && !is_whole, "{input}: {fault}");
                continue;
            }
        };
        if !fits {
            continue;
        }
        let text = write(&value, u64::MAX).unwrap();
        let output: Value = serde_json::from_str(&text).unwrap();
        assert!(takes.is_valid(&output), "{text} does not fit {}", tool.input_schema);
        assert!(!is_whole || rounded(&output) == rounded(&input), "{input} became {text}");
        // Unlike `==`, `Debug` tells the two zeros apart.
        assert_eq!(format!("{:?}", read(&text)), format!("Ok({value:?})"), "{input} became {text}");
        assert!(write(&value, text.len() as u64).is_ok() && write(&value, text.len() as u64 - 1).is_err());
        let result = to_json::text(Some("result"), returned, &Val::Tuple(vec![value]), u64::MAX).unwrap();
        assert!(gives.is_valid(&serde_json::from_str(&result).unwrap()), "{result}");
    }
}

#[test]
fn fuzz_json_that_fits_a_schema_survives_a_round_trip() {
    let engine = without_pool(MemoryLayout::Narrow).unwrap();
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut seed) = (Instant::now() + Duration::from_secs(seconds), 0);
    while seed < 200 || Instant::now() < end {
        let run = std::panic::AssertUnwindSafe(|| check(&mut Rng::with_seed(seed), &engine));
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
        seed += 1;
    }
    println!("{seed} types, with {VALUES_PER_TYPE} values each");
}
