"""An index over HTTP: its own routes, OpenAI's chat protocol, MCP and a page. It needs the extra `serve`."""
