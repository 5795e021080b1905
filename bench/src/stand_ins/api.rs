//! A stand-in for an API that a tool calls, with one slow route and one large one.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::routing::get;
use serde_json::json;

use super::serve;
use crate::load::{Call, tool_call};
use crate::{Result, guest};

/// How long the slow route takes.
pub(crate) const DELAY: Duration = Duration::from_secs(2);

const LINE: &str = "The quick brown fox jumps over the dog.\n";
/// 2 MB.
const LARGE_LINES: usize = 2_000_000 / LINE.len();

pub(crate) struct Api {
    address: SocketAddr,
    _runtime: tokio::runtime::Runtime,
}

impl Api {
    pub(crate) fn start() -> Result<Self> {
        let slow = async || {
            tokio::time::sleep(DELAY).await;
            LINE
        };
        let large = Bytes::from(LINE.repeat(LARGE_LINES));
        let router = Router::new().route("/slow", get(slow)).route("/large", get(move || async { large }));
        let (address, runtime) = serve(router)?;
        Ok(Self { address, _runtime: runtime })
    }

    /// A plugin that may reach this API. The origin is named, so no flow rule holds a GET.
    pub(crate) fn plugin_config(&self) -> String {
        format!("[plugins.work]\nsource = {:?}\nhttp = ['http://{}']\n", guest("work"), self.address)
    }

    pub(crate) fn slow_download(&self) -> Call {
        self.download("slow", 1)
    }

    pub(crate) fn large_download(&self) -> Call {
        self.download("large", LARGE_LINES)
    }

    fn download(&self, route: &str, lines: usize) -> Call {
        Call {
            request: tool_call("work_download", json!({"url": format!("http://{}/{route}", self.address)})),
            expected: format!("\"{} bytes in {lines} lines\"", lines * LINE.len()),
        }
    }
}
