//! Checks what a plugin says of its tools, so that no definition can fail a model's request.

use std::sync::Arc;

use serde_json::Value;
use toolcell_engine::schema::{Allowance, Schema};
use toolcell_engine::{CalledBy, Definition, Hints, escape_hidden};
use toolcell_policy::{Description, PluginConfig, RecipientRule, nearest};
use toolcell_sandbox::{Component, LoadError, Skipped, contract};

use super::loosen;

const MAX_TOOLS: usize = 1000;
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;
const MAX_ANSWERS: usize = 16;
const MAX_EXAMPLES: usize = 20;
const MAX_EXAMPLE_BYTES: usize = 16 << 10;

/// The check needs a large stack, since compiling a schema recurses through its references.
const CHECK_STACK_BYTES: usize = 64 << 20;

/// What a plugin offers, once checked.
pub struct Checked {
    pub(super) definitions: Vec<Definition>,
    pub(super) skipped: Vec<Skipped>,
}

/// The definitions of the tools that the plugin table `config` exposes.
///
/// One bad definition refuses a native plugin. A plain component's author made no promise about any
/// function, nor did a plugin's about what it finds. So a bad one of those is skipped, unless the operator named it.
pub async fn check_under(config: &PluginConfig, component: &Component) -> Result<Checked, String> {
    let (config, component) = (config.clone(), component.clone());
    let check = move || {
        let checked = check_selected(&config, &component)?;
        let lists = [
            ("approval", config.approval.as_deref().unwrap_or_default(), &config.approval_place),
            ("programs_only", &config.programs_only, &config.programs_only_place),
            ("direct_only", &config.direct_only, &config.direct_only_place),
        ];
        for (key, listed, place) in lists {
            check_listed(&config.name, &component, key, listed)
                .map_err(|reason| at(place.as_ref(), reason))?;
        }
        Ok(checked)
    };
    on_large_stack(check).await?
}

/// Whether the table `config` exposes the plugin's `tool`.
pub fn is_served(config: &PluginConfig, tool: &str) -> bool {
    config.tools.as_ref().is_none_or(|listed| listed.iter().any(|name| is_named(&config.name, tool, name)))
}

/// Whether the table `config` makes the calls of the plugin's `tool` wait for a person.
pub fn needs_approval(config: &PluginConfig, tool: &str, is_destructive: bool) -> bool {
    config.approval.as_ref().map_or(is_destructive, |listed| is_listed(&config.name, tool, listed))
}

fn is_listed(plugin: &str, tool: &str, listed: &[String]) -> bool {
    listed.iter().any(|name| name == "*" || is_named(plugin, tool, name))
}

/// Who the table `config` lets call the plugin's `tool`.
fn called_by(config: &PluginConfig, tool: &str) -> Result<CalledBy, String> {
    match [&config.programs_only, &config.direct_only].map(|listed| is_listed(&config.name, tool, listed)) {
        [false, false] => Ok(CalledBy::Anyone),
        [true, false] => Ok(CalledBy::Programs),
        [false, true] => Ok(CalledBy::Direct),
        [true, true] => {
            let reason = format!("`programs_only` and `direct_only` both cover `{tool}`; take it out of one");
            Err(at(config.direct_only_place.as_ref(), reason))
        }
    }
}

/// A misspelt name is an error, or the tool that it meant would run without the restriction.
fn check_listed(plugin: &str, component: &Component, key: &str, listed: &[String]) -> Result<(), String> {
    let own_names = || component.manifest().tools.iter().map(|tool| tool.name.as_str());
    let is_known = |name: &&String| own_names().any(|own| is_listed(plugin, own, std::slice::from_ref(name)));
    let Some(unknown) = listed.iter().find(|name| !is_known(name)) else { return Ok(()) };
    let guess = nearest(unknown, own_names()).map(|guess| format!("; did you mean `{guess}`?"));
    Err(format!("`{key}` lists `{unknown}`, which it does not have{}", guess.unwrap_or_default()))
}

/// Each tool's definition, or what is wrong with it. The list is empty if the plugin has too many tools.
pub async fn check_each(
    plugin: &str,
    component: &Component,
) -> Result<Vec<Result<Definition, String>>, String> {
    let (plugin, component) = (plugin.to_owned(), component.clone());
    on_large_stack(move || {
        let (tools, mut allowance) = (&component.manifest().tools, Allowance::default());
        let checked = tools.iter().take(if check_count(&component).is_ok() { usize::MAX } else { 0 });
        checked
            .map(|tool| check_or_loosen(&plugin, &component, tool, &tool.description, &mut allowance))
            .collect()
    })
    .await
}

