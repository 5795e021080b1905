//! `toolcell.toml`, limits, grants and their matching.
//!
//! Every decision here is a pure function. The only I/O is reading the file, the environment
//! variables that it names, and where its paths lead.

mod access;
mod address;
mod apart;
mod caller;
mod config;
mod dirs;
mod http_grant;
mod limits;
mod model_grant;
mod origin;
mod oversight;
mod plugin;
mod rate;
mod reader;
mod review;
mod route;
mod secret;
mod target;
mod tool_search;
// For `toolcell test`, and no part of the library's interface.
#[doc(hidden)]
pub mod trial;
mod units;
mod upstream;

pub use access::{Access, AccessKind, Capability, Need, Reach, Refusal};
pub use address::is_public;
pub use caller::Caller;
pub use config::{CONFIG_FILE, Config};
pub use dirs::{DirGrant, Quota};
pub use http_grant::HttpRule;
pub use limits::{CompileLimits, Limit, Limits, Rate};
pub use oversight::{ApprovalSettings, AuditSettings};
pub use plugin::{Description, Grants, PluginConfig, Source};
pub use rate::TokenBucket;
pub use reader::{ConfigError, nearest};
pub use review::{NeedReview, Review, Standing};
pub use secret::{Placement, Secret};
pub use target::{Target, TargetError};
pub use tool_search::ToolSearch;
pub use units::{format_duration, format_size};
pub use upstream::{GatewayLimits, Upstream};
