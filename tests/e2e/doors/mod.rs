//! The pipeline and its doors: HTTP and the command line.