/// Whether a plugin may have as many tools as `component` describes. Those that it finds have a limit of their own.
pub fn check_count(component: &Component) -> Result<(), String> {
    let tools =
        component.manifest().tools.iter().filter(|tool| component.binding(&tool.name).is_none()).count();
    if (usize::from(!component.finds_tools())..=MAX_TOOLS).contains(&tools) {
        return Ok(());
    }
    Err(format!("it has {tools} tools; a plugin has 1 to {MAX_TOOLS}"))
}

/// Whether `component` is served without `tool`, if that fails its checks.
pub fn may_skip(component: &Component, tool: &str) -> bool {
    component.is_plain() || component.binding(tool).is_some()
}

/// The error for a plugin that has no tool, since each of `skipped` is none.
pub fn none_found(skipped: &[Skipped]) -> String {
    let first =
        skipped.first().map(|it| format!(". The first, `{:.100}`, is skipped: {:.400}", it.name, it.reason));
    format!("it found no tools{}", first.unwrap_or_default())
}

async fn on_large_stack<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::Builder::new()
        .stack_size(CHECK_STACK_BYTES)
        .spawn(move || _ = sender.send(work()))
        .map_err(|error| error.to_string())?;
    receiver.await.map_err(|_| "its schemas could not be compiled".to_owned())
}

fn check_selected(config: &PluginConfig, component: &Component) -> Result<Checked, String> {
    let tools = &component.manifest().tools;
    check_count(component)?;
    let plugin = config.name.as_str();
    for name in config.tools.iter().flatten() {
        let unknown = |reason| at(config.tools_place.as_ref(), format!("`tools` lists `{name}`, {reason}"));
        check_has(plugin, component, name).map_err(unknown)?;
    }
    for Description { tool, place, .. } in &config.descriptions {
        let unknown = |reason| at(Some(place), format!("`descriptions` has `{tool}`, {reason}"));
        check_has(plugin, component, tool).map_err(unknown)?;
    }
    for RecipientRule { tool, place, .. } in &config.recipients {
        let unknown = |reason| at(Some(place), format!("`recipients` has `{tool}`, {reason}"));
        check_has(plugin, component, tool).map_err(unknown)?;
    }

    let mut allowance = Allowance::default();
    let mut definitions = Vec::new();
    let mut skipped = if config.tools.is_none() { component.skipped().to_vec() } else { Vec::new() };
    for tool in tools {
        let is_it = |name: &String| is_named(plugin, &tool.name, name);
        if !is_served(config, &tool.name) {
            continue;
        }
        let mut overrides = config.descriptions.iter().filter(|description| is_it(&description.tool));
        let description = overrides.next().map_or(&tool.description, |description| &description.text);
        if let Some(Description { tool, place, .. }) = overrides.next() {
            return Err(at(Some(place), format!("`descriptions` has `{tool}` under two names; remove one")));
        }
        match check_or_loosen(plugin, component, tool, description, &mut allowance) {
            Ok(mut definition) => {
                definition.needs_approval = needs_approval(config, &tool.name, tool.hints.destructive);
                definition.called_by = called_by(config, &tool.name)?;
                definition.recipients = recipients_of(plugin, &config.recipients, &definition)?;
                definition.hints.is_destructive.take_if(|_| component.is_plain());
                definition.answers.retain(|_| config.answer_anthropic_tools);
                definitions.push(definition);
            }
            Err(reason) if may_skip(component, &tool.name) && config.tools.is_none() => {
                skipped.push(Skipped { name: tool.name.clone(), reason });
            }
            Err(reason) => return Err(format!("tool `{:.64}`: {reason}", tool.name)),
        }
    }
    if definitions.is_empty() && config.tools.is_none() && component.found_under().is_some() {
        return Err(none_found(&skipped));
    }
    if definitions.is_empty() && !skipped.is_empty() {
        return Err(LoadError::NoTools(skipped).to_string());
    }
    Ok(Checked { definitions, skipped })
}

/// A misspelt field is an error, or a message would seem to have no recipient and always pass.
pub fn recipients_of(
    plugin: &str,
    rules: &[RecipientRule],
    tool: &Definition,
) -> Result<Option<Arc<RecipientRule>>, String> {
    let mut rules = rules.iter().filter(|rule| is_named(plugin, &tool.own_name, &rule.tool));
    let Some(rule) = rules.next() else { return Ok(None) };
    if let Some(RecipientRule { tool, place, .. }) = rules.next() {
        return Err(at(Some(place), format!("`recipients` has `{tool}` under two names; remove one")));
    }
    let properties = tool.input.document()["properties"].as_object();
    let known: Vec<_> = properties.into_iter().flat_map(|all| all.keys()).map(String::as_str).collect();
    match rule.fields.iter().find(|field| !known.contains(&field.as_str())) {
        Some(field) => {
            let (tool, known) = (&rule.tool, known.join(", "));
            let reason = format!(
                "`recipients` lists `{field}`, which is no field of `{tool}`; its fields are {known:.500}"
            );
            Err(at(Some(&rule.place), reason))
        }
        None => Ok(Some(Arc::new(rule.clone()))),
    }
}

