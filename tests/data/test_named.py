import hashlib
import pickle
import sys
import tarfile
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from sklearn.datasets import load_digits

from hyperstrip.data import named
from hyperstrip.data.images import cifar
from hyperstrip.data.images.downloads import Download, fetch
from hyperstrip.data.sources import load_data, load_named
from hyperstrip.data.summary import fingerprint
from hyperstrip.errors import InputError

PLANES = np.random.default_rng(0).integers(256, size=(6, 10, 3072), dtype=np.uint8)


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """CIFAR-10's Python layout with ten images a batch, unpacked beside its archive."""
    monkeypatch.setattr(cifar, "BATCH_ROWS", 10)
    folder = tmp_path / "cifar-10-batches-py"
    folder.mkdir()
    for name, planes in zip(cifar.BATCHES, PLANES, strict=True):
        batch = pickle.dumps({b"data": planes, b"labels": list(range(10))}, 3)
        (folder / name).write_bytes(batch.replace(b"numpy._core", b"numpy.core"))
    with tarfile.open(tmp_path / "download.tgz", "w:gz") as tar:
        tar.add(folder, folder.name)
    return tmp_path / "download.tgz"


@pytest.fixture
def server(archive, tmp_path, monkeypatch):
    """Serves the archive on loopback: whole, cut off, wrong or not at all."""
    monkeypatch.setenv("HYPERSTRIP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    content = archive.read_bytes()
    bodies = {"/whole": content, "/cut": content[:1000], "/wrong": content[::-1]}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.requests.append(self.path)
            self.send_response(200 if self.path in bodies else 404)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(bodies.get(self.path, b""))

    def download(*paths):
        urls = tuple(f"http://127.0.0.1:{http.server_port}/{path}" for path in paths)
        return Download("set.tgz", hashlib.sha256(content).hexdigest(), urls)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.download = [], download
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()


def test_digits_are_scikit_learns():
    data = load_data()
    np.testing.assert_equal((data.x, data.y), load_digits(return_X_y=True))


def test_cifar_from_its_folder_its_parent_or_its_archive(archive):
    for path in (archive, archive.parent, archive.parent / "cifar-10-batches-py"):
        data = load_data(path)
        np.testing.assert_array_equal(data.x, PLANES.reshape(60, 3, 32, 32).transpose(0, 2, 3, 1))
        assert data.test.tolist() == list(range(50, 60))


def test_a_pickle_of_anything_but_arrays_is_not_run(archive, capsys):
    class Printer:
        def __reduce__(self):
            return print, ("ran",)

    (archive.parent / "cifar-10-batches-py" / "test_batch").write_bytes(pickle.dumps(Printer()))
    with pytest.raises(InputError, match="test_batch is damaged"):
        load_data(archive.parent)
    assert capsys.readouterr().out == ""


def test_an_incomplete_copy_is_refused(archive):
    (archive.parent / "cifar-10-batches-py" / "data_batch_3").unlink()
    with pytest.raises(InputError, match="lacks CIFAR-10's data_batch_3"):
        load_named("cifar10", archive.parent)
    archive.write_bytes(archive.read_bytes()[:-2000])
    with pytest.raises(InputError, match="cut off"):
        load_data(archive)
    with pytest.raises(InputError, match=r"does not hold imagenette.*imagenette2-160\.tgz"):
        load_named("imagenette", archive.parent)


def test_a_named_set_is_downloaded_once_from_the_first_address_that_works(server, monkeypatch):
    monkeypatch.setitem(named.DOWNLOADS, "cifar10", server.download("gone", "cut", "whole"))
    assert len(load_data("cifar10").y) == len(load_named("cifar10").y) == 60
    assert server.requests == ["/gone", "/cut", "/whole"]


@pytest.mark.parametrize(("path", "why"), [("cut", "cut off"), ("wrong", "wrong checksum")])
def test_a_bad_download_is_never_kept(server, tmp_path, path, why):
    with pytest.raises(InputError, match=why):
        fetch(server.download(path))
    assert not list((tmp_path / "cache").iterdir())


def test_a_damaged_file_in_the_cache_is_replaced_or_refused(server, archive):
    fetch(server.download("whole")).write_bytes(b"damaged")
    with pytest.raises(InputError, match="the file there has the wrong checksum"):
        fetch(server.download("gone"))
    assert fetch(server.download("whole")).read_bytes() == archive.read_bytes()


def test_offline_the_message_says_which_file_goes_where(server, archive, tmp_path, monkeypatch):
    download, place = server.download("whole"), tmp_path / "cache" / "set.tgz"
    server.shutdown()
    server.server_close()
    with pytest.raises(InputError) as caught:
        fetch(download)
    assert str(caught.value).endswith(f"Fetch {download.urls[0]} and save it as {place}")
    monkeypatch.setitem(sys.modules, "pooch", None)
    archive.rename(place)
    assert fetch(download) == place


@pytest.mark.slow
def test_real_cifar_is_the_same_in_both_layouts_and_held_once(real_images):
    tracemalloc.start()
    data = load_named("cifar10", real_images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.x.nbytes
    assert (data.classes[data.y[0]], data.x[0, 0, 0].tolist()) == ("frog", [59, 62, 63])
    assert fingerprint(load_data(real_images / "cifar-10-batches-py")) == fingerprint(data)


def test_real_imagenette_by_name_and_as_a_folder(real_images, tmp_path):
    with tarfile.open(tmp_path / "imagenette2-160.tgz", "w:gz", compresslevel=0) as tar:
        tar.add(real_images / "imagenette2-160", "imagenette2-160")
    data = load_named("imagenette", tmp_path)
    assert (data.x.shape, len(data.test), data.classes[0]) == ((550, 64, 64, 3), 150, "tench")
    assert fingerprint(load_data(real_images / "imagenette2-160")) == fingerprint(data)
