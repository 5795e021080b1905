//! The query parameters and headers that routes take.
#![expect(dead_code, reason = "these types only describe")]

use utoipa::{IntoParams, ToSchema};

/// A model API.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub(super) enum Format {
    Anthropic,
    OpenaiChat,
    OpenaiResponses,
}

/// What becomes of a call to a tool that the host lacks.
#[derive(ToSchema)]
#[schema(rename_all = "kebab-case")]
pub(super) enum Unknown {
    Error,
    Skip,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Formatted {
    /// The shape of tools and results. The default is `anthropic`.
    format: Option<Format>,
    /// Whether schemas are fitted to the vendor's strict subset, and slips in input are errors.
    strict: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Skipping {
    /// With `skip`, a call to a tool that the host lacks is left to the client. The default is `error`.
    unknown: Option<Unknown>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(crate) struct Naming {
    /// The end user, who has storage, folders, keys and approvals of their own. 1 to 1,024 bytes of UTF-8.
    #[param(rename = "Toolcell-User", min_length = 1, max_length = 1024, nullable = false)]
    user: Option<String>,
    /// The conversation, whose marks the flow rules go by. 1 to 256 bytes of UTF-8, with no control character.
    #[param(rename = "Toolcell-Conversation", min_length = 1, max_length = 256, nullable = false)]
    conversation: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(crate) struct Looping {
    /// `none`, or patterns with commas between them: the host's tools that this request may be offered.
    #[param(rename = "Toolcell-Tools", nullable = false)]
    tools: Option<String>,
    /// `calls` shows the host's calls, their images and sources, and awaited approvals in the reply. `none` does not.
    #[param(rename = "Toolcell-Show", nullable = false)]
    show: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub(crate) struct Idempotent {
    /// A retry with the same key and bytes gets the first reply, with `Idempotent-Replayed: true`, and runs nothing.
    #[param(rename = "Idempotency-Key", min_length = 1, max_length = 255, nullable = false)]
    key: Option<String>,
}
