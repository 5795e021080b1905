//! A request apart from its messages.

use serde_json::{Value, json};

use super::Messages;
use crate::codec::RequestCodec;
use crate::codec::common::{capped, hashed_user, refuse_set, strict_schema, system_texts, token_limit};
use crate::form::{Choice, Dropped, Function, OutputFormat, Reasoning, RequestError, Settings, ToolSpec};
use crate::json::{Draft, Loose, Node, Text, draft};
use crate::{Format, Profile, ThinkingForm};

const READ: [&str; 14] = [
    "model",
    "messages",
    "system",
    "stream",
    "max_tokens",
    "temperature",
    "top_p",
    "stop_sequences",
    "metadata",
    "thinking",
    "output_config",
    "output_format",
    "tools",
    "tool_choice",
];
const MIN_BUDGET: u64 = 1024;
/// The budget of thinking that each level of effort stands for.
const BUDGETS: [(&str, u64); 3] = [("low", 4096), ("medium", 10_000), ("high", 24_000)];
/// Claude Code's first system block. It is for Anthropic alone, and may change with each request.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
const ONLY_JSON: &str =
    "Answer with one JSON object and nothing else: no words around it, and no code fence.";

impl RequestCodec for Messages {
    fn check(&self, body: Node<'_>) -> Result<(), RequestError> {
        // On this code, and no other, the SDK's tool runner falls back to sending whole histories.
        let message = "This host keeps no threads. Send the whole history, without `thread`.".to_owned();
        let refusal = RequestError { code: "thread_unsupported_request", message };
        if body.field("thread").is_null() { Ok(()) } else { Err(refusal) }
    }

    fn system<'a>(&self, body: Node<'a>) -> Result<Vec<Text<'a>>, RequestError> {
        let mut texts = system_texts("system", body.field("system"))?;
        if let Some(first) = texts.first_mut().filter(|first| first.as_str().starts_with(BILLING_LINE)) {
            *first =
                first.as_str().split_once('\n').map_or("", |(_, rest)| rest.trim_start()).to_owned().into();
        }
        Ok(texts)
    }

    fn output_format<'a>(&self, body: Node<'a>) -> Option<Node<'a>> {
        let formats = [body.field("output_config").field("format"), body.field("output_format")];
        formats.into_iter().find(|format| format.is_object())
    }

    fn read_settings<'a>(&self, body: Node<'a>, dropped: &mut Dropped) -> Result<Settings<'a>, RequestError> {
        refuse_set(body, &["container", "mcp_servers"])?;
        // A request to count tokens has no limit, and may end anywhere.
        let last = body.field("messages").items().last().filter(|_| !body.field("max_tokens").is_null());
        if last.is_some_and(|last| last.field("role") == "assistant") {
            return Err(RequestError::untranslatable("A prefill (a last message of the assistant's)"));
        }
        dropped.add_unread("", body, &READ);
        dropped.add_unread("output_config.", body.field("output_config"), &["effort", "format"]);
        if body.field("system").items().any(|block| !block.field("cache_control").is_null()) {
            dropped.add("cache_control");
        }
        let choice = body.field("tool_choice");
        let output = |format: Node<'a>| OutputFormat {
            name: "",
            schema: format.field("schema").non_null(),
            is_strict: true,
        };
        Ok(Settings {
            is_streamed: body.field("stream") == true,
            max_tokens: token_limit(body, "max_tokens")?,
            temperature: body.field("temperature").non_null(),
            top_p: body.field("top_p").non_null(),
            stops: ("stop_sequences", body.field("stop_sequences").items().collect()),
            reasoning: read_reasoning(body),
            output: self.output_format(body).map(output),
            choice: match choice.as_str().unwrap_or(choice.field("type").text()) {
                _ if choice.is_null() => Choice::Unset,
                "auto" => Choice::Auto,
                "none" => Choice::None,
                "any" => Choice::Any,
                "tool" => Choice::Named("", choice.field("name").text()),
                other => Choice::Hosted(other),
            },
            is_serial: choice.field("disable_parallel_tool_use") == true,
            user: hashed_user([body.field("metadata").field("user_id")]),
            cache_key: None,
        })
    }

    fn read_tool<'a>(&self, tool: Node<'a>, each: &mut dyn FnMut(ToolSpec<'a>)) {
        each(match tool.field("type").text() {
            "" | "custom" => ToolSpec::Function(Function {
                name: tool.field("name").text(),
                description: tool.field("description").text(),
                schema: tool.field("input_schema"),
                is_strict: tool.field("strict") == true,
                json: tool,
                ..Function::default()
            }),
            kind => ToolSpec::Hosted(kind),
        });
    }

    fn write_settings<'a>(
        &self,
        settings: Settings<'a>,
        profile: &Profile,
        dropped: &mut Dropped,
    ) -> Result<Draft<'a>, RequestError> {
        // The newest models refuse these.
        let sampling = [("temperature", settings.temperature), ("top_p", settings.top_p)];
        sampling.into_iter().filter(|(_, value)| value.is_some()).for_each(|(name, _)| dropped.add(name));
        let max_tokens = capped(settings.max_tokens.unwrap_or(profile.default_max_tokens), profile);
        let (thinking, effort) = write_reasoning(&settings, max_tokens, profile, dropped);
        let schema = settings
            .output
            .as_ref()
            .and_then(|output| output.schema)
            .map(|schema| strict_schema(Format::Anthropic, schema).map_or(schema.into(), Draft::Value));
        let instruction = (settings.output.is_some() && schema.is_none()).then_some(ONLY_JSON);
        let format = schema.map(|schema| draft! {"type": "json_schema", "schema": schema});
        let has_config = effort.is_some() || format.is_some();
        // The API refuses a sequence that is only white space.
        let (field, mut stops) = settings.stops;
        if stops.extract_if(.., |stop| stop.text().trim().is_empty()).count() > 0 {
            return Err(RequestError::untranslatable(format!("A sequence of only white space in `{field}`")));
        }
        Ok(draft! {
            "max_tokens": max_tokens,
            "stream": settings.is_streamed.then_some(true),
            "stop_sequences": (!stops.is_empty()).then(|| Draft::from_iter(stops)),
            "metadata": settings.user.map(|user| draft! {"user_id": user}),
            "thinking": thinking,
            "output_config": has_config.then(|| draft! {"effort": effort, "format": format}),
            "system": instruction,
        })
    }

    fn write_choice(&self, choice: &Choice<'_>, is_serial: bool) -> Value {
        let mut written = match choice {
            Choice::None => return json!({"type": "none"}),
            Choice::Unset if !is_serial => return Value::Null,
            Choice::Any => json!({"type": "any"}),
            Choice::Named(_, name) => json!({"type": "tool", "name": name}),
            _ => json!({"type": "auto"}),
        };
        if is_serial {
            written.set("disable_parallel_tool_use", true);
        }
        written
    }
}

