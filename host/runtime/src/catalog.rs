//! Which tools there are, under which names.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;
use toolcell_policy::{Access, PluginConfig, Review};
use toolcell_sandbox::{Component, Sandbox};

use crate::definition::{self, Checked, Definition};
use crate::loader::Berth;
use crate::receipt::Receipt;
use crate::visible::visible_line;

/// A loaded plugin.
pub struct Plugin {
    pub(crate) name: Arc<str>,
    pub(crate) sandboxed: toolcell_sandbox::Plugin,
    pub(crate) trust_output: bool,
    answers_anthropic_tools: bool,
    skipped: Vec<String>,
    /// Bounds the costly checks that the host runs on this plugin's behalf.
    pub(crate) heavy_work: Arc<Semaphore>,
}

impl Plugin {
    /// With the defaults of a plugin's table.
    pub(crate) fn new(name: &str, sandboxed: toolcell_sandbox::Plugin) -> Self {
        Self {
            name: name.into(),
            sandboxed,
            trust_output: false,
            answers_anthropic_tools: false,
            skipped: Vec::new(),
            heavy_work: Arc::new(Semaphore::new(2)),
        }
    }

    /// Checks the tools of `component`, and gives it the grants and limits of `table`.
    pub(crate) async fn with_tools(
        sandbox: &Sandbox,
        table: &PluginConfig,
        component: Component,
    ) -> Result<(Arc<Self>, Vec<Tool>), String> {
        let Checked { mut definitions, skipped } = definition::check_all(table, &component).await?;
        definition::mark_for_approval(table, &component, &mut definitions)?;
        let skipped =
            skipped.iter().map(|it| visible_line(&format!("`{:.100}`: {:.400}", it.name, it.reason)));
        let sandboxed = sandbox.grant(&table.name, component, table.grants.clone(), table.limits.clone());
        let plugin = Arc::new(Self {
            trust_output: table.trust_output,
            answers_anthropic_tools: table.answer_anthropic_tools,
            skipped: skipped.collect(),
            ..Self::new(&table.name, sandboxed)
        });
        let tool = |definition| Tool { plugin: Arc::clone(&plugin), definition: Arc::new(definition) };
        let tools = definitions.into_iter().map(tool).collect();
        Ok((plugin, tools))
    }

    /// For one of its calls, with nothing used yet.
    pub(crate) fn blank_receipt(&self) -> Receipt {
        Receipt::blank(self.name.clone(), self.sandboxed.component().digest().clone())
    }

    /// Its key in the config.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that it claims. A plain component may have none.
    pub fn version(&self) -> String {
        visible_line(&self.sandboxed.component().manifest().version).chars().take(64).collect()
    }

    /// `sha256:` and the hash of its component.
    pub fn digest(&self) -> &str {
        self.sandboxed.component().digest()
    }

    /// Each function of a plain component that is not a tool, and why, on a line that is safe to print.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    /// What it asks for, why, and what it lacks. The plugin's own words are made visible.
    pub fn review(&self) -> Review {
        visible_review(self.sandboxed.access())
    }
}

pub(crate) fn visible_review(access: &Access) -> Review {
    let mut review = access.review();
    for need in &mut review.needs {
        for text in [&mut need.asks, &mut need.reason] {
            *text = visible_line(text).chars().take(500).collect();
        }
        need.fix = need.fix.as_deref().map(|line| crate::visible(line).into_owned());
    }
    review
}

/// One tool, checked and ready to call.
#[derive(Clone)]
pub struct Tool {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) definition: Arc<Definition>,
}

impl Tool {
    /// The name under which it is exposed.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The plugin that it belongs to.
    pub fn plugin(&self) -> &Plugin {
        &self.plugin
    }

    /// What the model is told, with hidden characters made visible.
    pub fn description(&self) -> &str {
        &self.definition.description
    }

    /// Whether it says that it changes nothing.
    pub fn is_read_only(&self) -> bool {
        self.definition.is_read_only
    }

    /// Whether its calls wait for a person.
    pub fn needs_approval(&self) -> bool {
        self.definition.needs_approval
    }

    /// Which of Anthropic's own tools the operator lets it answer, such as `memory` or `text_editor.view`.
    pub fn answers(&self) -> &[String] {
        if self.plugin.answers_anthropic_tools { &self.definition.answers } else { &[] }
    }

    /// As a model is told of it.
    pub fn for_model(&self) -> toolcell_wire::Definition<'_> {
        let Definition { name, description, input, examples, .. } = &*self.definition;
        toolcell_wire::Definition {
            name,
            description,
            input_schema: input.document(),
            input_examples: examples,
        }
    }
}

/// Why a plugin, or one of its tools, is not served.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The plugin's key in the config.
    pub plugin: String,
    /// The cause and the fix, on one line that is safe to print.
    pub message: String,
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "plugin `{}`: {}", self.plugin, self.message)
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) plugins: Vec<Arc<Plugin>>,
    pub(crate) tools: BTreeMap<String, Tool>,
    pub(crate) problems: Vec<Problem>,
    pub(crate) is_complete: bool,
    /// Why the config's file, as it is now, is not the one in use.
    pub(crate) bad_edit: Option<String>,
}

impl Catalog {
    /// Once `is_complete`, a plugin that a reload adds is just absent until it has loaded.
    pub(crate) fn of<'a>(
        berths: impl Iterator<Item = (&'a str, Option<&'a Berth>)>,
        is_complete: bool,
    ) -> Self {
        let mut catalog = Self { is_complete, ..Self::default() };
        let (mut claims, mut loading) = (BTreeMap::<String, Vec<Tool>>::new(), Vec::new());
        for (name, berth) in berths {
            let version = berth.and_then(|berth| berth.version.as_ref());
            for tool in version.iter().flat_map(|version| &version.tools) {
                claims.entry(tool.name().to_owned()).or_default().push(tool.clone());
            }
            catalog.plugins.extend(version.map(|version| Arc::clone(&version.plugin)));
            match (version, berth.and_then(|berth| berth.fault.as_ref())) {
                (Some(_), Some(fault)) => catalog
                    .report(name, &format!("not reloaded, so its last good version is served: {fault}")),
                (None, Some(fault)) => catalog.report(name, &format!("not loaded: {fault}")),
                (None, None) if !is_complete => loading.push(name),
                (_, None) => {}
            }
        }
        // A plugin that is still loading may yet contest a name that starts with its own.
        let starts = |name: &str, plugin| {
            name.strip_prefix(plugin).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
        };
        claims.retain(|name, _| !loading.iter().any(|plugin| starts(name, *plugin)));
        for (name, tools) in claims {
            // Neither side gets a contested name, so that no plugin can take over another's calls.
            match <[Tool; 1]>::try_from(tools) {
                Ok([tool]) => drop(catalog.tools.insert(name, tool)),
                Err(tools) => catalog.report(tools[1].plugin.name(), &clash(&name, &tools)),
            }
        }
        catalog
    }

    fn report(&mut self, plugin: &str, message: &str) {
        let message = visible_line(&message[..message.floor_char_boundary(2000)]);
        self.problems.push(Problem { plugin: plugin.to_owned(), message });
    }
}

fn clash(name: &str, tools: &[Tool]) -> String {
    let side = |tool: &Tool| format!("tool `{}` of plugin `{}`", tool.definition.own_name, tool.plugin.name);
    let sides = tools.iter().map(side).collect::<Vec<_>>().join(" and ");
    format!(
        "{sides} would both be named `{name}`, so neither is served; rename a plugin, or leave one out with `tools`"
    )
}
