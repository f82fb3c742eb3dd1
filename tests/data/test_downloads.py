"""Downloads from a loopback server that simulates each kind of failure."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from faircore.data import downloads
from faircore.errors import InputError
from helpers.server import find_free_port

CONTENT = b"id,group\n" * 1000


class FaultyHandler(BaseHTTPRequestHandler):
    """Responds with the behaviour named by the last component of the path."""

    def do_GET(self):
        behaviour = self.path.rpartition("/")[2]
        if behaviour == "forbidden":
            return self.send_error(403)
        if behaviour != "silent":
            self.send_response(200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"complete": CONTENT, "altered": CONTENT.upper()}.get(behaviour, CONTENT[:99]))
        if behaviour in ("silent", "stalled"):
            self.rfile.read()
        return None


@pytest.fixture
def fetch_by_name(tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRCORE_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "user_cache_path", lambda _: tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{server.server_port}")
        blob_id = downloads.compute_blob_id(CONTENT)
        yield lambda name: downloads.fetch_file("nba", downloads.PinnedFile("owner", "commit", name, blob_id))
        server.shutdown()


def test_download_leaves_only_the_complete_file(fetch_by_name):
    path = fetch_by_name("complete")
    assert path.read_bytes() == CONTENT
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("forbidden", "403 Forbidden"),
        ("silent", "stalled"),
        ("stalled", "stalled"),
        ("truncated", "cut off"),
        ("altered", "checksum"),
    ],
)
def test_failed_download_names_the_cause_and_leaves_no_file(
    fetch_by_name, tmp_path, monkeypatch, behaviour, reason
):
    if reason == "stalled":
        monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.2)
    with pytest.raises(InputError, match=f"{reason}.*FAIRCORE_DATA"):
        fetch_by_name(behaviour)
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_refused_connection_names_the_cause(fetch_by_name, monkeypatch):
    monkeypatch.setattr(downloads, "BASE_URL", f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(InputError, match="the connection failed"):
        fetch_by_name("complete")
