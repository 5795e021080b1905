//! Which tools there are, under which names.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use toolcell_policy::{Access, CompileLimits, Config, PluginConfig, Review, Source, nearest};
use toolcell_sandbox::Sandbox;

use crate::definition::{self, Checked, Definition};
use crate::visible::visible_line;

/// Enough to overlap reading with compiling, and few enough to bound the files held in memory.
const LOADS_AT_ONCE: usize = 4;
const STALL: Duration = Duration::from_millis(100);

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
}

type Loaded = Result<(Arc<Plugin>, Vec<Tool>), String>;

impl Catalog {
    /// Whenever loading stalls, gives `on_stall` what has loaded so far.
    pub(crate) async fn load(sandbox: &Sandbox, config: &Config, on_stall: impl Fn(Self)) -> Self {
        let loads = config.plugins.iter().enumerate();
        let loads =
            loads.map(|(at, plugin)| async move { (at, load_plugin(sandbox, plugin, config.compile).await) });
        let mut loads = stream::iter(loads.collect::<Vec<_>>()).buffer_unordered(LOADS_AT_ONCE);
        let (mut loaded, mut has_news) = (vec![None; config.plugins.len()], false);
        loop {
            match tokio::time::timeout(STALL, loads.next()).await {
                Ok(Some((at, outcome))) => (loaded[at], has_news) = (Some(outcome), true),
                Ok(None) => return Self::of(config, &loaded),
                Err(_) if std::mem::take(&mut has_news) => on_stall(Self::of(config, &loaded)),
                Err(_) => {}
            }
        }
    }

    fn of(config: &Config, loaded: &[Option<Loaded>]) -> Self {
        let mut catalog = Self::default();
        let (mut claims, mut loading) = (BTreeMap::<String, Vec<Tool>>::new(), Vec::new());
        for (config, loaded) in config.plugins.iter().zip(loaded) {
            match loaded {
                Some(Ok((plugin, tools))) => {
                    for tool in tools {
                        claims.entry(tool.name().to_owned()).or_default().push(tool.clone());
                    }
                    catalog.plugins.push(Arc::clone(plugin));
                }
                Some(Err(reason)) => catalog.report(&config.name, &format!("not loaded: {reason}")),
                None => loading.push(config.name.as_str()),
            }
        }
        catalog.is_complete = loading.is_empty();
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

async fn load_plugin(sandbox: &Sandbox, config: &PluginConfig, limits: CompileLimits) -> Loaded {
    let at_source = |reason| definition::at(config.source_place.as_ref(), reason);
    let (wasm, limits) = match &config.source {
        Source::Builtin(name) => (builtin(name).map_err(at_source)?.into(), CompileLimits::default()),
        Source::File(path) => {
            let unreadable =
                |error| at_source(format!("cannot read {}: {error}; correct `source`", path.display()));
            (read_component(path, limits.size).map_err(unreadable)?.into(), limits)
        }
    };
    let component = sandbox.load(&config.name, wasm, limits).await.map_err(|error| error.to_string())?;
    let Checked { definitions, skipped } = definition::check_all(config, &component).await?;
    let skipped = skipped.iter().map(|it| visible_line(&format!("`{:.100}`: {:.400}", it.name, it.reason)));
    let sandboxed = sandbox.grant(&config.name, component, config.grants.clone(), config.limits.clone());
    let plugin = Arc::new(Plugin {
        trust_output: config.trust_output,
        answers_anthropic_tools: config.answer_anthropic_tools,
        skipped: skipped.collect(),
        ..Plugin::new(&config.name, sandboxed)
    });
    let tools = definitions
        .into_iter()
        .map(|definition| Tool { plugin: Arc::clone(&plugin), definition: Arc::new(definition) });
    let tools = tools.collect();
    Ok((plugin, tools))
}

fn builtin(name: &str) -> Result<&'static [u8], String> {
    let names = || toolcell_builtins::ALL.iter().map(|builtin| builtin.name);
    let found = toolcell_builtins::ALL.iter().find(|builtin| builtin.name == name);
    found.map(|builtin| builtin.wasm).ok_or_else(|| match nearest(name, names()) {
        Some(guess) => format!("there is no built-in `{name}`; did you mean `builtin:{guess}`?"),
        None => {
            format!("there is no built-in `{name}`; there are {}", names().collect::<Vec<_>>().join(", "))
        }
    })
}

/// Reads one byte past `limit`, so that the sandbox can refuse it without the rest being read.
fn read_component(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    if !path.metadata()?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    let mut wasm = Vec::new();
    std::fs::File::open(path)?.take(limit + 1).read_to_end(&mut wasm)?;
    Ok(wasm)
}
