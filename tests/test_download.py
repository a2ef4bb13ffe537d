import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from textshield.schemas.errors import InputError
from textshield.training.download import Source, download, sources
from tiny_data import write_tiny_data


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "mirror/owner/name/abc").mkdir(parents=True)
    (folder / "词 典:1.txt").write_bytes(b"rows")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "mirror")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def source(content=b"rows", path="词 典:1.txt"):
    return Source("set/rows.txt", "owner/name", "abc", path, hashlib.sha256(content).hexdigest())


def test_a_file_is_fetched_once(tmp_path, mirror):
    assert [download([source()], tmp_path / "data", mirror) for _ in range(2)] == [1, 0]
    assert (tmp_path / "data/set/rows.txt").read_bytes() == b"rows"


@pytest.mark.parametrize(("wanted", "cause"), [(source(b"other"), "SHA-256"), (source(path="gone"), "404")])
def test_a_wrong_or_missing_file_is_named_and_not_kept(tmp_path, mirror, wanted, cause):
    with pytest.raises(InputError, match=rf"set/rows\.txt.*{cause}"):
        download([wanted], tmp_path / "data", mirror)
    assert not (tmp_path / "data/set/rows.txt").exists()


def test_every_file_that_training_reads_has_a_source(tmp_path):
    read = {str(path.relative_to(tmp_path)) for path in write_tiny_data(tmp_path).rglob("*") if path.is_file()}
    assert read <= {source.file for source in sources()}
