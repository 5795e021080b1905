//! What each kind of grant allows, and what a refusal says.

mod access;
mod addresses;
mod dirs;
mod fixes;
mod flow_review;
mod matching;
mod paths;
mod review;
mod secrets;
mod targets;
