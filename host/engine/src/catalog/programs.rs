//! What a model is told of a tool that runs programs: the tools and directories that those can use.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::OnceLock;

use toolcell_policy::{Caller, Config, Limits, ToolSearch, format_duration, format_size};

use super::{Catalog, Tool, signature};
use crate::text::escape_line;

/// Tools past this much text are left for the program to search for.
const MAX_LIST_BYTES: usize = 16 << 10;

/// One tool's description for each of the config's callers, and last for the local caller. Each is written on first use.
pub(super) struct Descriptions(Vec<OnceLock<String>>);

impl Descriptions {
    pub(super) fn new(config: &Config) -> Self {
        Self(vec![OnceLock::new(); config.callers.len() + 1])
    }
}

impl Catalog {
    /// The description of `tool` in the tool list of `caller`.
    pub(super) fn description_for<'a>(&'a self, caller: &Caller, tool: &'a Tool) -> Cow<'a, str> {
        let describe = |caller: &Caller| {
            let listed = self.tools(caller).filter(|tool| self.is_listed(tool));
            tool.describe_with(listed.map(|tool| (tool.name(), tool)), self.config.tool_search.is_some())
        };
        let find = |descriptions: &'a Descriptions| {
            // Clients choose their narrowings, so there is no bound on how many a cache would hold.
            if caller.narrowing().is_some() {
                return Some(describe(caller).into());
            }
            let local = &Caller::LOCAL;
            let mut callers = self.config.callers.iter().chain([local]).zip(&descriptions.0);
            let (caller, text) = callers.find(|(known, _)| known.name() == caller.name())?;
            Some(text.get_or_init(|| describe(caller)).as_str().into())
        };
        self.program_descriptions
            .get(tool.name())
            .and_then(find)
            .unwrap_or(Cow::Borrowed(&tool.definition.description))
    }
}

impl Tool {
    /// Its description, with those of the `offered` tools that its programs may call, each under its offered name.
    pub fn describe_with<'a>(
        &self,
        offered: impl Iterator<Item = (&'a str, &'a Tool)>,
        mut has_more: bool,
    ) -> String {
        let (mut text, access) = (self.definition.description.clone(), self.plugin.runner.access());
        let dirs = access.dirs().iter().chain(access.user_dirs());
        let dirs =
            dirs.map(|dir| format!("{} ({})", dir.guest, if dir.write { "writable" } else { "read-only" }));
        let dirs = escape_line(&dirs.collect::<Vec<_>>().join(", "));
        _ = write!(text, "\n\nDirectories: {}.", if dirs.is_empty() { "none" } else { &dirs });

        let Limits { memory, timeout, calls, .. } = *self.plugin.runner.limits();
        _ = write!(
            text,
            " Limits: {} of memory, {}, {calls} calls.",
            format_size(memory),
            format_duration(timeout)
        );

        let mut list = String::new();
        for (name, tool) in offered.filter(|(_, tool)| self.may_call(tool)) {
            let line = if list.len() < MAX_LIST_BYTES { tool.line_for_programs(name) } else { String::new() };
            has_more |= line.is_empty();
            list += &line;
        }
        has_more &= access.can_call();
        if !list.is_empty() {
            text += "\n\nTools that a program can call (`?` marks an optional field; `text` is as you would read it):";
            text += &list;
        } else if !has_more {
            text += "\n\nA program can call no tools here.";
        }
        if has_more {
            _ = write!(
                text,
                "\n\nMore tools can be called by name. To find them, a program calls {}({{query: str, limit?: int}}) -> JSON \
                 [{{name, description, input_schema, output_schema?}}]",
                ToolSearch::SEARCH
            );
        }
        text
    }

    /// A model has the whole definition of a tool that it can call directly, so only another is described here.
    fn line_for_programs(&self, name: &str) -> String {
        let input = signature::of(self.definition.input.document(), !self.is_direct());
        let output = self.definition.output.as_ref().map(|schema| signature::of(schema.document(), false));
        let output = output.map_or("text".to_owned(), |shape| format!("JSON {shape}"));
        let mut line = format!("\n- {name}({input}) -> {output}");
        if !self.is_direct() {
            _ = write!(line, "\n  {:.2000}", escape_line(&self.definition.description));
        }
        line
    }
}
