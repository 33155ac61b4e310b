"""Finding a phase, and reading its plans as people and models write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts import front_matter
from router.engine.task import covers
from router.errors import BadDataError, ModelbindError
from router.gsd.phases import Phase, find_phase, natural
from router.gsd.plans import objection, read_plans, stems, summary_names

FOLDERS = ["03-auth", "03.1-fix", "CK-12A-ui", "codenexus-04.5-sentrux", "07-a", "07-b", "30-x"]
CLEAN = "---\nwave: 2\ndepends_on: [08, 03-01]\nautonomous: false\nfiles_modified: [a.py]\n---\nx\n"


@pytest.fixture
def planning(tmp_path):
    for name in FOLDERS:
        (tmp_path / "phases" / name).mkdir(parents=True)
    return tmp_path


@pytest.fixture
def read(tmp_path):
    def one(text):
        (tmp_path / "03-02-PLAN.md").write_bytes(text if type(text) is bytes else text.encode())
        return read_plans(tmp_path, Phase(tmp_path, "03", ""))[0]

    return one


@pytest.mark.parametrize(
    ("typed", "folder"),
    [
        *((typed, "03-auth") for typed in ("3", "03", "CK-03", "03-auth", "auth", "Phase 3")),
        (".planning/phases/03-auth/", "03-auth"),
        ("3.1", "03.1-fix"),
        *((typed, "CK-12A-ui") for typed in ("12a", "ck-12A")),
        ("4.5", "codenexus-04.5-sentrux"),
        ("07-b", "07-b"),
    ],
)
def test_a_phase_is_found_by_any_of_its_names(planning, typed, folder):
    assert find_phase(planning, typed).directory.name == folder


def test_an_ambiguous_number_names_the_candidates(planning):
    with pytest.raises(ModelbindError, match="07-a or 07-b"):
        find_phase(planning, "7")


def test_a_missing_phase_says_where_it_is(planning):
    (planning / "workstreams/web/phases/09-ui").mkdir(parents=True)
    with pytest.raises(ModelbindError) as refusal:
        find_phase(planning, "9")
    assert "--ws web" in refusal.value.failure.fix


def test_phases_sort_as_in_gsd():
    assert sorted(["13", "12A", "2", "12.1", "12"], key=natural) == ["2", "12", "12.1", "12A", "13"]


def test_only_plans_are_plans():
    names = ["PLAN.md", "03-01-a-PLAN.md", "03-02-plan.md", "72-PLAN-CHECK.md", "test-plan.md"]
    assert sorted(stems([*names, "._03-01-PLAN.md"], "PLAN")) == ["03-01-a", "03-02", "PLAN"]


def test_a_summary_counts_by_stem_or_by_an_unambiguous_short_id():
    plans = ["03-01-auth", "03-02-W0", "03-02-W1", "PLAN"]
    names = ["03-01-SUMMARY.md", "03-02-W0-SUMMARY.md", "03-02-SUMMARY.md", "SUMMARY.md"]
    assert summary_names(plans, names).keys() == {"03-01-auth", "03-02-W0", "PLAN"}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("\n", "  \n\n"),
        "# Plan two\n\n" + CLEAN,
        CLEAN.replace("\n", "\n  "),
        CLEAN.replace("\nautonomous", "\n  autonomous"),
        CLEAN.replace("depends_on: ", "Depends-On:").replace("false", "False # a checkpoint"),
        CLEAN.replace(" [08, 03-01]", "\n- 08\n# why\n- '03-01'  # schema"),
        CLEAN.replace(" [08, 03-01]", '\n\t- "08"\n\t- 03-01'),
        CLEAN.replace("[08, 03-01]", "[\n  08,\n  03-01,\n]"),
        CLEAN.replace("[08, 03-01]", "08, 03-01").replace("wave: 2", 'wave: "02"'),
        CLEAN.replace("wave", 'must_haves:\n  wave: 9\n  truths:\n  - "a\\.b" x: y: [\nwave'),
        CLEAN.encode() + b"caf\xe9",
    ],
)
def test_a_plan_reads_the_same_however_it_was_saved(read, text):
    plan = read(text)
    assert (plan.wave, plan.depends_on, plan.autonomous) == ("2", ("08", "03-01"), False)
    assert plan.task.files == ("a.py",)


@pytest.mark.parametrize("text", ["<objective/>", "# Title\n\n---\n\nProse.", "---\n---\n"])
def test_a_plan_needs_no_front_matter(read, text):
    assert (read(text).wave, read(text).autonomous) == (None, True)


@pytest.mark.parametrize(
    "value",
    [
        " [app/[id]/page.tsx, *.md, ./src/ (new)]",
        "\n  - app/[id]/page.tsx\n  - *.md\n  - src/ (note: all of it)",
        '\n  - "app\\\\[id]\\\\page.tsx"\n  - `*.md`\n  - src  # new',
    ],
)
def test_paths_need_no_quotes(read, value):
    assert read(f"---\nfiles_modified:{value}\n---").task.files == (
        "app/[id]/page.tsx",
        "*.md",
        "src",
    )


def test_only_a_star_is_a_wildcard():
    assert covers("src/**/*.py", "src/a.py") and covers("app/[id]/*", "app/[id]/x")
    assert not covers("app/[id]/*", "app/i/x") and not covers("src", "src2/a")


@pytest.mark.parametrize(
    "line",
    [
        "depends_on: [03-01",
        "depends_on: {plan: 03-01}",
        "depends_on:\n  - plan: 03-01",
        "wave: soon",
        "wave: [1, 2]",
        "autonomous: maybe",
        "files_modified: " + "[" * 100_000,
        "depends_on:\n" + "- " * 100_000,
        "model: *alias",
    ],
    ids=lambda line: line[:30],
)
def test_an_unreadable_scheduling_key_is_refused_with_file_and_line(read, line):
    with pytest.raises(BadDataError, match=r"03-02-PLAN\.md:3 ") as refusal:
        read(f"---\nphase: 3\n{line}\n---\n")
    assert refusal.value.exit_code == 65 and refusal.value.failure.fix


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n\t\n", "is empty"),
        (b"---\nwave: 1\n", "never ends"),
        (b"---\nwave: 1\nwave: 2\n---", "set twice"),
        (b"x" * (front_matter.MAX_FILE_BYTES + 1), "larger than 4 MB"),
    ],
    ids=["utf-16", "empty", "blank", "unclosed", "twice", "huge"],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, data, cause):
    with pytest.raises(BadDataError, match=cause):
        read(data)


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("## Self-Check: FAILED", True),
        ("**Self-check:** \u274c Failed", True),
        ("## Self-Check\n\nFAILED: a file is missing", True),
        ("## Self-Check: PASSED\nNo `Self-Check: FAILED` marker.", False),
        ("## Self-Check\n\n- Failing tests were fixed\n- Failed: 0", False),
        ("---\nstatus: Halted  # gate\n---", True),
    ],
)
def test_a_summary_may_speak_against_its_plan(tmp_path, text, objects):
    (tmp_path / "SUMMARY.md").write_text(text)
    assert bool(objection(tmp_path / "SUMMARY.md")) == objects


@given(st.text("[]{}-:,#'\"*&!|>?\\ \n\tab01", max_size=30))
def test_any_value_is_read_or_refused(value):
    try:
        items = front_matter.parse(f"---\nkey:{value}\n---", "f").items("key", "")
    except BadDataError as error:
        assert error.failure.where.line
    else:
        assert all(type(item) is str and item for item in items)