/// Whether the operator means the plugin's `tool` by `name`.
pub fn is_named(plugin: &str, tool: &str, name: &str) -> bool {
    tool.replace('-', "_") == name.replace('-', "_") || exposed_name(plugin, tool) == name
}

/// The error completes "`tools` lists `name`, …".
fn check_has(plugin: &str, component: &Component, name: &str) -> Result<(), String> {
    let names = || component.manifest().tools.iter().map(|tool| tool.name.as_str());
    if names().any(|tool| is_named(plugin, tool, name)) {
        return Ok(());
    }
    if let Some(skipped) = component.skipped().iter().find(|it| is_named(plugin, &it.name, name)) {
        return Err(format!("which is skipped because {}", skipped.reason));
    }
    let guess = nearest(name, names().filter(|tool| tool.len() <= 64));
    let guess = guess.map(|guess| format!(" (did you mean `{guess}`?)")).unwrap_or_default();
    Err(format!("which it does not have{guess}; it has {}", names().collect::<Vec<_>>().join(", ")))
}

/// Points `reason` at its line of the config.
pub(super) fn at(place: Option<&String>, reason: String) -> String {
    place.map(|place| format!("{place}: ")).unwrap_or_default() + &reason
}

/// The name by which callers know `tool` of `plugin`.
pub fn exposed_name(plugin: &str, tool: &str) -> String {
    let tool = tool.replace('-', "_");
    if plugin.replace('-', "_") == tool { plugin.to_owned() } else { format!("{plugin}_{tool}") }
}

fn check_or_loosen(
    plugin: &str,
    component: &Component,
    tool: &contract::Tool,
    description: &str,
    allowance: &mut Allowance,
) -> Result<Definition, String> {
    check(plugin, tool, description, allowance).or_else(|reason| {
        let mut looser = component.binding(&tool.name).into_iter().flat_map(|_| loosen::forms(tool));
        looser.find_map(|tool| check(plugin, &tool, description, allowance).ok()).ok_or(reason)
    })
}

fn check(
    plugin: &str,
    tool: &contract::Tool,
    description: &str,
    allowance: &mut Allowance,
) -> Result<Definition, String> {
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
    if description.len() > MAX_DESCRIPTION_BYTES {
        return Err("its description is over 16 KiB".into());
    }
    let mut compile = |role: &str, text: &str| {
        Schema::compile(text, allowance).map_err(|reason| format!("its {role} schema {reason}"))
    };
    let mut input = compile("input", &tool.input_schema)?;
    input.check_fit_for_input().map_err(|reason| format!("its input schema {reason}"))?;
    let output = tool.output_schema.as_deref().map(|text| compile("output", text)).transpose()?;
    let parameters = tool.parameters_schema.as_deref().map(|text| compile("parameters", text)).transpose()?;
    if tool.input_examples.len() > MAX_EXAMPLES {
        return Err(format!("it has over {MAX_EXAMPLES} examples"));
    }
    let examples = tool.input_examples.iter().enumerate().map(|(index, text)| {
        check_example(text, &mut input, allowance).map_err(|reason| format!("example {} {reason}", index + 1))
    });
    let examples = examples.collect::<Result<_, _>>()?;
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
        description: escape_hidden(description.trim()).into_owned(),
        examples,
        input: Arc::new(input),
        output: output.map(Arc::new),
        parameters: parameters.map(Arc::new),
        hints: Hints {
            is_read_only: tool.hints.read_only && !tool.hints.destructive,
            is_idempotent: tool.hints.idempotent,
            is_destructive: Some(tool.hints.destructive),
        },
        is_exclusive: has_flag("exclusive"),
        checks_parameters: has_flag("check"),
        runs_programs: has_flag("runs-programs"),
        called_by: CalledBy::Anyone,
        needs_approval: false,
        recipients: None,
    })
}

fn check_example(text: &str, schema: &mut Schema, allowance: &mut Allowance) -> Result<Value, String> {
    if text.len() > MAX_EXAMPLE_BYTES {
        return Err("is over 16 KiB".into());
    }
    let example =
        toolcell_wire::parse_json(text.as_bytes()).map_err(|error| format!("is not JSON: {error}"))?;
    schema
        .add_example(example, allowance)
        .map_err(|faults| format!("does not fit the schema: {}", faults.join("; ")))
}
