//! Decodes images and PDFs for the host, inside a sandbox.
