//! What each API's request and reply become in the others, and what providers and other translators get wrong.

mod dialects;
mod endings;
mod host_answers;
mod media;
mod odd_streams;
mod providers;
mod reasoning;
mod requests;
mod routing;
pub(super) mod script;
mod state;
mod tools;
mod untranslatable;
