//! What the MCP and OpenAPI bridges share.
