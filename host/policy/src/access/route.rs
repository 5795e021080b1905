//! What the grants say of a request that they allow, for the flow rules.

use super::Access;
use crate::grants::{HttpGrant, HttpRule, Labels};
use crate::marks::Marks;
use crate::origins::{Reach, Target, is_public};
use crate::reader::array;

/// How a request is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// Whether only grants with a wildcard in their host or port allow it.
    pub is_open: bool,
    /// Whether a grant that allows it is `safe_to_send`.
    pub is_safe_to_send: bool,
    /// The marks that its response raises.
    pub marks: Marks,
}

impl Access {
    fn allowing<'a>(&'a self, target: &'a Target) -> impl Iterator<Item = &'a HttpGrant> {
        self.grants.http.iter().filter(|grant| grant.rule.allows(target))
    }

    /// The route of a request that [`Access::check_http`] allowed with `reach`.
    pub fn route(&self, target: &Target, reach: Reach) -> Route {
        let labels = self.allowing(target).fold(Labels::default(), |labels, grant| labels.with(grant.labels));
        // A name is not resolved yet, so it counts as private if it may lead to such an address.
        let is_inside = target.origin.address().map_or(reach != Reach::Public, |address| !is_public(address));
        let mut marks = labels.marks();
        marks.private &= is_inside || self.secrets_for(target).next().is_some();
        Route {
            is_open: self.allowing(target).all(HttpGrant::is_open),
            is_safe_to_send: labels.safe_to_send,
            marks,
        }
    }

    /// The `http` line that names the origin of `target`, as `safe_to_send` unless the request is a GET or HEAD.
    pub(crate) fn line_naming(&self, target: &Target) -> String {
        let safe_to_send = !matches!(target.method(), "GET" | "HEAD");
        let (mut grants, labels) = (self.grants.http.clone(), Labels { safe_to_send, ..Labels::default() });
        match grants.iter_mut().find(|grant| !grant.is_open() && grant.rule.allows(target)) {
            Some(named) => named.labels = named.labels.with(labels),
            None => {
                // The new entry must not allow a method or a path that the wildcard did not.
                let whole_origin = HttpRule::for_target(target, true);
                let is_unrestricted = grants.iter().any(|grant| grant.rule.covers(&whole_origin));
                let mut named = HttpGrant::of(HttpRule::for_target(target, is_unrestricted));
                named.labels = labels;
                grants.push(named);
            }
        }
        format!("http = {}", array(grants.iter().map(HttpGrant::to_toml)))
    }
}
