"""perf-mcp: load-test records and their metrics, over MCP on stdio."""

from functools import wraps

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from tracegrade.demo import records

server = MCPServer("perf-mcp", log_level="CRITICAL")


def serve(function):
    @server.tool()
    @wraps(function)
    def tool(record_id):
        try:
            return function(record_id)
        except LookupError as error:
            raise ToolError(str(error)) from None


serve(records.get_test)
serve(records.get_metrics)
server.run()
