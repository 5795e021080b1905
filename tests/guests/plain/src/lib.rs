//! A component that knows nothing of the host, and returns values of every WIT type.
#![cfg(target_arch = "wasm32")]

#[allow(unsafe_code, unreachable_pub, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({ world: "plain" });

    use super::Plain;
    export!(Plain);
}

use bindings::exports::test::plain::counters::{self, CounterBorrow};
use bindings::exports::test::plain::values::{self, Everything, Figure, Point, Rights};
use bindings::{Guest, Refusal};

struct Plain;

impl Guest for Plain {
    fn greet(first_name: String, title: Option<String>) -> Result<String, String> {
        match title {
            _ if first_name.is_empty() => Err("Nobody has no name.".to_owned()),
            Some(title) => Ok(format!("Hello, {title} \"{first_name}\"")),
            None => Ok(format!("Hello, \"{first_name}\"")),
        }
    }

    fn divide(dividend: i32, divisor: i32) -> Result<i32, Refusal> {
        dividend.checked_div(divisor).ok_or(Refusal { error_code: 7 })
    }

    fn confirm(is_fine: bool) -> Result<(), ()> {
        is_fine.then_some(()).ok_or(())
    }

    fn rest() {}

    fn later(value: Vec<u8>, ms: u32) -> Vec<u8> {
        std::thread::sleep(std::time::Duration::from_millis(ms.into()));
        value
    }
}

macro_rules! echoes {
    ($($name:ident: $type:ty),*) => {
        $(fn $name(value: $type) -> $type { value })*
    };
}

impl values::Guest for Plain {
    echoes!(echo: Everything, echo_u64: u64, echo_f32: f32, echo_char: char, echo_bytes: Vec<u8>);
    echoes!(echo_rights: Rights, echo_figure: Figure, echo_maybe: Option<Option<Option<u64>>>);

    fn show(value: Everything) -> String {
        format!("{value:?}")
    }

    fn nudge(start_point: Point, by: Option<i32>) -> Point {
        Point { from_left: start_point.from_left + by.unwrap_or(1), ..start_point }
    }
}

impl counters::Guest for Plain {
    type Counter = Self;

    fn peek(counters: Vec<CounterBorrow<'_>>) -> u32 {
        counters.len() as u32
    }
}

impl counters::GuestCounter for Plain {
    fn new() -> Self {
        Self
    }

    fn next(&self) -> u32 {
        1
    }

    fn limit() -> u32 {
        99
    }
}
