//! `web_search`, against stand-ins for its engines.

mod engines;
mod parameters;
mod shapes;
mod stand_in;
