//! Tools that are found at load.

use toolcell_sdk::discovery::{Call, Finder, Found, FoundTool, Request};
use toolcell_sdk::serde_json::{self, Value, json};
use toolcell_sdk::{Need, Output, Result, config, http};

const API: &str = "https://api.example.com";

/// Finds `jobs/start`, and a tool for each line `NAME=JSON` of the file or URL in `catalog`.
pub(crate) struct Catalog;

impl Finder for Catalog {
    fn discover(mut request: Request) -> Result<Found> {
        let text = match (request.take_file("catalog"), config::get("catalog")) {
            (Some(file), _) => String::from_utf8(file)?,
            (None, Some(url)) => http::get(url).send()?.error_for_status()?.text()?,
            (None, None) => return Ok(Found::default()),
        };
        let input = json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]});
        let output = json!({"type": "object", "properties": {"value": {"type": "number"}}});
        let mut tools = vec![FoundTool {
            name: "jobs/start".into(),
            description: "Starts a job.".into(),
            input_schema: input.to_string(),
            binding: json!({"path": "/jobs/"}).to_string(),
            destructive: true,
            ..FoundTool::default()
        }];
        tools.push(FoundTool { name: "broken".into(), binding: "NaN".into(), ..FoundTool::default() });
        let mut skipped = Vec::new();
        for line in text.lines() {
            match line.split_once('=') {
                None => skipped.push((line.into(), "it has no value".into())),
                Some((name, value)) => tools.push(FoundTool {
                    name: name.into(),
                    description: "Gives an entry.".into(),
                    output_schema: Some(output.to_string()),
                    binding: value.into(),
                    read_only: true,
                    idempotent: true,
                    ..FoundTool::default()
                }),
            }
        }
        let needs = vec![
            Need::http(API, "Runs jobs").methods(["PUT", "DELETE"]).paths(["/jobs/{id}"]),
            Need::secret(API, "Signs in").in_header("x-key", "Key "),
        ];
        Ok(Found { tools, skipped, needs, name: "catalog".into(), version: "7.0".into(), ..Found::default() })
    }

    fn call(Call { name, binding, input, .. }: Call<'_>) -> Result<Output> {
        if name != "jobs/start" {
            return Ok(
                Output::text(name).with_structured(format!(r#"{{"value":{binding},"input":{input}}}"#))
            );
        }
        let field = |json, key: &str| {
            serde_json::from_str::<Value>(json)
                .map(|value| value[key].as_str().unwrap_or_default().to_owned())
        };
        let url = format!("{API}{}{}", field(binding, "path")?, field(input, "id")?);
        http::delete(&url).json(&json!({"why": "stopped"})).send_if_stopped()?;
        Ok(Output::text(http::put(url).send()?.error_for_status()?.text()?))
    }
}
