import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from router.skills import yaml_list

KEY = ("skills", "external_dirs")
LAYOUTS = [
    "",
    "# only a comment\n",
    "model: x  # mine\n",
    "---\nmodel:\n    default: x\n\n# the end\n",
    "  indented: 1\n",
    "soul: |\n  be kind\n\n  and brief\nmodel: x\n",
    "skills:\n",
    "skills: ~\nmodel: x\n",
    "skills: {}\n",
    "skills:   # mine\n    # about nudges\n    nudge: 15\nmodel: x\n",
    "skills:\n  external_dirs:\n",
    "skills:\n  external_dirs:   # none yet\n  nudge: 1\n",
    "skills:\n  external_dirs: null\n",
    "skills:\n  external_dirs: ''\n",
    "skills:\n  external_dirs: ~/one  # mine\n",
    "skills:\n  external_dirs: []\nother:\n  external_dirs: []\n",
    "skills:\n  external_dirs: [ /a,'/b' , ]  # mine\n",
    "skills:\n  external_dirs:\n  - /a  # first\n  # - /off\n  - /b-c  # last\n\nmodel: é\n",
    "skills:\n    external_dirs:\n        -   /a\n",
    '{\n  "model": {"default": "x"}\n}\n',
    "model:\n  reasoning: True\n  fallback: null\ntoolsets: [ web, terminal ]\n",
    "a:\n  args:\n  - x\nb:\n  args:\n    - y\nsoul: a long line\n  that was folded\n",
    "base: &base {a: 1}\nmodel:\n  <<: *base\n",
]
PATHS = st.text("/ab #:-,[]'\"\\é😀", min_size=1).map("/".__add__)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("saved", ["plain", "windows", "unterminated"])
def test_an_item_is_added_and_removed_byte_for_byte(layout, saved):
    windows = "\ufeff" + layout.replace("\n", "\r\n")
    original = {"plain": layout, "windows": windows, "unterminated": layout.rstrip("\n")}[saved]
    text, splice = yaml_list.make_list(original, KEY)
    text = yaml_list.add(yaml_list.add(text, KEY, "/x"), KEY, "/y")
    assert yaml.safe_load(text)["skills"]["external_dirs"][-2:] == ["/x", "/y"]
    assert text.count("#") == original.count("#")
    text = yaml_list.remove(yaml_list.remove(text, KEY, "/x"), KEY, "/y")
    assert (yaml_list.unmake_list(text, KEY, splice) if splice else text) == original


@given(st.sampled_from(LAYOUTS), PATHS)
def test_any_path_stays_one_string(layout, path):
    before, _ = yaml_list.make_list(layout, KEY)
    after = yaml_list.add(before, KEY, path + "/skills")
    assert yaml.safe_load(after)["skills"]["external_dirs"][-1] == path + "/skills"
    assert yaml_list.remove(after, KEY, path + "/skills") == before


@pytest.mark.parametrize(
    "text",
    [
        "a: [",
        "day: 2026-13-45",
        "- a list",
        "skills: 5",
        "skills:\n  external_dirs: {a: 1}",
        "a: &x {b: 1}\nskills: *x",
    ],
)
def test_a_file_that_cannot_be_edited_safely_is_refused(text):
    with pytest.raises(yaml_list.UneditableError):
        yaml_list.make_list(text, KEY)
