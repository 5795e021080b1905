//! `toolcell.toml`, limits, grants and their matching.
//!
//! Every decision here is a pure function. The only I/O is reading the file, the environment
//! variables and secrets' files that it names, and where its paths lead.

mod access;
mod config;
mod credentials;
mod flow;
mod grants;
mod limits;
mod marks;
mod origins;
mod proxy;
mod reader;
mod recheck;
mod upstream;
mod user;

pub use access::{
    Access, AccessKind, Capability, Need, NeedReview, Refusal, Review, Route, Standing, Supplied,
    SuppliedSecret,
};
pub use config::{
    ApprovalSettings, AuditSettings, CONFIG_FILE, Caller, Config, DatabaseUrl, Definitions, Description,
    Digest, GatewayLimits, Lock, OperatorToken, Pin, PluginConfig, Provenance, Record, Source, ToolSearch,
    TrustedKey, UserDirs, is_loopback, may_follow,
};
pub use credentials::{
    Issuer, MissingSecret, OAuth, OAuthClient, OAuthGrant, RequestSecrets, Template, TokenKeys, TokenRule,
    may_carry_secrets,
};
pub use flow::{
    Change, ConfigLine, FlowMode, FlowReview, FlowSettings, Link, PossibleHold, PossibleRead, RecipientRule,
    Recipients, ReviewedPlugin, ReviewedTool, Rule, Sending, Suggestion, UserWords, has_plain_headers,
};
pub use grants::{
    DirGrant, Grants, HttpRule, Labels, Placement, Quota, Secret, SecretValue, StorageGrant, ToolPatterns,
    parse_guest_path,
};
pub use limits::{Budget, CompileLimits, Limit, Limits, Rate, TokenBucket};
pub use marks::Marks;
pub use origins::{Reach, Target, TargetError, is_public};
pub use proxy::ProxySettings;
pub use reader::units::{format_duration, format_size};
pub use reader::{ConfigError, Document, Node, SecretFile, Stamp, Table, nearest, stamp};
pub use recheck::{PastRefusal, Recheck};
pub use upstream::{Endpoint, Upstream};
pub use user::User;
