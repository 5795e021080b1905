//! `toolcell.toml`, limits, grants and their matching.
//!
//! Every decision here is a pure function. The only I/O is reading the file, the environment
//! variables that it names, and where its paths lead.

mod access;
mod config;
mod grants;
mod limits;
mod origins;
mod reader;
mod upstream;

pub use access::{Access, AccessKind, Capability, Need, NeedReview, Refusal, Review, Standing, Supplied};
pub use config::{
    ApprovalSettings, AuditSettings, CONFIG_FILE, Caller, Config, DatabaseUrl, Description, Digest,
    GatewayLimits, Lock, OperatorToken, Pin, PluginConfig, Provenance, Source, ToolSearch, TrustedKey,
    is_loopback, may_follow,
};
pub use grants::{DirGrant, Grants, HttpRule, Placement, Quota, Secret, parse_guest_path};
pub use limits::{CompileLimits, Limit, Limits, Rate, TokenBucket};
pub use origins::{Reach, Target, TargetError, is_public};
pub use reader::units::{format_duration, format_size};
pub use reader::{ConfigError, Document, Node, Table, nearest};
pub use upstream::Upstream;
