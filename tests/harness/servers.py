"""Real servers on loopback: NATS, and MinIO for S3. The webhook's end is Python's own HTTP server."""

import contextlib
import http.server
import json
import os
import re
import socket
import ssl
import subprocess
import threading
import time
import uuid

from harness.conda import conda_prefix
from harness.program import PATIENCE, require_tool, wait_until

ACCESS_KEY, SECRET_KEY = "AKIAFLIGHTRECTEST", "s3cr3t-Of-The-St0re"
# No test may reach a proxy, or use the credentials of whoever runs it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not re.match(r"(?i)aws_|nats_|.*_proxy$", name)}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certificate(folder, name, subject="IP:127.0.0.1"):
    """A self-signed one, which is its own authority. Returns it and its key."""
    public, private = folder / f"{name}.crt", folder / f"{name}.key"
    command = [require_tool("openssl"), "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt"]
    command += ["ec_paramgen_curve:prime256v1", "-subj", f"/CN={name}", "-addext", f"subjectAltName={subject}"]
    subprocess.run([*command, "-out", public, "-keyout", private], check=True, capture_output=True)
    return public, private


def settings(**values):
    """settings(fleet__max="1/day") is ["-s", "fleet.max=1/day"]."""
    return [word for key, value in values.items() for word in ("-s", f"{key.replace('__', '.')}={value}")]


def hook(name, **values):
    """The options for a hook that runs after every snapshot."""
    return settings(snapshots__hook=name, **{f"hook {name}__{key}": value for key, value in values.items()})


class Server:
    def __init__(self, command, environment=None):
        self.command, self.environment = command, ENVIRONMENT | (environment or {})
        self.start()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen([str(word) for word in self.command], env=self.environment, **quiet)
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), "the server")
        assert self.process.poll() is None, f"{self.command[0]} has ended"

    def is_ready(self):
        return is_listening(self.port)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Nats(Server):
    def __init__(self, folder, *options, jetstream=True):
        self.port = free_port()
        self.url = f"{'tls' if '--tls' in options else 'nats'}://127.0.0.1:{self.port}"
        storage = ["--jetstream", "--store_dir", folder / f"nats-{self.port}"] if jetstream else []
        super().__init__([require_tool("nats-server"), "--addr", "127.0.0.1", "--port", self.port, *storage, *options])

    def options(self, name, url=None):
        return settings(fleet__url=url or self.url, fleet__group="shop", fleet__name=name)

    def request(self, subject, body=b""):
        """Publishes as any other client would, and returns JetStream's answer."""
        with socket.create_connection(("127.0.0.1", self.port), PATIENCE) as link, link.makefile("rb") as lines:
            inbox = f"_INBOX.{uuid.uuid4().hex}"
            head = f'CONNECT {{"verbose":false}}\r\nSUB {inbox} 1\r\nPUB {subject} {inbox} {len(body)}\r\n'
            link.sendall(head.encode() + body + b"\r\n")
            size = next(int(line.split()[-1]) for line in lines if line.startswith(b"MSG"))
            return json.loads(lines.read(size))


class Relay:
    """One host's way to a server, which a test can cut."""

    def __init__(self, port):
        self.target, self.is_cut, self.links = port, False, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        while True:
            near, far = self.listener.accept()[0], socket.socket()
            if self.is_cut or far.connect_ex(("127.0.0.1", self.target)):
                near.close()
                far.close()
                continue
            self.links += [near, far]
            for ends in (near, far), (far, near):
                threading.Thread(target=self.copy, args=ends, daemon=True).start()

    @staticmethod
    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.is_cut = True
        while self.links:
            with contextlib.suppress(OSError):
                self.links.pop().shutdown(socket.SHUT_RDWR)


class Minio(Server):
    """It has the bucket `traces`. Tests read it with curl's own program."""

    def __init__(self, folder, tls=None):
        self.port, self.tls = free_port(), tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.credentials = folder / "s3-credentials"
        self.credentials.write_text(f"AWS_ACCESS_KEY_ID={ACCESS_KEY}\nAWS_SECRET_ACCESS_KEY={SECRET_KEY}\n")
        certificates = folder / f"minio-certificates-{self.port}"
        certificates.mkdir()
        for source, name in zip(tls or (), ("public.crt", "private.key")):
            (certificates / name).write_bytes(source.read_bytes())
        command = [conda_prefix("minio-server") / "bin/minio", "server", folder / f"minio-{self.port}", "--quiet"]
        command += ["--address", f"127.0.0.1:{self.port}", "--certs-dir", certificates]
        environment = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "HOME": str(folder)}
        super().__init__(command, environment | {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"})
        self.curl("traces", "-X", "PUT")

    def curl(self, path, *options, check=True):
        command = [require_tool("curl"), "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "-K", "-"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", *(["--cacert", self.tls[0]] if self.tls else [])]
        secret = f"user = {ACCESS_KEY}:{SECRET_KEY}".encode()
        command += [*options, f"{self.url}/{path}"]
        return subprocess.run(command, input=secret, capture_output=True, check=check, env=ENVIRONMENT).stdout

    def is_ready(self):
        return b"ListAllMyBuckets" in self.curl("", check=False)

    def keys(self, prefix):
        return re.findall(r"<Key>(.*?)</Key>", self.curl(f"traces?list-type=2&prefix={prefix}").decode())

    def options(self, prefix, **more):
        values = {"upload": f"s3://traces/{prefix}", "endpoint": self.url, "credentials": self.credentials}
        return hook("store", **values | ({"ca": self.tls[0]} if self.tls else {}) | more)


class Webhook(http.server.ThreadingHTTPServer):
    """It gives the (status, headers) in `answers` in turn, and then 200. For None it never answers."""

    def __init__(self, answers=(), tls=None):
        super().__init__(("127.0.0.1", 0), WebhookHandler)
        self.answers, self.requests, self.ending = list(answers), [], threading.Event()
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def wait(self, count=1):
        wait_until(lambda: len(self.requests) >= count, f"{count} request(s) to the webhook")
        return self.requests

    def __exit__(self, *_):
        self.ending.set()
        self.shutdown()
        self.server_close()


class WebhookHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.raw = self.rfile.read(int(self.headers["Content-Length"]))
        self.body, self.time = json.loads(self.raw) if self.command == "POST" else None, time.monotonic()
        answer = self.server.answers.pop(0) if self.server.answers else (200, {})
        self.server.requests.append(self)
        if not answer:
            self.server.ending.wait()
            return
        self.send_response(answer[0])
        for name, value in (answer[1] | {"Content-Length": len(self.path)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.path.encode())  # As many servers' error pages do.

    do_PUT = do_POST

    def log_message(self, *_):
        pass
