"""The commands, the MCP server and the pytest plugin."""
