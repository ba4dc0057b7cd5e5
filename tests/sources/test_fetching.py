import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import wardround
from wardround import WardroundError
from wardround.sources.fetching import DEMOS, _check_whole, _read_sums

FILES = {"LICENSE.txt": b"Open", "icu/chart events.csv.gz": b"rows"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A release's folder, the address that serves it, and the paths that were asked for."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("wardround.sources.fetching._PAUSES", (0, 0, 0))
    release, asked = tmp_path / "site" / DEMOS["eicu-demo"], []
    (release / "icu").mkdir(parents=True)
    for name, content in FILES.items():
        (release / name).write_bytes(content)
    sums = (f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in FILES.items())
    (release / "SHA256SUMS.txt").write_text("".join(sums))

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, target):
            is_cut = (release / "cut").exists() and asked.count("SHA256SUMS.txt") <= int((release / "cut").read_text())
            target.write(source.readline() if is_cut else source.read())

        def log_message(self, *_):
            asked.append(self.path.rpartition("/")[2])

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield release, f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_a_wrong_file_is_not_kept_and_a_rerun_fetches_only_it(site, tmp_path):
    (release, address, asked), out = site, tmp_path / "demo"
    (release / "icu/chart events.csv.gz").write_bytes(b"ro")
    with pytest.raises(WardroundError, match="does not match its checksum"):
        wardround.fetch("eicu-demo", out, mirror=address)
    assert not list((out / "icu").iterdir())
    (release / "icu/chart events.csv.gz").write_bytes(b"rows")
    wardround.fetch("eicu-demo", out, mirror=address)
    assert {name: (out / name).read_bytes() for name in FILES} == FILES
    assert asked.count("LICENSE.txt") == 1
    assert not [path for path in (out, *out.rglob("*")) if path.stat().st_mode & 0o077]


def test_what_cannot_be_fetched_leaves_nothing(site, tmp_path):
    release, address, _ = site
    (release / "SHA256SUMS.txt").write_text(f"{'0' * 64} ../elsewhere\n")
    for name, words in (("eicu-demo", "no list of a release"), ("mimic-iv-demo", "404"), ("eicu", "no demo 'eicu'")):
        with pytest.raises(WardroundError, match=words):
            wardround.fetch(name, tmp_path / "demo", mirror=address)
        assert not (tmp_path / "demo").exists()
    with pytest.raises(WardroundError, match="did not write"):
        wardround.fetch("eicu-demo", release, mirror=address)


def test_a_list_that_was_cut_at_a_lines_end_is_fetched_again(site, tmp_path):
    release, address, asked = site
    (release / "cut").write_text("3")
    with pytest.raises(WardroundError, match="cut short, at 77 of"):
        wardround.fetch("eicu-demo", tmp_path / "demo", mirror=address)
    asked.clear()
    (release / "cut").write_text("2")
    wardround.fetch("eicu-demo", tmp_path / "demo", mirror=address)
    assert {name: (tmp_path / "demo" / name).read_bytes() for name in FILES} == FILES


def test_a_list_without_the_tables_is_no_whole_release(site, tmp_path, monkeypatch):
    with pytest.warns(wardround.WardroundWarning, match="does not list the tables .*patient.*incomplete"):
        wardround.fetch("eicu-demo", tmp_path / "demo", mirror=site[1])
    monkeypatch.setattr("wardround.sources.fetching.PHYSIONET", site[1])
    with pytest.raises(WardroundError, match="may have been cut short"):
        wardround.fetch("eicu-demo", tmp_path / "demo")


@pytest.mark.parametrize("name", DEMOS)
def test_the_real_lists_are_whole(data, name):
    _check_whole(name, "", _read_sums("", (data / name / "SHA256SUMS.txt").read_text()), is_mirror=False)
