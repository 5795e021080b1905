//! Components that know nothing of the host.

mod bounds;
mod descriptions;
mod grants;
mod names;
mod round_trip;
mod support;
mod values;
