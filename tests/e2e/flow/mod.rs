//! The flow rules: a model that obeys a hostile page, and a plugin that helps it, get nothing out.

mod agent;
mod approvals;
mod attacks;
mod links;
mod marks;
mod modes;
mod random;
mod receipts;
mod recipients;
mod world;
