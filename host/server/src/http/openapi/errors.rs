//! The replies to requests that fail.
#![expect(dead_code, reason = "these types only describe")]

use utoipa::{IntoResponses, ToSchema};

/// A request that failed. A call that fails is a result instead.
#[derive(ToSchema)]
pub(crate) struct Rejected {
    #[schema(inline)]
    error: Reason,
}

#[derive(ToSchema)]
struct Reason {
    /// For programs.
    #[schema(example = "unknown_tool")]
    code: String,
    /// The cause, and what to do about it.
    message: String,
}

/// An error as the route's vendor shapes it. An upstream's own is passed on as it came.
#[derive(ToSchema)]
pub(crate) struct VendorError {
    #[schema(inline)]
    error: VendorReason,
}

#[derive(ToSchema)]
struct VendorReason {
    r#type: Option<String>,
    message: String,
}

#[derive(IntoResponses)]
pub(crate) enum Rejections {
    /// 400 `invalid_request`, 401 `unauthenticated`, 403 `forbidden`, 404 `unknown_tool` or `not_found`,
    /// 405 `method_not_allowed`, 408 `request_timeout`, 409 `interrupted`, 413 `request_too_large`,
    /// 415 `invalid_request`, or 422 `idempotency_key_reused`.
    #[response(status = "4XX")]
    Refused(Rejected),
    /// `overloaded`. Try again after `Retry-After`.
    #[response(status = "5XX")]
    Unavailable(Rejected),
}

#[derive(IntoResponses)]
pub(crate) enum VendorErrors {
    /// The host or the upstream refused the request.
    #[response(status = "4XX")]
    Refused(VendorError),
    /// The host is overloaded, or the upstream failed.
    #[response(status = "5XX")]
    Failed(VendorError),
}
