//! Components from registries and the web, and their signatures.
