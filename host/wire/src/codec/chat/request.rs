//! A request apart from its messages.

use serde_json::{Value, json};

use super::Chat;
use crate::codec::RequestCodec;
use crate::codec::common::{
    OUTPUT_FIELDS, capped, effort_for, hashed_user, read_openai_choice, read_output, refuse_set, token_limit,
    write_openai_choice, write_output,
};
use crate::form::{Choice, Dropped, Function, Reasoning, RequestError, Settings, ToolKind, ToolSpec};
use crate::json::{Draft, Node, draft};
use crate::{ChatDialect, Profile};

/// Without these, the answer would not be what was asked for.
const NOT_CARRIED: [&str; 5] = ["logprobs", "top_logprobs", "logit_bias", "audio", "web_search_options"];
const READ: [&str; 19] = [
    "model",
    "messages",
    "stream",
    "stream_options",
    "n",
    "max_tokens",
    "max_completion_tokens",
    "temperature",
    "top_p",
    "stop",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "reasoning_effort",
    "response_format",
    "modalities",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
];

impl RequestCodec for Chat {
    fn check(&self, body: Node<'_>) -> Result<(), RequestError> {
        if body.field("n").as_f64().is_some_and(|choices| choices > 1.0) {
            return Err(RequestError::invalid("`n` must be 1: each choice would need its own tool loop."));
        }
        if !body.field("functions").is_null() {
            return Err(RequestError::invalid(
                "`functions` cannot be mixed with the host's tools. Use `tools`.",
            ));
        }
        Ok(())
    }

    fn output_format<'a>(&self, body: Node<'a>) -> Option<Node<'a>> {
        Some(body.field("response_format")).filter(|format| format.field("type").text().starts_with("json"))
    }

    fn read_settings<'a>(&self, body: Node<'a>, dropped: &mut Dropped) -> Result<Settings<'a>, RequestError> {
        refuse_set(body, &NOT_CARRIED)?;
        if body.field("modalities").items().any(|modality| modality != "text") {
            return Err(RequestError::untranslatable("Anything but text in `modalities`"));
        }
        dropped.add_unread("", body, &[&READ[..], &NOT_CARRIED].concat());
        dropped.add_unread(
            "json_schema.",
            body.field("response_format").field("json_schema"),
            &OUTPUT_FIELDS,
        );
        let stop = body.field("stop");
        Ok(Settings {
            is_streamed: body.field("stream") == true,
            max_tokens: token_limit(body, "max_completion_tokens")?.or(token_limit(body, "max_tokens")?),
            temperature: body.field("temperature").non_null(),
            top_p: body.field("top_p").non_null(),
            stops: ("stop", if stop.is_string() { vec![stop] } else { stop.items().collect() }),
            reasoning: Reasoning {
                effort: body.field("reasoning_effort").as_str(),
                is_shown: false,
                field: "reasoning_effort",
            },
            output: self.output_format(body).map(|format| read_output(format.field("json_schema"))),
            choice: read_openai_choice(body.field("tool_choice")),
            is_serial: body.field("parallel_tool_calls") == false,
            user: hashed_user([body.field("safety_identifier"), body.field("user")]),
            cache_key: body.field("prompt_cache_key").as_str(),
        })
    }

    fn read_tool<'a>(&self, tool: Node<'a>, each: &mut dyn FnMut(ToolSpec<'a>)) {
        let (kind, details, schema) = match tool.field("type").text() {
            "function" | "" => {
                (ToolKind::Function, tool.field("function"), tool.field("function").field("parameters"))
            }
            "custom" => (
                ToolKind::Freeform,
                tool.field("custom"),
                tool.field("custom").field("format").field("grammar"),
            ),
            other => return each(ToolSpec::Hosted(other)),
        };
        each(ToolSpec::Function(Function {
            name: details.field("name").text(),
            description: details.field("description").text(),
            is_strict: details.field("strict") == true,
            kind,
            schema,
            json: tool,
            ..Function::default()
        }));
    }

    fn write_settings<'a>(
        &self,
        settings: Settings<'a>,
        profile: &Profile,
        dropped: &mut Dropped,
    ) -> Result<Draft<'a>, RequestError> {
        let is_openai = profile.chat_dialect == ChatDialect::OpenAi;
        let limit = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        let output = settings.output.as_ref().map(|output| match output.schema {
            Some(schema) => {
                draft! {"type": "json_schema", "json_schema": Draft::Object(write_output(output, schema))}
            }
            None => draft! {"type": "json_object"},
        });
        let cache_key = settings.cache_key.map(str::to_owned).or(settings.user.clone());
        let (_, stops) = settings.stops;
        Ok(draft! {
            "stream": settings.is_streamed.then_some(true),
            limit: settings.max_tokens.map(|limit| capped(limit, profile)),
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "stop": (!stops.is_empty()).then(|| Draft::from_iter(stops)),
            "reasoning_effort": effort_for(settings.reasoning.effort, settings.reasoning.field, profile, dropped),
            "response_format": output,
            "parallel_tool_calls": settings.is_serial.then_some(false),
            "safety_identifier": settings.user.filter(|_| is_openai),
            "prompt_cache_key": cache_key.filter(|_| is_openai),
        })
    }

    fn write_choice(&self, choice: &Choice<'_>, _: bool) -> Value {
        write_openai_choice(choice, |name| json!({"type": "function", "function": {"name": name}}))
    }
}
