//! A host between a client of any API and an upstream of any API, which plays the replies that a test gives it.

mod items;
mod session;
mod turn;
mod upstream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub(crate) use self::items::{Item, Items, image_part, result_entry, text_part, without};
pub(crate) use self::session::{Host, Session};
pub(crate) use self::turn::{Part, Tokens, Turn, ask, call, echo, text, think, turn};
pub(crate) use self::upstream::{Reply, Sent};
pub(crate) use crate::gateway::Api::{self, Anthropic as Messages, Chat, Responses};
pub(crate) use crate::gateway::assert_has;
pub(crate) use crate::gateway::client::Answer;
pub(crate) use crate::gateway::vendor::items as list;

pub(crate) fn any_pair(_: Api, _: Api) -> bool {
    true
}

pub(crate) fn translated(from: Api, to: Api) -> bool {
    from != to
}

pub(crate) fn same_api(from: Api, to: Api) -> bool {
    from == to
}

/// The pairs that translate from `api`.
pub(crate) fn out_of(api: Api) -> impl Fn(Api, Api) -> bool {
    move |from, to| from == api && to != api
}

/// The pairs that translate to `api`.
pub(crate) fn toward(api: Api) -> impl Fn(Api, Api) -> bool {
    move |from, to| from != api && to == api
}

/// The choices are for Messages, Chat and Responses.
pub(crate) fn pick<T>(api: Api, choices: [T; 3]) -> T {
    choices.into_iter().nth(api as usize).unwrap()
}

/// `object` with `fields` added or replaced.
pub(crate) fn with(mut object: Value, fields: &Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default());
    object
}

/// A small image, in Base64.
pub(crate) fn png() -> String {
    BASE64_STANDARD.encode(crate::doors::pipeline::media::picture(image::ImageFormat::Png, 2))
}

pub(crate) fn png_url() -> String {
    format!("data:image/png;base64,{}", png())
}

#[track_caller]
pub(crate) fn assert_lacks(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in: {text}");
    }
}

/// Runs each case on a thread of its name, so that every failure is reported, and under that name.
#[track_caller]
pub(crate) fn each_case<T: Send>(cases: impl IntoIterator<Item = (String, T)>, test: impl Fn(T) + Sync) {
    let test = &test;
    let failed: Vec<_> = std::thread::scope(|threads| {
        let start = |(name, case): (String, T)| {
            let thread = std::thread::Builder::new().name(name.clone());
            (name, thread.spawn_scoped(threads, move || test(case)).unwrap())
        };
        let running: Vec<_> = cases.into_iter().map(start).collect();
        assert!(!running.is_empty(), "no case applies");
        running.into_iter().filter_map(|(name, thread)| thread.join().is_err().then_some(name)).collect()
    });
    assert!(failed.is_empty(), "these cases failed: {failed:?}");
}
