"""A loopback HTTP proxy that loses, repeats or rewrites what passes between a worker and its service."""

import http.client
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy:
    """`fate(method, path)` gives "pass", "drop_request", "drop_reply" or "repeat".

    `rewrite(path, body)` may change a successful reply, and `witness` sees each that the service gives.
    """

    def __init__(
        self,
        port,
        fate=lambda method, path: "pass",
        rewrite=lambda path, body: body,
        witness=lambda path, request, status, reply: None,
    ):
        self.fate, self.rewrite = fate, rewrite
        self._parts = defaultdict(dict)
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            def relay(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                fate = proxy.fate(self.command, self.path)
                if fate == "drop_request":
                    return
                try:
                    for _ in range(2 if fate == "repeat" else 1):
                        status, content = _forward(port, self.command, self.path, body, self.headers)
                        witness(self.path, proxy.whole_body(self.path, self.headers, body), status, content)
                    if fate != "drop_reply":
                        content = proxy.rewrite(self.path, content) if status == 200 else content
                        self.send_response(status)
                        self.send_header("Content-Length", str(len(content)))
                        self.end_headers()
                        self.wfile.write(content)
                except (OSError, http.client.HTTPException):
                    return

            do_GET = do_POST = do_PUT = do_DELETE = relay

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def whole_body(self, path, headers, body):
        """That of a request whose body went ahead in parts, too."""
        if part := re.fullmatch(r"/v1/uploads/(\w+)/(\d+)", path):
            self._parts[part[1]][int(part[2])] = body
        if "Keepgate-Body" not in headers:
            return body
        whole = bytearray()
        for offset, content in sorted(self._parts[headers["Keepgate-Body"].split()[0]].copy().items()):
            whole[offset : offset + len(content)] = content
        return bytes(whole)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def _forward(port, method, path, body, headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
