//! `toolcell.toml`, limits, grants and their matching.
//!
//! Every decision here is a pure function. The only I/O is reading the file, the environment
//! variables that it names, and where its paths lead.

mod access;
mod address;
mod admin;
mod apart;
mod caller;
mod config;
mod consent;
mod database;
mod dirs;
mod http_grant;
mod limits;
mod lock;
mod model_grant;
mod origin;
mod oversight;
mod plugin;
mod provenance;
mod rate;
mod reader;
mod review;
mod route;
mod secret;
mod source;
mod target;
mod tool_search;
// For `toolcell test`, and no part of the library's interface.
#[doc(hidden)]
pub mod trial;
mod units;
mod upstream;

pub use access::{Access, AccessKind, Capability, Need, Reach, Refusal};
pub use address::is_public;
pub use admin::OperatorToken;
pub use caller::Caller;
pub use config::{CONFIG_FILE, Config};
pub use consent::Supplied;
pub use database::DatabaseUrl;
pub use dirs::{DirGrant, Quota};
pub use http_grant::HttpRule;
pub use limits::{CompileLimits, Limit, Limits, Rate};
pub use lock::{Digest, Lock, Pin};
pub use oversight::{ApprovalSettings, AuditSettings};
pub use plugin::{Description, Grants, PluginConfig};
pub use provenance::{Provenance, TrustedKey};
pub use rate::TokenBucket;
pub use reader::{ConfigError, nearest};
pub use review::{NeedReview, Review, Standing};
pub use secret::{Placement, Secret};
pub use source::{Source, is_loopback, may_follow};
pub use target::{Target, TargetError};
pub use tool_search::ToolSearch;
pub use units::{format_duration, format_size};
pub use upstream::{GatewayLimits, Upstream};
