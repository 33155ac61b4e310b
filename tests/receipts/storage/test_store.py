import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import receipts
from receipts import ReceiptError, Store
from receipts.storage.store import MAX_RECEIPT_BYTES, new_id, short_id, write_atomically
from tests.receipts.samples import failed, receipt


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_saved_receipt_comes_back_by_either_id(store):
    path = store.save(original := receipt())
    assert receipts.load(path) == store.get(original.id) == original
    assert store.get(short_id(original.id).upper()) == original


def test_the_store_ignores_itself_in_git(store, tmp_path):
    store.save(receipt())
    git = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}}
    subprocess.check_output(["git", "init", "-q"], **git)
    assert subprocess.check_output(["git", "status", "--porcelain"], **git) == b""


def test_secrets_do_not_reach_the_disk(store):
    path = store.save(receipt(**failed("refused s3cr3t-value")), {"MY_TOKEN": "s3cr3t-value"})
    assert "s3cr3t" not in path.read_text()


def test_receipts_come_newest_first(store):
    for second in range(70):
        store.save(receipt(second * 37 % 70))
    assert [found.id for found in store] == [receipt(second).id for second in range(69, -1, -1)]


def test_new_ids_sort_by_time():
    first, second = new_id(), new_id()
    assert first != second
    assert first.partition("-")[0] <= second.partition("-")[0]


def test_reading_creates_nothing(store, tmp_path):
    assert list(store) == []
    with pytest.raises(ReceiptError, match="no receipts have the id"):
        store.get("0123abcd")
    assert list(tmp_path.iterdir()) == []


def test_an_id_cannot_name_a_file_elsewhere(store):
    with pytest.raises(ReceiptError, match="not a receipt id"):
        store.get("../../package")


def test_a_failed_write_leaves_the_old_receipt(store, monkeypatch):
    path = store.save(receipt(outcome="running"))

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        store.save(receipt())
    assert receipts.load(path).outcome == "running"
    assert list(store.folder.iterdir()) == [path]


def test_a_replaced_file_keeps_its_mode(store):
    store.save(receipt()).chmod(0o660)
    assert store.save(receipt()).stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize(
    ("content", "stored"), [("é\r\n", b"\xc3\xa9\r\n"), (b"\xff\r\n", b"\xff\r\n")]
)
def test_text_and_bytes_are_written_exactly_and_folders_are_made(tmp_path, content, stored):
    path = tmp_path / "new" / "folder" / "file"
    write_atomically(path, content)
    assert path.read_bytes() == stored
    assert list(path.parent.iterdir()) == [path]


def test_concurrent_writers_lose_nothing(store):
    with ThreadPoolExecutor(64) as pool:
        paths = set(pool.map(lambda _: store.save(receipt(id=new_id())), range(64)))
    assert len(paths) == len(list(store)) == 64


def test_a_receipt_reads_the_same_after_an_editor_saved_it(store):
    path = store.save(receipt())
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert receipts.load(path) == receipt()


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"", "EOF"),
        (b'{"schema": 1, "id": "a', "EOF"),
        (b"[]", "object"),
        (b'{"name": "a package"}', "id: Field required"),
        (b"[" * 100_000, "recursion limit"),
        (b" " * (MAX_RECEIPT_BYTES + 1), "limit of 16 MB"),
        (receipt().model_dump_json().encode("utf-16"), "Invalid JSON"),
        (receipt(duration_s=1e308).model_dump_json().encode(), "out of range"),
        (receipt(started_at="0001-01-01T00:00+23:00").model_dump_json().encode(), "out of range"),
    ],
    ids=["empty", "cut", "list", "other", "deep", "huge", "utf-16", "endless", "ancient"],
)
def test_a_damaged_file_is_named_and_hides_no_other(store, content, why):
    store.save(receipt())
    (bad := store.folder / "bad.json").write_bytes(content)
    with pytest.raises(ReceiptError, match=f"bad.json: .*{why}") as raised:
        receipts.load(bad)
    assert raised.value.failure.exit_code == 65
    assert list(store) == [receipt()]


def test_a_newer_schema_asks_for_an_upgrade(tmp_path):
    (path := tmp_path / "new.json").write_text('{"id": [], "schema": 2}')
    with pytest.raises(ReceiptError, match=r"has schema 2.*reads up to 1") as raised:
        receipts.load(path)
    assert raised.value.failure.fix == "upgrade modelbind"


def test_fields_added_later_within_a_schema_are_ignored(tmp_path):
    document = receipt().model_dump(mode="json") | {"added": 1}
    (path := tmp_path / "later.json").write_text(json.dumps(document))
    assert receipts.load(path) == receipt()


def test_importing_the_package_loads_nothing_else():
    program = "import sys, receipts; print([m for m in sys.modules if 'pydantic' in m])"
    assert subprocess.check_output([sys.executable, "-c", program]).strip() == b"[]"
