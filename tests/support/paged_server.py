"""An MCP server of the oldest protocol, which lists one tool to a page."""

import json
import sys

TOOLS = ["first", "files.read"]

for line in sys.stdin:
    request = json.loads(line)
    reply = {"jsonrpc": "2.0", "id": request.get("id")}
    params = request.get("params") or {}
    if request["method"] == "initialize":
        reply["result"] = {
            "protocolVersion": "2024-11-05",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "paged", "version": "1"},
        }
    elif request["method"] == "tools/list":
        page = int(params.get("cursor", 0))
        reply["result"] = {"tools": [{"name": TOOLS[page], "inputSchema": {"type": "object"}}]}
        if page == 0:
            reply["result"]["nextCursor"] = "1"
    elif request["method"] == "tools/call":
        if params["name"] == "first":
            sys.exit(1)
        reply["result"] = {"content": [{"type": "text", "text": params["name"]}]}
    elif "id" in request:
        # As servers on the first SDKs do.
        sys.exit(1)
    if "id" in request:
        print(json.dumps(reply), flush=True)
