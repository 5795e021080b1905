//! A component that knows nothing of the host, and uses what it is granted.
#![cfg(target_arch = "wasm32")]

#[allow(unsafe_code, unreachable_pub, clippy::undocumented_unsafe_blocks)]
mod bindings {
    wit_bindgen::generate!({ world: "test:reach/reach", generate_all });

    use super::Reach;
    export!(Reach);
}

use std::hint::black_box;

use bindings::wasi::{config0_2_0_draft as draft, config0_2_0_rc_1 as candidate};
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

struct Reach;

impl bindings::Guest for Reach {
    fn read_file(path: String) -> Result<String, String> {
        std::fs::read_to_string(path).map_err(|error| error.to_string())
    }

    fn write_file(path: String, text: String) -> Result<(), String> {
        std::fs::write(path, text).map_err(|error| error.to_string())
    }

    fn variables() -> Vec<(String, String)> {
        std::env::vars().collect()
    }

    fn setting(key: String) -> Vec<Option<String>> {
        vec![
            draft::store::get(&key).unwrap(),
            draft::runtime::get(&key).unwrap(),
            candidate::store::get(&key).unwrap(),
        ]
    }

    fn settings() -> Vec<Vec<(String, String)>> {
        vec![
            draft::store::get_all().unwrap(),
            draft::runtime::get_all().unwrap(),
            candidate::store::get_all().unwrap(),
        ]
    }

    fn fetch(authority: String) -> Result<u16, String> {
        let request = OutgoingRequest::new(Fields::new());
        request.set_scheme(Some(&Scheme::Http)).unwrap();
        request.set_authority(Some(&authority)).unwrap();
        request.set_path_with_query(Some("/")).unwrap();
        let pending = handle(request, None).map_err(|code| format!("{code:?}"))?;
        pending.subscribe().block();
        let response = pending.get().unwrap().unwrap().map_err(|code| format!("{code:?}"))?;
        Ok(response.status())
    }

    fn spin() {
        while black_box(true) {}
    }

    fn hoard(mebibytes: u32) -> u32 {
        black_box(vec![1u8; (mebibytes as usize) << 20]).len() as u32
    }

    fn crash() {
        panic!("told to crash");
    }

    fn repeat(text: String, times: u32) -> String {
        text.repeat(times as usize)
    }
}
