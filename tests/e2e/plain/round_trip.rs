//! Random values of every WIT type go into a real component and come back the same.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;
use serde_json::{Value, json};

use super::support::{definition, site};

const ROUNDS: u64 = 150;

/// Makes values in the form that the host writes them.
struct Values(Rng);

impl Values {
    fn one_of(&mut self, choices: &[fn(&mut Self) -> Value]) -> Value {
        choices[self.0.usize(..choices.len())](self)
    }

    fn list(&mut self, item: fn(&mut Self) -> Value) -> Value {
        (0..self.0.usize(..4)).map(|_| item(self)).collect()
    }

    fn option(&mut self, some: fn(&mut Self) -> Value) -> Value {
        if self.0.u8(..4) == 0 { Value::Null } else { some(self) }
    }

    fn integer(&mut self, least: impl Into<i128>, most: impl Into<i128>) -> Value {
        let (least, most, safe) = (least.into(), most.into(), (1 << 53) - 1);
        let edges = [least, most, 0, -1, safe, safe + 1, safe + 2, -safe, -safe - 1];
        let number = if self.0.bool() { self.0.choice(edges).unwrap() } else { self.0.i128(least..=most) };
        match number.clamp(least, most) {
            number if number.abs() > safe => number.to_string().into(),
            number => (number as i64).into(),
        }
    }

    fn u64(&mut self) -> Value {
        self.integer(0, u64::MAX)
    }

    fn s32(&mut self) -> Value {
        self.integer(i32::MIN, i32::MAX)
    }

    fn f32(&mut self) -> Value {
        // The last is rounded wrongly by way of an f64.
        let edges = [f32::NAN, f32::INFINITY, f32::MAX, f32::MIN_POSITIVE, 1e-45, -0.0, 0.1, 7.038531e-26];
        let float =
            if self.0.bool() { self.0.choice(edges).unwrap() } else { f32::from_bits(self.0.u32(..)) };
        // Its shortest digits. `to_string` breaks a tie between two such the other way.
        serde_json::to_string(&float).unwrap().parse().map_or(word(float.into()), Value::Number)
    }

    fn f64(&mut self) -> Value {
        let edges = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, f64::MIN, 5e-324, -0.0, 3.0];
        let float =
            if self.0.bool() { self.0.choice(edges).unwrap() } else { f64::from_bits(self.0.u64(..)) };
        if float.is_finite() { float.into() } else { word(float) }
    }

    /// Never a hidden one, which the seal would show as an escape.
    fn character(&mut self) -> char {
        let ranges = [' '..='~', '\t'..='\n', 'α'..='ω', '一'..='龥', '😀'..='🙏'];
        let range = self.0.choice(ranges).unwrap();
        self.0.char(range)
    }

    fn char(&mut self) -> Value {
        self.character().to_string().into()
    }

    fn string(&mut self) -> Value {
        (0..self.0.usize(..12)).map(|_| self.character()).collect::<String>().into()
    }

    fn bytes(&mut self) -> Value {
        BASE64_STANDARD.encode((0..self.0.usize(..20)).map(|_| self.0.u8(..)).collect::<Vec<_>>()).into()
    }

    fn point(&mut self) -> Value {
        json!({"from_left": self.s32(), "from_top": self.s32(), "label": self.option(Self::string)})
    }

    fn colour(&mut self) -> Value {
        self.0.choice(["light_blue", "red"]).into()
    }

    fn rights(&mut self) -> Value {
        ["read_only", "write", "delete"].into_iter().filter(|_| self.0.bool()).collect()
    }

    fn figure(&mut self) -> Value {
        self.one_of(&[
            |_| json!("nothing_yet"),
            |it| json!({"circle": it.f64()}),
            |it| json!({"closed_path": it.list(Self::point)}),
            |it| json!({"tint": it.option(Self::colour)}),
        ])
    }

    fn maybe(&mut self) -> Value {
        self.option(|it| json!({"some": it.option(|it| json!({"some": it.option(Self::u64)}))}))
    }

    fn everything(&mut self) -> Value {
        json!({
            "a_bool": self.0.bool(),
            "a_u8": self.integer(0, u8::MAX),
            "a_s8": self.integer(i8::MIN, i8::MAX),
            "a_u16": self.integer(0, u16::MAX),
            "a_s16": self.integer(i16::MIN, i16::MAX),
            "a_u32": self.integer(0, u32::MAX),
            "a_s32": self.s32(),
            "a_u64": self.u64(),
            "a_s64": self.integer(i64::MIN, i64::MAX),
            "a_f32": self.f32(),
            "a_f64": self.f64(),
            "a_char": self.char(),
            "a_string": self.string(),
            "bytes": self.bytes(),
            "table": self.list(|it| it.list(|it| it.integer(i16::MIN, i16::MAX))),
            "triple": [self.integer(0, u8::MAX), self.string(), self.option(|it| it.0.bool().into())],
            "point": self.point(),
            "colour": self.colour(),
            "rights": self.rights(),
            "figures": self.list(Self::figure),
            "maybe": self.maybe(),
            "outcome": self.one_of(&[|it| json!({"ok": it.bytes()}), |it| json!({"err": it.colour()})]),
            "verdict": self.0.choice(["ok", "err"]),
        })
    }
}

fn word(float: f64) -> Value {
    match float {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ => "NaN".into(),
    }
}

#[test]
fn random_values_of_every_wit_type_round_trip() {
    let site = site("plain", "");
    let server = site.serve();
    let tools = [
        ("p_echo", Values::everything as fn(&mut Values) -> Value),
        ("p_echo_u64", Values::u64),
        ("p_echo_f32", Values::f32),
        ("p_echo_char", Values::char),
        ("p_echo_bytes", Values::bytes),
        ("p_echo_rights", Values::rights),
        ("p_echo_figure", Values::figure),
        ("p_echo_maybe", Values::maybe),
    ];
    for (tool, make) in tools {
        let schema = jsonschema::validator_for(&definition(&server, tool)["input_schema"]).unwrap();
        for seed in 0..if tool == "p_echo" { ROUNDS } else { ROUNDS / 5 } {
            let value = make(&mut Values(Rng::with_seed(seed)));
            let input = json!({"value": value});
            assert!(schema.is_valid(&input), "{tool}, seed {seed}: {input}");
            // The seal lets through only what fits the output schema.
            let outcome = server.call(tool, input).expect("ok");
            let expected = if tool == "p_echo" { value } else { json!({"result": value}) }.to_string();
            // As text, where -0.0 is not 0.0.
            assert_eq!(outcome.0["structured"].to_string(), expected, "{tool}, seed {seed}");
            assert_eq!(outcome.text(), expected, "{tool}, seed {seed}");
        }
    }
}
