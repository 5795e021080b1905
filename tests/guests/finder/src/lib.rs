//! Finds the tools that a JSON array lists: in a setting, in a file or at a URL.

use serde_json::Value;
use toolcell_sdk::discovery::{Call, Finder, Found, FoundTool, Request};
use toolcell_sdk::{Need, Output, Result, config, http, kv, plugin, tool};

/// Is there whatever is found.
#[tool(read_only)]
fn fixed() -> String {
    "fixed".into()
}

struct Listed;

impl Finder for Listed {
    fn discover(mut request: Request) -> Result<Found> {
        let list = match (request.take_file("list"), config::get("list")) {
            (Some(file), _) => file,
            (None, Some(url)) => http::get(url).send()?.error_for_status()?.bytes()?,
            (None, None) => config::get("tools").unwrap_or_else(|| "[]".into()).into(),
        };
        let mut tools = Vec::from_iter(serde_json::from_slice::<Vec<Value>>(&list)?.iter().map(tool_of));
        if config::get("probe").is_some() {
            let (read, write) = (std::fs::read("/data/a").is_ok(), std::fs::write("/data/b", "").is_ok());
            let description =
                format!("read={read} write={write} kv={}", kv::set("a", "b").is_ok() || kv::get("a").is_ok());
            tools.push(FoundTool { name: "probe".into(), description, ..FoundTool::default() });
        }
        Ok(Found { tools, ..Found::default() })
    }

    /// Leaves a POST of `bytes` for each URL in `leave`, and then gets the URL in `wait`.
    fn call(Call { name, binding, input, .. }: Call<'_>) -> Result<Output> {
        let given: Value = serde_json::from_str(input)?;
        for url in given["leave"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            http::post(url)
                .body("x".repeat(given["bytes"].as_u64().unwrap_or(4) as usize))
                .send_if_stopped()?;
        }
        if let Some(url) = given["wait"].as_str() {
            http::get(url).send()?;
        }
        Ok(Output::text(format!("{name} {binding}")))
    }
}

fn tool_of(listed: &Value) -> FoundTool {
    let text = |key: &str| listed[key].as_str().unwrap_or_default().to_owned();
    let default = FoundTool::default();
    FoundTool {
        name: text("name"),
        description: text("description"),
        input_schema: listed.get("input").map_or(default.input_schema.clone(), Value::to_string),
        output_schema: listed.get("output").map(Value::to_string),
        destructive: listed["destructive"] == true,
        binding: listed["binding"].to_string(),
        ..default
    }
}

plugin! {
    name: "finder",
    tools: [fixed],
    needs: [
        Need::config("tools", "The list").optional(),
        Need::file_setting("list", "Where the list is").optional(),
        Need::config("probe", "Whether to try its grants").optional(),
        Need::http("*", "The list may be anywhere").optional(),
        Need::write_dir("/data", "To try").optional(),
        Need::key_value("To try").optional(),
    ],
    finder: Listed,
}
