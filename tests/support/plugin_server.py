"""Serves the current folder on loopback, and prints its address to standard error.

A path under `/cut/` gets half of its file. As a proxy it passes nothing on: it answers
each tunnel itself, with the certificate in `server.pem`. Each request goes into `requests`.
"""

import http.server
import pathlib
import ssl
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("server.pem")
        with context.wrap_socket(self.connection, server_side=True) as inner:
            Handler(inner, self.client_address, self.server)

    def do_GET(self):
        if not self.path.startswith("/cut/"):
            super().do_GET()
            return
        content = pathlib.Path(self.path.removeprefix("/cut/")).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2])

    def log_request(self, *_):
        with open("requests", "a") as log:
            print(self.requestline, file=log)


server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
server.serve_forever()
