//! Compiles plugins and runs each call in a fresh, limited instance.
