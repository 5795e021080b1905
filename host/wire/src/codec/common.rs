//! Shapes that two or three of the APIs share.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::form::{Choice, Dropped, OutputFormat, Part, RequestError, Role, Tokens};
use crate::json::{Draft, Loose, Node, Text};
use crate::text::{hashed, mint_id};
use crate::{Block, Format, Profile, StrictBudget, ThinkingForm, make_strict, parse_exact};

/// The host's name as the server of the calls that it shows.
pub(super) const SERVER: &str = "toolcell";
/// The fields of an OpenAI output format that are carried.
pub(super) const OUTPUT_FIELDS: [&str; 4] = ["type", "name", "schema", "strict"];

/// Sorts `results` as the `calls` that they answer are. Each key is the one that holds the call's id.
pub(super) fn sort_as_calls(
    results: &mut [Draft<'_>],
    result_key: &str,
    calls: &[Draft<'_>],
    call_key: &str,
) {
    let places: HashMap<_, _> = calls.iter().map(|call| call.text_at(call_key)).zip(0_usize..).collect();
    results.sort_by_cached_key(|result| places.get(result.text_at(result_key)).copied());
}

pub(super) fn role_named(role: Node<'_>) -> Role {
    match role.text() {
        "system" | "developer" => Role::System,
        "user" => Role::User,
        "assistant" => Role::Assistant,
        _ => Role::Tool,
    }
}

/// Reads a `content` that is a string or a list. Clients mix up the APIs' types for text, and all are taken.
pub(super) fn read_content<'a>(
    content: Node<'a>,
    other: impl Fn(&'a str, Node<'a>) -> Part<'a>,
    each: &mut dyn FnMut(Part<'a>),
) {
    if content.is_string() {
        return each(Part::Text(content.into()));
    }
    if content.is_object() {
        return each(Part::Other("object"));
    }
    for block in content.items() {
        each(match block.field("type").text() {
            "text" | "input_text" | "output_text" => Part::Text(block.field("text").into()),
            "refusal" => Part::Refusal(block.field("refusal").into()),
            kind => other(kind, block),
        });
    }
}

pub(super) fn content_of<'a>(
    content: Node<'a>,
    other: impl Fn(&'a str, Node<'a>) -> Part<'a>,
) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    read_content(content, other, &mut |part| parts.push(part));
    parts
}

/// The `text` of each member of `list`.
pub(super) fn texts_of(list: Node<'_>) -> impl Iterator<Item = Text<'_>> {
    list.items().map(|part| part.field("text").into())
}

pub(super) fn system_texts<'a>(field: &str, system: Node<'a>) -> Result<Vec<Text<'a>>, RequestError> {
    let text = |part| match part {
        Part::Text(text) => Ok(text),
        _ => Err(RequestError::untranslatable(format!("Anything but text in `{field}`"))),
    };
    content_of(system, |kind, _| Part::Other(kind)).into_iter().map(text).collect()
}

/// Refuses a request that sets any of `fields`, since the answer would be wrong without it.
pub(super) fn refuse_set(body: Node<'_>, fields: &[&str]) -> Result<(), RequestError> {
    let is_set = |value: Node<'_>| {
        let is_filled = value.items().next().is_some() || value.fields().next().is_some();
        is_filled || value == true || !value.text().is_empty() || value.as_f64().is_some_and(|it| it != 0.0)
    };
    let set = fields.iter().find(|field| is_set(body.field(field)));
    set.map_or(Ok(()), |field| Err(RequestError::untranslatable(format!("`{field}`"))))
}

pub(super) fn token_limit(body: Node<'_>, field: &str) -> Result<Option<u64>, RequestError> {
    let read =
        |limit: Node<'_>| limit.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as u64);
    let wrong = || RequestError::invalid(format!("`{field}` must be a whole number."));
    body.field(field).non_null().map(|limit| read(limit).ok_or_else(wrong)).transpose()
}

pub(super) fn capped(limit: u64, profile: &Profile) -> u64 {
    limit.min(profile.max_tokens.unwrap_or(u64::MAX))
}

