import os
import tracemalloc

import pytest

from router.errors import BadDataError, Exit
from router.system.files import file_hash, small_text


def huge(path):
    path.write_text("Be brief.")
    os.truncate(path, 3 * 2**30)
    return path


def test_a_huge_file_is_never_read_whole(tmp_path):
    path = huge(tmp_path / "big")
    tracemalloc.start()
    text, before = small_text(path), file_hash(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text == "Be brief." and peak < 2**24
    assert file_hash(path) == before
    os.utime(path, (1, 1))
    assert file_hash(path) != before


@pytest.mark.parametrize("name", ["CLAUDE.md", "AGENTS.md"])
def test_a_huge_rule_file_is_refused_before_a_cli_reads_it(stage, stand_in, dispatch, name):
    stand_in("open('started', 'w'); finish()")
    huge(stage.project / name)
    run = dispatch("opus")
    assert run.exit_code == Exit.BAD_DATA and name in run.receipt.failure.message
    assert not (stage.project / "started").exists()


def test_a_phase_does_not_copy_a_huge_rule_file(project):
    project.plan("03-01")
    project.commit()
    huge(project.path / "CLAUDE.md")
    with pytest.raises(BadDataError, match=r"CLAUDE\.md is too large"):
        project.run()
    assert project.is_tidy()