fn read_reasoning(body: Node<'_>) -> Reasoning<'_> {
    let (thinking, asked) = (body.field("thinking"), body.field("output_config").field("effort").as_str());
    let budget = thinking.field("budget_tokens").as_f64().unwrap_or_default() as u64;
    let level = || BUDGETS.iter().find(|(_, most)| budget <= *most).map_or("high", |(level, _)| level);
    let (effort, is_on) = match thinking.field("type").text() {
        "enabled" => (Some(asked.unwrap_or_else(level)), true),
        "adaptive" => (asked, true),
        // Most models cannot be told not to reason, and refuse the level `none`.
        _ => (asked, false),
    };
    let field = if is_on { "thinking" } else { "output_config.effort" };
    Reasoning { effort, is_shown: is_on && thinking.field("display") != "omitted", field }
}

/// `thinking`, and the `effort` of `output_config`.
fn write_reasoning<'a>(
    settings: &Settings<'a>,
    max_tokens: u64,
    profile: &Profile,
    dropped: &mut Dropped,
) -> (Option<Draft<'a>>, Option<&'a str>) {
    let effort = match settings.reasoning.effort {
        None | Some("none") => return (None, None),
        Some("minimal") => "low",
        Some(effort) => effort,
    };
    let budget = BUDGETS.iter().find(|(level, _)| *level == effort).map_or(u64::MAX, |(_, budget)| *budget);
    // The answer needs room too.
    let budget = budget.min(max_tokens - max_tokens / 4).max(MIN_BUDGET);
    let is_forced =
        !matches!(settings.choice, Choice::Unset | Choice::Auto | Choice::None | Choice::Among(false, _));
    match profile.thinking {
        ThinkingForm::Effort if is_forced => (None, Some(effort)),
        ThinkingForm::Effort => {
            let display = settings.reasoning.is_shown.then_some("summarized");
            (Some(draft! {"type": "adaptive", "display": display}), Some(effort))
        }
        ThinkingForm::Budget if budget < max_tokens && !is_forced => {
            (Some(draft! {"type": "enabled", "budget_tokens": budget}), None)
        }
        ThinkingForm::Budget | ThinkingForm::Off => {
            dropped.add(settings.reasoning.field);
            (None, None)
        }
    }
}
