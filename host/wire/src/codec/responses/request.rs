//! A request apart from its items.

use serde_json::{Value, json};

use super::Responses;
use crate::codec::RequestCodec;
use crate::codec::common::{
    OUTPUT_FIELDS, capped, effort_for, hashed_user, read_openai_choice, read_output, refuse_set,
    system_texts, token_limit, write_openai_choice, write_output,
};
use crate::form::{Choice, Dropped, Function, Reasoning, RequestError, Settings, ToolKind, ToolSpec};
use crate::json::{Draft, Node, Text, draft};
use crate::{Profile, ThinkingForm};

const MIN_OUTPUT_TOKENS: u64 = 16;
const READ: [&str; 21] = [
    "model",
    "input",
    "instructions",
    "stream",
    "store",
    "background",
    "include",
    "previous_response_id",
    "max_output_tokens",
    "temperature",
    "top_p",
    "top_logprobs",
    "prompt",
    "user",
    "safety_identifier",
    "prompt_cache_key",
    "reasoning",
    "text",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
];

impl RequestCodec for Responses {
    fn check(&self, body: Node<'_>) -> Result<(), RequestError> {
        if body.field("background") == true {
            return Err(RequestError::invalid(
                "`background` is not supported: tools run while the request is open.",
            ));
        }
        if !body.field("conversation").is_null() {
            return Err(RequestError::invalid(
                "`conversation` is not supported. Use `previous_response_id`, or send the whole history.",
            ));
        }
        Ok(())
    }

    fn system<'a>(&self, body: Node<'a>) -> Result<Vec<Text<'a>>, RequestError> {
        system_texts("instructions", body.field("instructions"))
    }

    fn output_format<'a>(&self, body: Node<'a>) -> Option<Node<'a>> {
        Some(body.field("text").field("format"))
            .filter(|format| format.field("type").text().starts_with("json"))
    }

    fn read_settings<'a>(&self, body: Node<'a>, dropped: &mut Dropped) -> Result<Settings<'a>, RequestError> {
        refuse_set(body, &["prompt", "top_logprobs"])?;
        if body.field("include").items().any(|it| it.text().ends_with("logprobs")) {
            return Err(RequestError::untranslatable("`logprobs` in `include`"));
        }
        let reasoning = body.field("reasoning");
        dropped.add_unread("", body, &READ);
        dropped.add_unread("", body.field("text"), &["format"]);
        dropped.add_unread("text.format.", body.field("text").field("format"), &OUTPUT_FIELDS);
        dropped.add_unread("reasoning.", reasoning, &["effort", "summary"]);
        Ok(Settings {
            is_streamed: body.field("stream") == true,
            max_tokens: token_limit(body, "max_output_tokens")?,
            temperature: body.field("temperature").non_null(),
            top_p: body.field("top_p").non_null(),
            stops: Default::default(),
            reasoning: Reasoning {
                effort: reasoning.field("effort").as_str(),
                is_shown: reasoning.field("summary").as_str().is_some_and(|summary| summary != "none"),
                field: "reasoning",
            },
            output: self.output_format(body).map(read_output),
            choice: read_openai_choice(body.field("tool_choice")),
            is_serial: body.field("parallel_tool_calls") == false,
            user: hashed_user([body.field("safety_identifier"), body.field("user")]),
            cache_key: body.field("prompt_cache_key").as_str(),
        })
    }

    fn read_tool<'a>(&self, tool: Node<'a>, each: &mut dyn FnMut(ToolSpec<'a>)) {
        if tool.field("type") != "namespace" {
            return each(read_member(tool, ("", "")));
        }
        let namespace = (tool.field("name").text(), tool.field("description").text());
        tool.field("tools").items().for_each(|member| each(read_member(member, namespace)));
    }

    fn write_settings<'a>(
        &self,
        settings: Settings<'a>,
        profile: &Profile,
        dropped: &mut Dropped,
    ) -> Result<Draft<'a>, RequestError> {
        if let (field, [_, ..]) = (settings.stops.0, settings.stops.1.as_slice()) {
            return Err(RequestError::untranslatable(format!("`{field}`")));
        }
        let format = settings.output.as_ref().map(|output| match output.schema {
            Some(schema) => Draft::Object(write_output(output, schema)).with("type", "json_schema"),
            None => draft! {"type": "json_object"},
        });
        let Reasoning { effort, is_shown, field } = settings.reasoning;
        let (effort, may_reason) =
            (effort_for(effort, field, profile, dropped), profile.thinking != ThinkingForm::Off);
        let summary = (is_shown && may_reason).then_some("auto");
        Ok(draft! {
            "stream": settings.is_streamed.then_some(true),
            // The client's API stores nothing, and the journal has what a later request needs.
            "store": false,
            // A model that does not reason refuses this, and OpenAI sends the content without it.
            "include": effort.or(summary).map(|_| json!(["reasoning.encrypted_content"])),
            "max_output_tokens": settings.max_tokens.map(|limit| capped(limit, profile).max(MIN_OUTPUT_TOKENS)),
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "reasoning": effort.or(summary).map(|_| draft! {"effort": effort, "summary": summary}),
            "text": format.map(|format| draft! {"format": format}),
            "parallel_tool_calls": settings.is_serial.then_some(false),
            "prompt_cache_key": settings.cache_key.map(str::to_owned).or(settings.user.clone()),
            "safety_identifier": settings.user,
        })
    }

    fn write_choice(&self, choice: &Choice<'_>, _: bool) -> Value {
        write_openai_choice(choice, |name| json!({"type": "function", "name": name}))
    }
}

fn read_member<'a>(tool: Node<'a>, namespace: (&'a str, &'a str)) -> ToolSpec<'a> {
    let (kind, name, schema) = match tool.field("type").text() {
        "function" => (ToolKind::Function, tool.field("name").text(), "parameters"),
        "custom" => (ToolKind::Freeform, tool.field("name").text(), "format"),
        name @ "tool_search" if tool.field("execution") == "client" => (ToolKind::Search, name, "parameters"),
        other => return ToolSpec::Hosted(other),
    };
    let (description, is_strict) = (tool.field("description").text(), tool.field("strict") == true);
    ToolSpec::Function(Function {
        name,
        namespace,
        kind,
        description,
        schema: tool.field(schema),
        is_strict,
        json: tool,
    })
}
