"""Serves the repositories in a folder over git's smart HTTP. Those under private/ need a password,
and those under moved/ redirect.

Usage: git_server.py FOLDER PORT
"""

import base64
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USERNAME, PASSWORD = "reader", "git-token-for-tests"


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        path, _, query = self.path.partition("?")
        login = "Basic " + base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        if path.startswith("/private/") and self.headers["Authorization"] != login:
            return self.answer(401, [("WWW-Authenticate", 'Basic realm="git"')], b"")
        if path.startswith("/moved/"):
            return self.answer(301, [("Location", self.path.removeprefix("/moved"))], b"")
        variables = {
            "GIT_PROJECT_ROOT": sys.argv[1],
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        backend = ["git", "http-backend"]
        output = subprocess.run(
            backend, input=body, env=os.environ | variables, capture_output=True, check=False
        ).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.answer(int(headers.pop("Status", "200")[:3]), headers.items(), content)

    do_GET = do_POST = serve

    def answer(self, status, headers, content):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", str(len(content)))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    ThreadingHTTPServer(("", int(sys.argv[2])), Handler).serve_forever()
