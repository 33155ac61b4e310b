"""Parallel plans all tick REQUIREMENTS.md and add to deferred-items.md."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.engine.workspace.line_merge import merge_lines
from tests.gsd.project import DO_IT, PHASE, plan_of, states

REQUIREMENTS, DEFERRED = ".planning/REQUIREMENTS.md", f"{PHASE}/deferred-items.md"
TEXT = """- [{0}] **AUTH-01**: Log in
- [{0}] **AUTH-02**: Log out

| Requirement | Phase | Status |
|---|---|---|
| AUTH-01 | Phase 3 | {1} |
| AUTH-02 | Phase 3 | {1} |

"""
FOOTER = "*Last updated: after {}*\n"
TICK = f"""
own, file = 'AUTH-' + name[-2:], Path('{REQUIREMENTS}')
text = file.read_bytes().decode().replace('[ ] **' + own, '[x] **' + own)
text = text.replace(own + ' | Phase 3 | Pending', own + ' | Phase 3 | Complete')
file.write_bytes(text.replace('planning', name).encode())
with open('{DEFERRED}', 'a') as items:
    items.write(('' if items.tell() else '# Deferred\\n') + f'\\n## From {{name}}\\n- open\\n')
signal(name); wait_for('03-01'); wait_for('03-02')
"""


def merged(*texts):
    """Each text has its lines between slashes."""
    return merge_lines(*(text.replace("/", "\n").encode() for text in texts)).decode()


@pytest.mark.parametrize(
    ("original", "first", "second", "expected"),
    [
        ("[ ] a1/[ ] a2/", "[x] a1/[ ] a2/", "[ ] a1/[x] a2/", "[x] a1/[x] a2/"),
        ("[ ] a1/[ ] a2/", "[x] a1/[x] a2/", "[ ] a1/[x] a2/new/", "[x] a1/[x] a2/new/"),
        ("[ ] a1/", "a new line/[x] a1/", "[x] a1/", "a new line/[x] a1/"),
        ("[ ] a1/", "[x] a1/", "[ ] a1 (in part)/", "[x] a1 (in part)/"),
        ("after one/", "after two/", "after six/", "after two/after six/"),
        ("a/[ ] gone/", "a/", "a/[x] gone/", "a/[x] gone/"),
        ("a/gone/b/", "a/b/", "a/gone/b/c/", "a/b/c/"),
        ("", "# T//## a/- open/", "# T//## b/- open/", "# T//## a/- open//## b/- open/"),
        ("", "|h|/|-|/|a|/", "|h|/|-|/|b|/", "|h|/|-|/|a|/|b|/"),
        ("# T/", "# T/a/b/", "# T/b/", "# T/a/b/"),
        ("last", "last/a", "last/b", "last/a/b/"),
        ("\ufeffa\r/", "\ufeffa\r/b\r/", "a/c/", "\ufeffa\r/b\r/c\r/"),
    ],
)
def test_both_sides_changes_are_kept(original, first, second, expected):
    assert merged(original, first, second) == expected.replace("/", "\n")


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from("ab--")), max_size=12))
def test_any_ticks_and_additions_merge_to_their_union(edits):
    def text(sides):
        lines = ["# Requirements"]
        for at, (by_a, by_b, adder) in enumerate(edits):
            is_ticked = (by_a and "a" in sides) or (by_b and "b" in sides)
            lines.append(f"- [{'x' if is_ticked else ' '}] **R-{at:02}**: works")
            lines += [f"  - a note on R-{at:02}"] * (adder in sides)
        return "\n".join([*lines, ""])

    assert merged(text(""), text("a"), text("b")) == text("ab")


@pytest.mark.parametrize("planning", ["committed", "ignored", "commit_docs off"])
def test_parallel_plans_both_merge(project, planning):
    before = TEXT.format(" ", "Pending") + FOOTER.format("planning")
    project.write(REQUIREMENTS, before.replace("\n", "\r\n"))
    if planning == "ignored":
        project.write(".gitignore", ".planning/\n")
    elif planning == "commit_docs off":
        project.configure(commit_docs=False)
        project.write(DEFERRED, "# Deferred\n")
    for name in ("03-01", "03-02"):
        project.plan(name, TICK + DO_IT)
    project.commit()
    report = project.run()
    assert report.exit_code == 0 and project.is_tidy()
    text, items = project.read(REQUIREMENTS), project.read(DEFERRED)
    order = sorted(["03-01", "03-02"], key=items.index)
    assert text == TEXT.format("x", "Complete") + "".join(map(FOOTER.format, order))
    assert (project.path / REQUIREMENTS).read_bytes() == text.replace("\n", "\r\n").encode()
    assert items == "# Deferred\n" + "".join(f"\n## From {name}\n- open\n" for name in order)
    assert not [*project.path.rglob("*.from-*"), *project.path.rglob("originals")]
    assert planning == "commit_docs off" or project.status == []


def test_a_conflict_in_code_still_fails(project):
    project.write(REQUIREMENTS, TEXT.format(" ", "Pending"))
    for name in ("03-01", "03-02"):
        project.plan(name, f"{TICK}write('docs/REQUIREMENTS.md'); {DO_IT}")
    project.commit()
    report = project.run()
    (failed,) = [name for name, status in states(report).items() if status != "done"]
    assert plan_of(report, failed).failure.message.endswith("merged work in docs/REQUIREMENTS.md")
    assert project.read(REQUIREMENTS).count("[x]") == 1


def test_a_plan_that_is_resumed_keeps_the_items_that_it_wrote(project):
    project.write(".gitignore", ".planning/\n")
    project.plan("03-01", f"write('{DEFERRED}', '- mine') if once() else exec({DO_IT!r})")
    project.commit()
    assert project.run().exit_code == 1
    project.write(DEFERRED, "- theirs\n")
    assert project.run().exit_code == 0
    assert project.read(DEFERRED) == "- theirs\n- mine\n"
