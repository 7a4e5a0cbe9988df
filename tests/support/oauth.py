"""An OAuth token endpoint for the client credentials grant, on loopback."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

CLIENT_SECRET = "client-secret-for-tests"
AUDIENCE = "kafka"
ISSUER = "thalweg-tests"


class TokenEndpoint(ThreadingHTTPServer):
    """A token's subject is the client id, and its audience is the requested scope."""

    def __init__(self, server_pem):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server_pem)
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/token"
        self.key = rsa.generate_private_key(65_537, 2_048)
        self.lifetime_seconds = 600
        self.is_available = True
        self.issued_count = 0

    def export_jwks(self):
        key = jwt.algorithms.RSAAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        return json.dumps({"keys": [key | {"kid": "1", "alg": "RS256"}]})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        credentials = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client_id, _, secret = credentials.partition(":")
        if not self.server.is_available:
            self._send_json(503, {"error": "temporarily_unavailable"})
        elif secret != CLIENT_SECRET or form["grant_type"] != "client_credentials":
            # Echo the secret, so that a client that logs the response fails its test.
            self._send_json(401, {"error": "invalid_client", "error_description": f"Unknown secret {secret}"})
        else:
            now = int(time.time())
            claims = {"sub": client_id, "iss": ISSUER, "aud": form.get("scope"), "iat": now}
            claims["exp"] = now + self.server.lifetime_seconds
            self.server.issued_count += 1
            token = jwt.encode(claims, jwt.Key.load(self.server.key, "RS256"), "RS256", {"kid": "1"})
            self._send_json(200, {"access_token": token, "token_type": "Bearer"})

    def _send_json(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_tokens(server_pem):
    with TokenEndpoint(server_pem) as endpoint:
        threading.Thread(target=endpoint.serve_forever, daemon=True).start()
        try:
            yield endpoint
        finally:
            endpoint.shutdown()
