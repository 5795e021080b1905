//! The built-ins that bridge MCP servers and OpenAPI services, against real ones.
