//! `toolcell inspect`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::anyhow;
use serde_json::{Value, json};
use toolcell_policy::{CompileLimits, Config};
use toolcell_testkit::{InspectedTool, Inspection};

use crate::{Result, host, print};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// The component
    file: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// A `.wasm` file named on the command line.
pub(crate) struct ComponentFile {
    /// The file's stem, which is used if the component has no name of its own.
    pub(crate) name: String,
    pub(crate) wasm: Arc<[u8]>,
}

impl ComponentFile {
    /// Reads one byte past the limit, so that the sandbox can refuse it without the rest being read.
    pub(crate) fn read(path: &Path, limits: CompileLimits) -> Result<Self> {
        let mut wasm = Vec::new();
        let read =
            std::fs::File::open(path).and_then(|file| file.take(limits.size + 1).read_to_end(&mut wasm));
        let shown = path.display();
        read.map_err(|error| {
            anyhow!("cannot read {shown}: {error}; give the .wasm file that `toolcell build` prints")
        })?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, wasm: wasm.into() })
    }

    pub(crate) async fn inspect(&self, config: &Config) -> Result<Inspection> {
        let runtime = host::without_plugins(config)?;
        Ok(toolcell_testkit::inspect(&runtime, &self.name, Arc::clone(&self.wasm), config.compile).await)
    }
}

impl Inspect {
    /// Only a config that is named counts, and only for its `state` and `[compile]`.
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let mut config = Config::without_file(&[]);
        if let Some(Config { state, compile, .. }) = named.map(Config::load).transpose()? {
            (config.state, config.compile) = (state, compile);
        } else if Path::new(".toolcell").is_dir() {
            config.state = std::path::absolute(".toolcell")?;
        }
        let found = ComponentFile::read(&self.file, config.compile)?.inspect(&config).await?;
        if self.json {
            let mut report = json!(found);
            report["ok"] = found.errors.is_empty().into();
            print(format_args!("{report:#}"))?;
        } else {
            print(describe(&found).join("\n"))?;
        }
        Ok(if found.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn describe(found: &Inspection) -> Vec<String> {
    let kind = if found.is_plain { " (a plain component)" } else { "" };
    let mut lines = vec![format!("{} {}", found.name, found.version).trim_end().to_owned() + kind];
    lines.extend((!found.description.is_empty()).then(|| field("about", &found.description)));
    lines.extend(found.digest.as_ref().map(|digest| field("digest", digest)));
    lines.extend(found.size.map(|size| field("size", &format!("{size} bytes"))));
    for need in &found.needs {
        let optional = if need.optional { " (optional)" } else { "" };
        lines.push(field("needs", &format!("{}{optional}\nit says: {}", need.asks, need.reason)));
    }
    if found.is_plain {
        lines.push(field("needs", "it cannot say, so it has all that is granted"));
    } else if found.needs.is_empty() && !found.tools.is_empty() {
        lines.push(field("needs", "nothing"));
    }
    lines.extend(
        found.finds_tools.then(|| field("finds", "more tools when it loads, under its grants and `config`")),
    );
    lines.extend(found.skipped.iter().map(|skipped| field("skipped", skipped)));
    lines.extend(found.tools.iter().flat_map(describe_tool));
    lines.push(String::new());
    for warning in &found.warnings {
        let tool = warning.tool.as_ref().map(|tool| format!("tool `{tool}`: ")).unwrap_or_default();
        lines.push(format!("warning: {tool}{}", warning.message));
    }
    lines.extend(found.errors.iter().map(|error| format!("error: {error}")));
    lines.push(match (found.errors.is_empty(), found.warnings.len()) {
        (false, _) => "It would not load.".to_owned(),
        (true, 0) => "It loads, with no warnings.".to_owned(),
        (true, 1) => "It loads, with 1 warning.".to_owned(),
        (true, count) => format!("It loads, with {count} warnings."),
    });
    lines
}

fn describe_tool(tool: &InspectedTool) -> Vec<String> {
    let schema = |label, schema: &Value| field(label, &format!("{schema:#}"));
    let mut lines = vec![format!("\ntool {}", tool.name)];
    lines.extend((!tool.description.is_empty()).then(|| field("about", &tool.description)));
    lines.extend((!tool.hints.is_empty()).then(|| field("hints", &tool.hints.join(", "))));
    lines.push(schema("input", &tool.input_schema));
    lines.extend(tool.input_examples.iter().map(|example| field("example", &example.to_string())));
    lines.extend(tool.output_schema.as_ref().map(|it| schema("output", it)));
    lines.extend(tool.parameters_schema.as_ref().map(|it| schema("parameters", it)));
    lines
}

/// Every line is indented, so that a plugin's text cannot pass for a finding.
pub(crate) fn field(label: &str, text: &str) -> String {
    format!("  {label:11}{}", text.replace('\n', &format!("\n{:13}", "")))
}
