"""A task service and a Slack webhook on loopback, as the SDK's examples expect them.

It prints its address to standard error. Each request goes into the file `requests`, as a line
with its method, path and body. The webhook under `/hung` never answers, and adds `hung up` once its
client has gone. The service wants the key `task-secret`, and lists two tasks to a page.
"""

import http.server
import json
import sys
import threading
import urllib.parse

TASKS = {
    "WEB#3": {"state": "todo", "blocked_by": ["WEB#4"]},
    "WEB#1": {"state": "done"},
    "WEB#2": {"state": "todo"},
    "WEB#4": {"state": "todo", "blocked_by": ["WEB#1"], "priority": None},
    "WEB#5": {"state": "cancelled"},
}
PAGE = 2
notified = threading.Event()


def log(line):
    with open("requests", "a") as file:
        print(line, file=file)


def serve_tasks(method, url, body):
    """Returns the status and the value with which the task service answers."""
    _, _, project, _, *rest = map(urllib.parse.unquote, url.path.split("/"))
    if project != "web shop":
        return 404, "no such project"
    if not rest:
        start = int(dict(urllib.parse.parse_qsl(url.query)).get("cursor", "from&0")[5:])
        tasks = [{"id": id, "title": f"Write {id}", **task} for id, task in TASKS.items()]
        following = f"from&{start + PAGE}" if start + PAGE < len(tasks) else None
        return 200, {"tasks": tasks[start : start + PAGE], "next": following}
    id = rest[0]
    if method == "GET":
        return 200, {"description": f"The café needs {id}.", "criteria": [f"{id} exists"]}
    if method == "PATCH":
        TASKS[id].update(json.loads(body))
        return 200, {}
    if id == "WEB#2":
        # Somebody else has finished it since it was listed.
        TASKS[id]["state"] = "done"
        return 409, "taken"
    if id == "WEB#3":
        # So that the last task is built while the webhook has a request.
        notified.wait(20)
    TASKS[id]["state"] = "doing"
    return 200, {}


class Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        log(f"{self.command} {self.path} {body}")
        if "/services/" in self.path:
            notified.set()
            if self.path.startswith("/hung/"):
                self.rfile.read()
                log("hung up")
                return
            status, answer = 200, "ok"
        elif self.headers["authorization"] != "Bearer task-secret":
            status, answer = 401, "unknown key"
        else:
            status, answer = serve_tasks(self.command, urllib.parse.urlsplit(self.path), body)
        content = json.dumps(answer, ensure_ascii=False).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = serve

    def log_request(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
server.serve_forever()
