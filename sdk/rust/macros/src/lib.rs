//! The macros of toolcell-sdk.