/// The end user's id at the length that every API takes.
pub(super) fn hashed_user<const N: usize>(fields: [Node<'_>; N]) -> Option<String> {
    let user = fields.into_iter().find(|user| !user.is_null() && *user != "")?;
    Some(hashed(user.as_str().unwrap_or(user.raw())))
}

/// The level of effort for one of OpenAI's APIs.
pub(super) fn effort_for<'a>(
    effort: Option<&'a str>,
    field: &str,
    profile: &Profile,
    dropped: &mut Dropped,
) -> Option<&'a str> {
    if profile.thinking == ThinkingForm::Off && effort.is_some() {
        dropped.add(field);
        return None;
    }
    effort
}

/// Reads `tool_choice` in either of OpenAI's APIs. Chat nests the details in an object named after the type.
pub(super) fn read_openai_choice(choice: Node<'_>) -> Choice<'_> {
    let kind = choice.as_str().unwrap_or(choice.field("type").text());
    let details = choice.field(kind).non_null().unwrap_or(choice);
    match kind {
        _ if choice.is_null() => Choice::Unset,
        "auto" => Choice::Auto,
        "none" => Choice::None,
        "required" => Choice::Any,
        "function" | "custom" => {
            Choice::Named(details.field("namespace").text(), details.field("name").text())
        }
        "allowed_tools" => {
            let tools = details.field("tools").items().map(read_openai_choice);
            Choice::Among(details.field("mode") == "required", tools.collect())
        }
        _ => Choice::Hosted(kind),
    }
}

pub(super) fn write_openai_choice(choice: &Choice<'_>, named: impl Fn(&str) -> Value) -> Value {
    match choice {
        Choice::Auto => "auto".into(),
        Choice::None => "none".into(),
        Choice::Any => "required".into(),
        Choice::Named(_, name) => named(name),
        Choice::Unset | Choice::Hosted(_) | Choice::Among(..) => Value::Null,
    }
}

/// Reads OpenAI's `{name, schema, strict}`.
pub(super) fn read_output<'a>(details: Node<'a>) -> OutputFormat<'a> {
    let (name, schema) = (details.field("name").text(), details.field("schema").non_null());
    OutputFormat { name, schema, is_strict: details.field("strict") == true }
}

/// `schema` within the strict subset of `format`, if it fits without changing what the client gets.
pub(super) fn strict_schema(format: Format, schema: Node<'_>) -> Option<Value> {
    let (format, key) = match format {
        Format::Anthropic => (format, "input_schema"),
        _ => (Format::OpenAiResponses, "parameters"),
    };
    let mut tool = json!({key: schema.to_value()});
    make_strict(format, &mut tool, &mut StrictBudget::PER_REQUEST.clone());
    (tool["strict"] == true).then(|| tool.remove(key))
}

/// OpenAI's `{name, schema, strict}`.
pub(super) fn write_output<'a>(output: &OutputFormat<'a>, schema: Node<'a>) -> Vec<(&'a str, Draft<'a>)> {
    let strict = output.is_strict.then(|| strict_schema(Format::OpenAiChat, schema)).flatten();
    vec![
        ("name", if output.name.is_empty() { "output" } else { output.name }.into()),
        ("strict", strict.is_some().into()),
        ("schema", strict.map_or(schema.into(), Draft::Value)),
    ]
}

/// A model's arguments may be cut off or malformed, and servers refuse to be sent those again.
pub(super) fn mend_arguments(holder: &mut Value) {
    let is_object = |text: &str| parse_exact(text.as_bytes()).is_ok_and(|input| input.is_object());
    match &holder["arguments"] {
        Value::String(text) if is_object(text) => {}
        input @ Value::Object(_) => holder.set("arguments", input.to_string()),
        _ => holder.set("arguments", "{}"),
    }
}

