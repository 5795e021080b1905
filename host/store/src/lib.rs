//! What toolcell keeps between calls.
