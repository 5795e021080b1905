//! `toolcell call`.

use std::io::{Read, Write};
use std::process::ExitCode;

use anyhow::{anyhow, bail, ensure};
use serde_json::Value;
use toolcell_engine::{Requester, ToolResult};
use toolcell_policy::Config;
use toolcell_runtime::{NotCalled, Runtime};
use toolcell_wire::{Block, Format};

use crate::requester::RequesterArgs;
use crate::{Result, host, print, stop};

const MAX_INPUT_BYTES: u64 = 32 << 20;
const EXPECTED: &str = r#"give one object in single quotes, such as '{"name": "value"}'"#;

#[derive(clap::Args)]
pub(crate) struct CallArgs {
    /// The tool, as `toolcell tools` names it
    tool: String,
    /// Its input: a JSON object, or `-` to read one from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    input: String,
    /// The caller's settings for the tool, as in a selector of the gateway: a JSON object
    #[arg(long, value_name = "JSON", value_parser = parse_parameters)]
    parameters: Option<Value>,
    #[command(flatten)]
    requester: RequesterArgs,
    /// Print the whole result, with its receipt, as JSON
    #[arg(long)]
    json: bool,
}

impl CallArgs {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let caller = self.requester.caller(config)?;
        let input = self.read_input();
        let runtime = host::start(config).await?;
        let requester = self.requester.in_new_conversation(&runtime, caller)?;
        stop::recorded(&runtime, self.call(&runtime, &requester, input)).await
    }

    async fn call(&self, runtime: &Runtime, requester: &Requester, input: Result<Value>) -> Result {
        let input = input
            .inspect_err(|error| runtime.refuse_unreadable(requester, &self.tool, &error.to_string()))?;
        let result = match &self.parameters {
            Some(parameters) => runtime.call_with_parameters(requester, &self.tool, input, parameters).await,
            None => runtime.call(requester, &self.tool, input, None).await.map_err(NotCalled::from),
        };
        let result = result.map_err(|why| match why {
            NotCalled::UnknownTool(unknown) => anyhow!("{unknown} `toolcell tools` lists them."),
            NotCalled::BadParameters(reason) => anyhow!(reason),
        })?;
        if self.json {
            print(format_args!("{:#}", toolcell_runtime::result_json(&result, Format::default())))?;
        } else if result.error().is_some() {
            _ = writeln!(std::io::stderr(), "{}", as_text(&result));
        } else {
            print(as_text(&result))?;
        }
        Ok(if result.error().is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn read_input(&self) -> Result<Value> {
        let mut text = Vec::new();
        if self.input == "-" {
            let size = std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut text)?;
            ensure!(size as u64 <= MAX_INPUT_BYTES, "the input is larger than 32 MiB");
        } else {
            text.extend(self.input.bytes());
        }
        match toolcell_wire::parse_input(&text) {
            Ok(Some(input)) => Ok(input),
            Ok(None) => bail!("the input is not a JSON object; {EXPECTED}"),
            Err(error) => bail!("the input cannot be read as UTF-8 JSON: {error}; {EXPECTED}"),
        }
    }
}

fn parse_parameters(text: &str) -> std::result::Result<Value, String> {
    match toolcell_wire::parse_exact(text.as_bytes()) {
        Ok(parameters) if parameters.is_object() => Ok(parameters),
        Ok(_) => Err(format!("it is not a JSON object; {EXPECTED}")),
        Err(error) => Err(format!("it cannot be read as JSON: {error}; {EXPECTED}")),
    }
}

fn as_text(result: &ToolResult) -> String {
    let blocks = result.content().iter().map(|block| match block {
        Block::Text(text) => text.strip_suffix('\n').unwrap_or(text).to_owned(),
        Block::Image { media_type, width, height, .. } => {
            format!("[{}, {width}×{height}; --json has its data]", media_type.as_str())
        }
        Block::Pdf { pages, .. } => format!("[PDF, {pages} pages; --json has its data]"),
        Block::SearchResult { source, title, passages } => {
            format!("{title}\n{source}\n{}\n", passages.join("\n"))
        }
    });
    blocks.chain(result.notes().iter().cloned()).collect::<Vec<_>>().join("\n")
}
