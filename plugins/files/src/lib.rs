//! Reads, searches and edits files in granted directories.

mod budget;
mod edit;
mod encoding;
mod failure;
mod gaps;
mod glob;
mod list;
mod listing;
mod page;
mod paths;
mod search;
mod selection;
mod sniff;
#[cfg(test)]
mod tests;
mod view;
mod walk;

use toolcell_sdk::{Need, plugin};

plugin! {
    name: "files",
    tools: [view::view, list::list, glob::glob, search::search, edit::create, edit::replace, edit::insert],
    needs: [
        Need::read_dirs("To view, list and search files"),
        Need::write_dirs("To create and edit files").optional(),
        Need::config(budget::SECONDS_SETTING, "How long a search may go on").optional(),
    ],
}