/// A call's input as text. Some servers send the object where its text belongs, and the other way round.
pub(super) fn input_text(input: &Value) -> String {
    match input {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The ids of one reply's calls.
#[derive(Default)]
pub(super) struct CallIds(HashSet<String>);

impl CallIds {
    /// Replaces the id at `key` if it is missing, or an earlier call has it.
    pub(super) fn claim(&mut self, call: &mut Value, key: &str, prefix: &str) {
        if call[key].text().is_empty() || !self.0.insert(call[key].text().to_owned()) {
            call.set(key, mint_id(prefix));
        }
    }
}

/// Reads the `usage` of any API. Messages counts cached input apart, and OpenAI includes it.
pub(crate) fn read_tokens(usage: &Value) -> Tokens {
    let first = |counts: &[&Value]| counts.iter().find_map(|count| count.as_u64()).unwrap_or_default();
    let details = usage.get("prompt_tokens_details").unwrap_or(&usage["input_tokens_details"]);
    let cache_read = first(&[
        &details["cached_tokens"],
        &usage["cache_read_input_tokens"],
        &usage["prompt_cache_hit_tokens"],
    ]);
    let cache_write = first(&[&details["cache_write_tokens"], &usage["cache_creation_input_tokens"]]);
    let mut input = first(&[&usage["prompt_tokens"], &usage["input_tokens"]]);
    let mut output = first(&[&usage["completion_tokens"], &usage["output_tokens"]]);
    if usage["prompt_tokens"].is_null() && details.is_null() {
        input = input.saturating_add(cache_read).saturating_add(cache_write);
    } else {
        // Some servers count reasoning only in the total.
        output = output.max(first(&[&usage["total_tokens"]]).saturating_sub(input));
    }
    let of_output = usage.get("completion_tokens_details").unwrap_or(&usage["output_tokens_details"]);
    let reasoning = first(&[&of_output["reasoning_tokens"], &of_output["thinking_tokens"]]);
    Tokens { input, cache_read, cache_write, output, reasoning }
}

/// `input` and `output` are the names of the two counts, which are all that differs between OpenAI's APIs.
pub(super) fn write_openai_usage(tokens: Tokens, input: &str, output: &str) -> Value {
    json!({
        input: tokens.input,
        format!("{input}_details"): {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
        output: tokens.output,
        format!("{output}_details"): {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.input.saturating_add(tokens.output),
    })
}

/// Clients take the input for the size of their context, so it is the last round's.
pub(super) fn report_openai_usage(total: Value, rounds: &[&Value], input: &str) -> Value {
    let mut usage = total.clone();
    if let Some(last) = rounds.iter().rfind(|round| round[input].is_u64()) {
        let of_input =
            [&format!("{input}_details"), input, "prompt_cache_hit_tokens", "prompt_cache_miss_tokens"];
        for key in of_input.into_iter().filter(|key| !total[key].is_null()) {
            if last[key].is_null() { _ = usage.remove(key) } else { usage.set(key, last[key].clone()) }
        }
        let earlier = read_tokens(&total).input.saturating_sub(read_tokens(last).input);
        if let Some(all) = total["total_tokens"].as_u64() {
            usage.set("total_tokens", all.saturating_sub(earlier));
        }
    }
    usage.set("all_rounds", total);
    usage
}

/// The media type and the Base64 of each image in a result.
pub(super) fn images_in(blocks: &[Block]) -> impl Iterator<Item = (&'static str, String)> {
    blocks.iter().filter_map(|block| match block {
        Block::Image { media_type, data, .. } => Some((media_type.as_str(), super::Base64(data).to_string())),
        _ => None,
    })
}

/// The URL and the title of each web page in a result. A client may make a link of it, so no other scheme passes.
pub(super) fn sources_in(blocks: &[Block]) -> impl Iterator<Item = (&str, &str)> {
    let is_web = |source: &str| source.starts_with("https://") || source.starts_with("http://");
    blocks.iter().filter_map(move |block| match block {
        Block::SearchResult { source, title, .. } if is_web(source) => {
            Some((source.as_str(), title.as_str()))
        }
        _ => None,
    })
}

pub(super) fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
