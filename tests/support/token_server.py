"""A token service for a Docker registry, on loopback. It prints its address to standard error.

It gives a token for the identity token `identity`, or the login `team:sesame`, and signs it with
`token.key` and `token.pem` in the current folder.
"""

import base64
import http.server
import json
import pathlib
import subprocess
import sys
import time
import urllib.parse


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def token(form):
    certificate = "".join(pathlib.Path("token.pem").read_text().splitlines()[1:-1])
    _, name, actions = form["scope"][0].split(":")
    claims = {
        "iss": "test",
        "sub": "team",
        "aud": form["service"][0],
        "exp": int(time.time()) + 600,
        "access": [{"type": "repository", "name": name, "actions": actions.split(",")}],
    }
    header = {"typ": "JWT", "alg": "RS256", "x5c": [certificate]}
    text = ".".join(encode(json.dumps(part).encode()) for part in (header, claims))
    command = ["openssl", "dgst", "-sha256", "-sign", "token.key"]
    return f"{text}.{encode(subprocess.check_output(command, input=text.encode()))}"


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self, is_known, key, form):
        body = {key: token(form)} if is_known else {"error": "invalid_grant"}
        self.send_response(200 if is_known else 401)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def do_GET(self):
        form = urllib.parse.parse_qs(urllib.parse.urlsplit(self.path).query)
        self.answer(self.headers["Authorization"] == "Basic dGVhbTpzZXNhbWU=", "token", form)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        form = urllib.parse.parse_qs(body.decode())
        is_known = form["grant_type"] + form["refresh_token"] == ["refresh_token", "identity"]
        self.answer(is_known, "access_token", form)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
server.serve_forever()
