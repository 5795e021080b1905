//! Real MCP servers and a real FastAPI service, and the steps that put one behind a host.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage, assert_has};
use crate::harness::{Finished, Outcome, Server, Site, interpreter};

/// No call waits for a decision. Its request for approval stays open.
pub(super) const NO_WAITING: &str = "[approvals]\ntimeout = '1ms'\n";

/// A server from `tests/clients`, on a free loopback port. It is killed when dropped.
pub(crate) struct Service {
    /// Such as `http://127.0.0.1:4000`.
    pub(crate) origin: String,
    /// What `toolcell add` takes.
    pub(crate) source: String,
    child: Child,
}

impl Service {
    pub(crate) fn python_mcp(options: &[&str]) -> Self {
        Self::start("python", "../servers/mcp_server.py", options, "mcp:{}/mcp")
    }

    pub(super) fn typescript_mcp(options: &[&str]) -> Self {
        Self::start("typescript", "servers/mcp_server.ts", options, "mcp:{}/mcp")
    }

    pub(super) fn fastapi(options: &[&str]) -> Self {
        Self::start("python", "../servers/fastapi_service.py", options, "openapi:{}/openapi.json")
    }

    pub(crate) fn start(language: &str, script: &str, options: &[&str], source: &str) -> Self {
        let mut command = interpreter(language);
        // Each also exits when its input closes, so none outlives a test run that is killed.
        command.arg(script).args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut child, mut port) = (command.spawn().unwrap(), String::new());
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
        let origin = format!("http://127.0.0.1:{}", port.trim());
        let service = Self { source: source.replace("{}", &origin), origin, child };
        assert!(!port.is_empty(), "{script} did not start");
        service
    }

    /// Asks the server itself, past the host.
    pub(super) fn get(&self, path: &str) -> Value {
        let reply = agent().get(format!("{}{path}", self.origin)).call();
        serde_json::from_reader(reply.unwrap().into_body().into_reader()).unwrap()
    }

    /// What an MCP server has seen. The top of its script lists the fields.
    pub(super) fn seen(&self) -> Value {
        self.get("/control")
    }

    /// Changes an MCP server. The top of its script lists the fields.
    pub(super) fn change(&self, changes: Value) {
        agent().post(format!("{}/control", self.origin)).send(changes.to_string()).unwrap();
    }

    /// Adds it so that the flow rules hold no request to it.
    #[track_caller]
    pub(super) fn add_to(&self, site: &Site, name: &str, flags: &[&str]) -> Finished {
        add(site, &self.source, name, &[&["--safe-to-send", &self.origin], flags].concat()).expect(0)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub(crate) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

pub(crate) fn site(config: &str) -> Site {
    Site::new(config).with_bridges()
}

pub(super) fn add(site: &Site, source: &str, name: &str, flags: &[&str]) -> Finished {
    site.run(&[&["add", source, "--name", name, "--grant", "all"], flags].concat())
}

/// A plugin's table in the config.
pub(super) fn table(site: &Site, plugin: &str) -> Value {
    let config: toml::Table = site.read("toolcell.toml").parse().unwrap();
    serde_json::from_str(&serde_json::to_string(&config["plugins"][plugin]).unwrap()).unwrap()
}

/// The definitions that a model would be given, in Anthropic's form.
pub(super) fn tools(site: &Site) -> Vec<Value> {
    serde_json::from_str(&site.run(&["tools", "--json", "--format", "anthropic"]).expect(0).stdout).unwrap()
}

pub(super) fn tool_names(site: &Site) -> Vec<String> {
    tools(site).iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[track_caller]
pub(crate) fn call_with(server: &Server, headers: &[(&str, &str)], tool: &str, input: Value) -> Outcome {
    Outcome(server.request("POST", &format!("/v1/tools/{tool}"), headers, input.to_string().as_bytes()).ok())
}

/// A host with `builtin:code`, and a strict model in each API.
pub(super) fn stage() -> Stage {
    let mut stage = Stage::one_api_each("", "[plugins.code]\nsource = 'builtin:code'\n");
    stage.site = std::mem::replace(&mut stage.site, Site::cold("")).with_bridges();
    stage
}

/// Has the model of each API make `calls`, one round after another, and checks that it reads all of `results`.
#[track_caller]
pub(super) fn assert_models_read(stage: &Stage, server: &Server, calls: &[Value], results: &[&str]) {
    let rounds = calls.iter().map(|call| json!({"calls": [call]}));
    let plan: Value = rounds.chain([json!({"recite": true})]).collect();
    for (api, streams) in Api::ALL.into_iter().zip([true, false, true]) {
        assert_has(&Client::between(server, api, api, streams).say(plan.clone()).text(), results);
        for tool in items(&stage.vendor.take_bodies()[0]["tools"]) {
            let places = [&tool["input_schema"], &tool["parameters"], &tool["function"]["parameters"]];
            assert_vendors_take(places.into_iter().find(|schema| schema.is_object()).unwrap());
        }
    }
}

/// The vendors' rules for an input schema that the stand-in does not check.
#[track_caller]
fn assert_vendors_take(schema: &Value) {
    for keyword in ["oneOf", "anyOf", "allOf", "not", "enum", "$ref"] {
        assert!(schema.get(keyword).is_none(), "{keyword} is at the root of {schema}");
    }
    for name in schema["properties"].as_object().unwrap().keys() {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
        assert!(is_plain && (1..=64).contains(&name.len()), "{name}");
    }
    let mut left = vec![schema];
    while let Some(part) = left.pop() {
        assert!(
            part["type"] != "array" || part.get("items").is_some(),
            "an array has no `items` in {schema}"
        );
        left.extend(part.as_object().into_iter().flat_map(|fields| fields.values()).chain(items(part)));
    }
}

/// Fails if `secret` is in the config, the lock file, the audit or the host's log.
#[track_caller]
pub(super) fn assert_is_not_written(site: &Site, server: &Server, secret: &str) {
    let audit = site.run(&["audit", "--json"]).expect(0).stdout;
    for text in [site.read("toolcell.toml"), site.read("toolcell.lock"), audit, server.log()] {
        assert!(!text.is_empty() && !text.contains(secret), "{text}");
    }
}
