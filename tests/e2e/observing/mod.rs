//! Metrics, JSON logs, traces and the API's document.

pub(crate) mod collector;
mod conventions;
mod exporting;
mod logs;
mod metrics;
mod openapi;
pub(crate) mod scrape;
mod series;
mod traces;

const TOOLS: &str = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n\
                     [plugins.probe]\nsource = '${GUESTS}/probe.wasm'\n";
const KEY: &str = "key-of-support-0123456789abcdef";
const CALLER: &str = "[callers.support]\nkey = 'key-of-support-0123456789abcdef'\ntools = ['echo']\n";

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";
const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
