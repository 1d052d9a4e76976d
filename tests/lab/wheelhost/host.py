"""One lab replica on a chDB wheel, whose extension module needs CPython's symbols.

Up to 25.8 the module holds the real clickhouse-server. Later ones have only the embedded
engine, which gets an HTTP front here.
"""

import argparse
import ctypes
import importlib
import os
import signal
import struct
import sys
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NoReturn, Protocol, cast
from urllib.parse import parse_qsl, urlsplit

SERVER_MAIN = "_Z25mainEntryClickHouseServeriPPc"
HELLO = "SELECT displayName(), version(), revision(), timezone()"
# These URL parameters of the HTTP interface are not settings.
TRANSPORT_KEYS = {
    "query", "query_id", "quota_key", "database", "default_format", "client_protocol_version",
    "compress", "decompress", "enable_http_compression", "wait_end_of_query",
    "session_id", "session_timeout", "session_check",
}  # fmt: skip


def run_server(module: Path, config: str) -> NoReturn:
    """Become clickhouse-server."""
    arguments = [b"clickhouse-server", f"--config-file={config}".encode()]
    argv = (ctypes.c_char_p * (len(arguments) + 1))(*arguments, None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os._exit(getattr(ctypes.CDLL(str(module)), SERVER_MAIN)(len(arguments), argv))


class Result(Protocol):
    def bytes(self) -> bytes: ...
    def has_error(self) -> bool: ...
    def error_message(self) -> str: ...


class Connection(Protocol):
    def query(self, sql: str, output_format: str) -> Result: ...
    def close(self) -> None: ...


class Engine:
    """The embedded engine. Each statement gets a connection of its own, and so its own settings."""

    def __init__(self, module: Path, data: str, config: str) -> None:
        sys.path.insert(0, str(module.parent))
        self.module = importlib.import_module("_chdb")
        self.address = f"{data}?config-file={config}"
        # The engine lives as long as one connection does, so this one stays open.
        self.first = self.connect()
        self.version = answer(self.first, "SELECT version()", "TSV").strip()

    def connect(self) -> Connection:
        return cast(Connection, self.module.connect(self.address))

    def run(self, sql: str, parameters: dict[str, str]) -> bytes:
        connection = self.connect()
        try:
            for name, value in parameters.items():
                if name not in TRANSPORT_KEYS:
                    quoted = value.replace("\\", "\\\\").replace("'", "\\'")
                    answer(connection, f"SET {name} = '{quoted}'", "TSV")
            # On the embedded engine, DROP ... SYNC can wait for ever.
            if sql.startswith("DROP "):
                sql = sql.removesuffix(" SYNC")
            return answer(connection, sql, parameters.get("default_format", "TSV"))
        finally:
            connection.close()

    def hello(self) -> bytes:
        """Answer clickhouse-go's first query.

        Revision 0 makes the client read later replies as the engine writes them, without block headers.
        """
        columns = [
            (b"displayName()", b"String", text(b"lab")),
            (b"version()", b"String", text(self.version)),
            (b"revision()", b"UInt32", struct.pack("<I", 0)),
            (b"timezone()", b"String", text(b"UTC")),
        ]
        header = bytes([1, 0, 2, 0xFF, 0xFF, 0xFF, 0xFF, 0, len(columns), 1])
        return header + b"".join(text(name) + text(kind) + b"\0" + value for name, kind, value in columns)


def text(short: bytes) -> bytes:
    return bytes([len(short)]) + short


def answer(connection: Connection, sql: str, output_format: str) -> bytes:
    result = connection.query(sql, output_format)
    if result.has_error():
        raise RuntimeError(result.error_message())
    return result.bytes()


class Sessions:
    """Those of ClickHouse's HTTP interface, as far as their lifetime goes. They keep no settings."""

    def __init__(self) -> None:
        self.ends: dict[str, float] = {}

    def check(self, parameters: dict[str, str]) -> None:
        session = parameters.get("session_id", "")
        if parameters.get("session_check") == "1" and time.monotonic() >= self.ends.get(session, 0):
            raise RuntimeError(f"Code: 372. DB::Exception: Session {session} not found")

    def renew(self, parameters: dict[str, str]) -> None:
        if "session_id" in parameters:
            self.ends[parameters["session_id"]] = time.monotonic() + int(parameters.get("session_timeout", 60))


def run_front(engine: Engine, port: int) -> None:
    """Serve enough of ClickHouse's HTTP interface for clickhouse-go. It has no users."""
    sessions = Sessions()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            parameters = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
            sql = (parameters.get("query", "") + self.read_body().decode()).strip()
            try:
                sessions.check(parameters)
                try:
                    status, reply = HTTPStatus.OK, engine.hello() if sql == HELLO else engine.run(sql, parameters)
                finally:
                    sessions.renew(parameters)
            except RuntimeError as error:
                status, reply = HTTPStatus.INTERNAL_SERVER_ERROR, str(error).encode()
            except UnicodeDecodeError as error:  # the engine's error quotes bytes that are not text
                status, reply = HTTPStatus.INTERNAL_SERVER_ERROR, error.object
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

        def read_body(self) -> bytes:
            if self.headers["Transfer-Encoding"] != "chunked":
                return self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return body

    class Server(ThreadingHTTPServer):
        request_queue_size = 512

    threading.stack_size(16 << 20)  # the engine runs each query on its caller's stack
    Server(("127.0.0.1", port), Handler).serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheel", type=Path, required=True, help="where the wheel is unpacked")
    parser.add_argument("--config", required=True, help="the server's main config file")
    parser.add_argument("--data", help="the data directory of the embedded engine")
    parser.add_argument("--front", type=int, help="run the embedded engine behind this port, and not the server")
    options = parser.parse_args()
    [module] = options.wheel.glob("chdb/_chdb*.so")
    if options.front:
        run_front(Engine(module, options.data, options.config), options.front)
    else:
        run_server(module, options.config)


if __name__ == "__main__":
    main()
