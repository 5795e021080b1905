//! `builtin:openapi`, against a FastAPI service, GitHub's description and a service that misbehaves.

mod adding;
mod calls;
mod containment;
mod driving;
mod github;

use super::servers::{self, Service};
use crate::harness::Site;

/// What the FastAPI service demands for `get_account`.
const KEY: &str = "test-api-key";

/// A host with all of the FastAPI service, as `shop`.
fn shop() -> (Site, Service) {
    let (site, service) = (servers::site("").env("SHOP_KEY", KEY), Service::fastapi(&[]));
    service.add_to(&site, "shop", &["--secret", "SHOP_KEY"]);
    (site, service)
}
