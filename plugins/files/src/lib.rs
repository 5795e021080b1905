//! Reads, searches and edits files in granted directories.
