//! Offers the operations of an OpenAPI service as tools.
