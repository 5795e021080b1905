//! The model loop, against a strict stand-in for the vendors.

/// Makes a test on each database of a function that takes a [`Stage`].
macro_rules! on_both_databases {
    ($($name:ident($stage:expr);)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn on_sqlite() {
                $name(&$stage);
            }

            #[test]
            fn on_postgresql() {
                let stage = $stage;
                let _database = crate::replicas::share(&stage.site);
                $name(&stage);
            }
        }
    )*};
}

mod assemble;
mod chat_command;
mod client;
mod conversations;
mod faults;
mod history;
mod official_clients;
mod pairs;
mod providers;
mod random;
mod recovery;
mod rounds;
pub(crate) mod vendor;
mod visible;

pub(crate) use client::{Api, Client, Stage, Unanswered, assert_has, call, open_all, runs, streamed_text};
pub(crate) use official_clients::drive;
