import base64
import io
import json
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts import Receipt, ReceiptError, Store, verify
from receipts.redaction.terminal import inert
from receipts.storage import job_log
from receipts.storage.sources import read
from receipts.storage.store import MAX_RECEIPT_BYTES
from tests.receipts.samples import call, failed, id_at, in_phase, receipt

LONG = receipt(calls=[call("gpt-5.5", request_id=id_at(n * 977)) for n in range(400)])


def entries(log):
    return list(job_log.read(io.StringIO(log, newline=None), "job.log"))


@pytest.mark.parametrize(
    "line",
    [
        "{}\n",
        "2026-03-14T09:00:00.1234567Z {}\r\n",
        "agents\tRun the phase\t2026-03-14T09:00:00.1234567Z {}\n",
        "2026-03-14T09:00:00.123456Z 01E \x1b[0K{}\x1b[0;m\n",
        "[2026-03-14T09:00:00.123Z] {}  \n\nanother step's output\n",
    ],
    ids=["plain", "github", "gh-run-view", "gitlab", "interleaved"],
)
def test_receipts_come_back_from_a_log(line):
    frames = f"{job_log.frame(LONG)}\n{job_log.frame(receipt(1))}".splitlines()
    assert len(frames) > 2
    assert entries("".join(map(line.format, frames))) == [LONG, receipt(1)]


def test_only_framed_lines_count():
    assert entries(receipt().model_dump_json()) == []


@given(st.text(max_size=5), st.sampled_from(["", "\x1b[0m", "\x00", "\r"]), st.integers(0, 20))
def test_relayed_text_never_forms_a_frame(before, filler, at):
    frame = job_log.frame(receipt())
    forged = before + frame[:at] + filler + frame[at:]
    assert entries(inert(forged)) == entries(json.dumps({"answer": forged})) == []


@pytest.mark.parametrize(
    "damage",
    [
        lambda lines: lines[:-1],
        lambda lines: lines[1:],
        lambda lines: [*lines[:-1], lines[-1][:-8]],
        lambda lines: [lines[0][:200] + "***" + lines[0][210:], *lines[1:]],
        lambda lines: [lines[0][:30]],
    ],
    ids=["no-end", "no-start", "cut", "masked", "cut-head"],
)
def test_a_damaged_frame_is_reported_with_its_line(damage):
    log = "\n".join(["start", *damage(job_log.frame(LONG).splitlines()), job_log.frame(receipt(1))])
    found = entries(log)
    assert [entry for entry in found if isinstance(entry, Receipt)] == [receipt(1)]
    assert any(str(entry).startswith("job.log:2: not a readable") for entry in found)


def test_a_frame_that_inflates_past_the_limit_is_refused():
    bomb = base64.b64encode(zlib.compress(b" " * (MAX_RECEIPT_BYTES + 100))).decode()
    (error,) = entries(f'modelbind-receipt "a" 1/1 {bomb}')
    assert "limit of 16 MB" in str(error)


def test_a_frame_hides_no_secret_from_the_runners_masking():
    frame = job_log.frame(receipt(**failed("saw s3cr3t-value")), {"A_TOKEN": "s3cr3t-value"})
    assert entries(frame)[0].failure.message == "saw [redacted]"


@pytest.mark.parametrize(
    ("environ", "printed"), [({}, 0), ({"CI": "false"}, 0), ({"CI": "True"}, 1)]
)
def test_receipts_are_announced_in_ci_alone(capsys, environ, printed):
    job_log.announce(receipt(), environ)
    out, err = capsys.readouterr()
    assert out == ""
    assert len(entries(err)) == err.count("gsd-executor on gpt-5.5: succeeded") == printed


def test_downloads_from_several_jobs_are_one_set(tmp_path):
    one, two = (receipt(n, phase=in_phase(f"03-0{n}", n, expected=[f"03-0{n}"])) for n in (1, 2))
    Store(tmp_path / "jobs/a").save(one)
    (tmp_path / "jobs/a/package.json").write_text("{}")
    Store(tmp_path / "jobs/b").save(two.model_copy(update={"outcome": "running"}))
    assert not verify(tmp_path / "jobs", project=tmp_path, phase=3)
    log = f"{job_log.frame(one)}\n{job_log.frame(two)}\n".encode()
    (tmp_path / "jobs/3_Run.txt").write_bytes(b"\xef\xbb\xbf" + log + b"\xff binary \x00")
    assert sorted(r.id for r in read([tmp_path / "jobs"], Store(tmp_path))) == [one.id, two.id]
    assert verify(tmp_path / "jobs", project=tmp_path, phase=3).passes == 2


@pytest.mark.parametrize("name", ["absent", "empty", "silent.log"])
def test_a_source_with_no_receipts_fails_the_gate(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "silent.log").write_text("nothing ran\n")
    good = Store(tmp_path).save(receipt())
    assert verify(good, tmp_path / name, project=tmp_path).exit_code == 76
    assert isinstance(next(read([tmp_path / name], Store(tmp_path))), ReceiptError)
