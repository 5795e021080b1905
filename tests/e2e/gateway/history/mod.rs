//! What a later request finds of earlier replies.

mod before_users;
mod before_versions;
mod journal;
mod numbers;
mod references;
