//! The current date and time.
