//! Checks what a plugin says of its tools, so that no definition can fail a model's request.

use std::sync::Arc;

use serde_json::Value;
use toolcell_policy::PluginConfig;
use toolcell_sandbox::{Component, contract};

use crate::schema::{Allowance, Schema};
use crate::visible::{make_visible, visible};

const MAX_TOOLS: usize = 1000;
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;
const MAX_ANSWERS: usize = 16;
const MAX_EXAMPLES: usize = 20;
const MAX_EXAMPLE_BYTES: usize = 16 << 10;

/// Compiling a schema recurses through its references.
const CHECK_STACK_BYTES: usize = 64 << 20;

pub(crate) struct Definition {
    /// As exposed.
    pub(crate) name: String,
    /// As the plugin knows it.
    pub(crate) own_name: String,
    pub(crate) description: String,
    pub(crate) input: Arc<Schema>,
    pub(crate) examples: Vec<Value>,
    pub(crate) output: Option<Arc<Schema>>,
    pub(crate) parameters: Option<Arc<Schema>>,
    /// Which of Anthropic's own tools, or of their commands, it can answer.
    pub(crate) answers: Vec<String>,
    pub(crate) is_read_only: bool,
    /// It needs its writable directories to itself.
    pub(crate) is_exclusive: bool,
    pub(crate) checks_parameters: bool,
}

/// The definitions of the tools that `config` exposes. One bad one refuses the plugin.
pub(crate) async fn check_all(
    config: &PluginConfig,
    component: &Component,
) -> Result<Vec<Definition>, String> {
    let (plugin, wanted, component) = (config.name.clone(), config.tools.clone(), component.clone());
    let place = config.tools_place.clone();
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let check = move || {
        let mut allowance = Allowance::default();
        let checked = select(&plugin, &component.manifest().tools, wanted.as_deref(), place.as_ref())
            .and_then(|tools| {
                let checked = tools.into_iter().map(|tool| {
                    check(&plugin, tool, &mut allowance)
                        .map_err(|reason| format!("tool `{:.64}`: {reason}", tool.name))
                });
                checked.collect()
            });
        _ = sender.send(checked);
    };
    std::thread::Builder::new()
        .stack_size(CHECK_STACK_BYTES)
        .spawn(check)
        .map_err(|error| error.to_string())?;
    receiver.await.map_err(|_| "its schemas could not be compiled".to_owned())?
}

fn select<'a>(
    plugin: &str,
    tools: &'a [contract::Tool],
    wanted: Option<&[String]>,
    place: Option<&String>,
) -> Result<Vec<&'a contract::Tool>, String> {
    if !(1..=MAX_TOOLS).contains(&tools.len()) {
        return Err(format!("it has {} tools; a plugin has 1 to {MAX_TOOLS}", tools.len()));
    }
    let Some(wanted) = wanted else { return Ok(tools.iter().collect()) };
    let is_named = |tool: &contract::Tool, name: &str| {
        tool.name.replace('-', "_") == name.replace('-', "_") || exposed_name(plugin, &tool.name) == name
    };
    if let Some(unknown) = wanted.iter().find(|name| !tools.iter().any(|tool| is_named(tool, name))) {
        let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
        let reason =
            format!("`tools` lists `{unknown}`, which it does not have; it has {}", names.join(", "));
        return Err(at(place, reason));
    }
    Ok(tools.iter().filter(|tool| wanted.iter().any(|name| is_named(tool, name))).collect())
}

/// Points `reason` at its line of the config.
pub(crate) fn at(place: Option<&String>, reason: String) -> String {
    place.map(|place| format!("{place}: ")).unwrap_or_default() + &reason
}

fn exposed_name(plugin: &str, tool: &str) -> String {
    let tool = tool.replace('-', "_");
    if plugin.replace('-', "_") == tool { plugin.to_owned() } else { format!("{plugin}_{tool}") }
}

fn check(plugin: &str, tool: &contract::Tool, allowance: &mut Allowance) -> Result<Definition, String> {
    if tool.name.is_empty() || !tool.name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-')
    {
        return Err("a name is letters, digits, `_` and `-`".into());
    }
    let name = exposed_name(plugin, &tool.name);
    if name.len() > 64 {
        return Err(
            "with the plugin's name before it, the name is over 64 characters; shorten one of them".into()
        );
    }
    if tool.description.len() > MAX_DESCRIPTION_BYTES {
        return Err("its description is over 16 KiB".into());
    }
    let mut compile = |role: &str, text: &str| {
        Schema::compile(text, allowance).map(Arc::new).map_err(|reason| format!("its {role} schema {reason}"))
    };
    let input = compile("input", &tool.input_schema)?;
    input.check_fit_for_input().map_err(|reason| format!("its input schema {reason}"))?;
    let output = tool.output_schema.as_deref().map(|text| compile("output", text)).transpose()?;
    let parameters = tool.parameters_schema.as_deref().map(|text| compile("parameters", text)).transpose()?;
    if tool.input_examples.len() > MAX_EXAMPLES {
        return Err(format!("it has over {MAX_EXAMPLES} examples"));
    }
    let examples = tool.input_examples.iter().enumerate().map(|(index, text)| {
        check_example(text, &input, allowance).map_err(|reason| format!("example {} {reason}", index + 1))
    });
    let answers = tool.extensions.iter().filter(|extension| extension.name == "answers").take(MAX_ANSWERS);
    let is_plain = |what: &String| {
        what.len() <= 64 && what.bytes().all(|b| b.is_ascii_lowercase() || b"_.".contains(&b))
    };
    let has_flag =
        |name| tool.extensions.iter().any(|extension| extension.name == name && extension.value == "true");
    Ok(Definition {
        answers: answers
            .filter_map(|extension| serde_json::from_str(&extension.value).ok())
            .filter(is_plain)
            .collect(),
        name,
        own_name: tool.name.clone(),
        description: visible(tool.description.trim()).into_owned(),
        examples: examples.collect::<Result<_, _>>()?,
        input,
        output,
        parameters,
        is_read_only: tool.hints.read_only && !tool.hints.destructive,
        is_exclusive: has_flag("exclusive"),
        checks_parameters: has_flag("check"),
    })
}

fn check_example(text: &str, schema: &Schema, allowance: &mut Allowance) -> Result<Value, String> {
    if text.len() > MAX_EXAMPLE_BYTES {
        return Err("is over 16 KiB".into());
    }
    let mut example = serde_json::from_str(text).map_err(|error| format!("is not JSON: {error}"))?;
    make_visible(&mut example);
    schema
        .check_example(&example, allowance)
        .map_err(|faults| format!("does not fit the schema: {}", faults.join("; ")))?;
    Ok(example)
}
