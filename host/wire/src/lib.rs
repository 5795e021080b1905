//! The Anthropic, Chat and Responses shapes of tools, calls and results.
