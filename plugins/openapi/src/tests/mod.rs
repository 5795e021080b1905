//! Each test discovers a document and calls its tools, against the SDK's stand-in for the network.

mod bodies;
mod documents;
mod needs;
mod parameters;
mod replies;
mod schemas;

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};
use toolcell_sdk::discovery::{Call, Finder, Found, FoundTool, Request};
use toolcell_sdk::testing::{HttpRequest, HttpResponse, serve_http};
use toolcell_sdk::{Context, ErrorKind, Output, Result};

use crate::OpenApi;

const SERVER: &str = "https://api.test";

fn document(paths: Value) -> Value {
    json!({"openapi": "3.1.0", "info": {"title": "Pets"}, "servers": [{"url": SERVER}], "paths": paths})
}

fn discover_file(content: impl Into<Vec<u8>>) -> Result<Found> {
    OpenApi::discover(Request::default().with_file("document", content))
}

fn discover(document: &Value) -> Found {
    discover_file(document.to_string()).unwrap()
}

/// The tool of a document that has only this operation.
fn tool(method: &str, path: &str, operation: Value) -> FoundTool {
    discover(&document(json!({path: {method: operation}}))).tools.remove(0)
}

fn names(found: &Found) -> Vec<&str> {
    found.tools.iter().map(|tool| tool.name.as_str()).collect()
}

fn schema(tool: &FoundTool) -> Value {
    serde_json::from_str(&tool.input_schema).unwrap()
}

fn fields(tool: &FoundTool) -> Vec<String> {
    schema(tool)["properties"].as_object().unwrap().keys().cloned().collect()
}

/// Answers with each of `responses` in turn, then with the last again. Returns the requests that come.
fn serve(responses: Vec<HttpResponse>) -> Rc<RefCell<Vec<HttpRequest>>> {
    let requests = Rc::new(RefCell::new(Vec::new()));
    let seen = Rc::clone(&requests);
    serve_http(move |request| {
        let turn = seen.borrow().len().min(responses.len() - 1);
        seen.borrow_mut().push(request);
        Ok(responses[turn].clone())
    });
    requests
}

fn call(tool: &FoundTool, input: impl ToString) -> Result<Output> {
    let (input, context) = (&input.to_string(), Context::default());
    OpenApi::call(Call { name: &tool.name, binding: &tool.binding, input, context })
}

/// The one request that a call makes.
fn sent(tool: &FoundTool, input: impl ToString) -> HttpRequest {
    let requests = serve(vec![HttpResponse::new(204)]);
    drop(call(tool, input).unwrap());
    requests.take().remove(0)
}

/// The path and the query of the request that a call makes.
fn target(tool: &FoundTool, input: Value) -> String {
    sent(tool, input).url.strip_prefix(SERVER).unwrap().to_owned()
}

/// Why an input is refused, before anything is sent.
fn refusal(tool: &FoundTool, input: Value) -> String {
    let requests = serve(vec![HttpResponse::new(204)]);
    let error = call(tool, &input).expect_err(&input.to_string());
    assert_eq!((error.kind(), requests.take().len()), (ErrorKind::InvalidInput, 0), "{error}");
    error.message().to_owned()
}
