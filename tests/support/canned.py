"""A loopback HTTP server that gives prepared answers, as a proxy with nothing behind it does."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Canned:
    """Gives each `(status, body)` in turn, and the last one ever after. `seen` has the requests."""

    def __init__(self, *answers, context=None):
        self.answers, self.seen = list(answers), []
        canned = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                canned.seen.append((self.command, self.path, self.headers, body))
                status, content = canned.answers.pop(0) if canned.answers[1:] else canned.answers[0]
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = do_PUT = do_CONNECT = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if context:
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if context else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
