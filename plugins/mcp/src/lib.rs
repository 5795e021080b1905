//! Offers the tools of an MCP server.
