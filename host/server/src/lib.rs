//! The HTTP routes of toolcell.
