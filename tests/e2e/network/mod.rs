//! Outbound HTTP, secrets, storage, settings and logging.
