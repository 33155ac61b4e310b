import json
import re
import string
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from receipts.redaction.patterns import _WORD_START, ALL_PATTERNS
from receipts.redaction.redact import MASK, Redactor, redact, redacted
from tests.receipts.samples import call, failed, receipt

# Built from parts, so that no secret scanner takes this file for a leak.
BODY = "Zq7" + "x9Kd2mVb8T" * 4
KEYS = [
    prefix + BODY
    for prefix in (
        *("sk-", "sk-ant-api03-", "sk-ant-oat01-", "sk-proj-", "sk-or-v1-", "ghp_", "github_pat_"),
        *("glpat-", "xoxb-", "AIza", "ya29.", "hf_", "npm_", "sk_live_", "eyJhbGciOi.eyJ."),
    )
]
PLACES = [
    "password={}",
    "DB_PASSWORD = '{}'",
    "Password: {}",
    '{{"client_secret": "{}"}}',
    '{{"accessToken":"{}"}}',
    r'"{{\"api_key\": \"{}\"}}"',
    "x-api-key: {}",
    "Authorization: Bearer {}",
    "authorization: Basic {}",
    "Proxy-Authorization: Negotiate {}",
    "{{'Authorization': 'token {}'}}",
    "Cookie: theme=dark; sid={}",
    'Set-Cookie: a="b"; sid="{}"; HttpOnly',
    "https://user:{}@example.com/repo.git",
    "https://{}@example.com/repo.git",
    "postgres://app:p@ss{}@db:5432/app",
    "amqp://app:a/b{}@queue/",
    "redis://:{}@cache",
    "https://example.com/v1?alt=sse&key={}",
    "https://example.com/o?X-Amz-Signature={}&a=b",
    "Server=db;Uid=app;Pwd={};",
    "AccountName=a;AccountKey={}==;",
    "login --password {} --verbose",
    "gh --auth-token={}",
    "export AWS_SECRET_ACCESS_KEY={}",
    "//registry.example.com/:_authToken={}",
    "curl -s -u admin:{} example.com",
    "mysqldump -uroot -p{} shop",
    "  DB_PASS: {}",
    "<password>{}</password>",
    "machine example.com login me password {}",
    "jdbc:oracle:thin:app/{}@db:1521",
    "https://hooks.slack.com/services/T0/B0/{}",
    "-----BEGIN RSA PRIVATE KEY-----\nMIIE\n{}\nAB==\n-----END RSA PRIVATE KEY-----",
]
INNOCENT = [
    "claude-opus-4-7 gpt-5.4-mini us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "hermes/openrouter/deepseek/deepseek-v3 claude-opus-4-7[1m] claude-3-5-haiku@20241022",
    "mysql -u root -p --port 3306 shop; <password>${env.DB}</password>",
    "merged 5f2c9e1ab7d04c3e8a6b1f0d9c7e5a3b2d4f6081",
    "/srv/app/src/auth/token.py:12: error in tasks/task-0123456789abcdef0123.md",
    "PWD=/srv/app ssh://git@example.com/a.git http://localhost:8080/@scope/package",
    '{"input_tokens": 1200, "init_token": "opus", "legacy_token": "gpt-5.5"}',
    "def login(password: str, token: None):\n    token = read_token(path)",
    "api_key: ${API_KEY}, unexpected token: else, Bearer authentication is required.",
    "pass --api-key or log in; if token == other; branch sk-learn-pipeline-for-models",
    "It begins with -----BEGIN PRIVATE KEY----- and goes on from there.",
    "-----END RSA PRIVATE KEY-----\nDone.",
    "Missing credentials: run `codex login`. OPENAI_API_KEY: withheld, since a login exists",
    'credentials: ~/.aws/credentials, CREDENTIALS=/etc/app/key.json, {"token": "gpt-5.5"}',
]

secrets = st.text(string.ascii_letters + string.digits, min_size=12, max_size=40).map("Q7{}".format)
prose = st.text(" \n.,abcdefgh", max_size=30)


def streamed(text, cuts, environ):
    redactor = Redactor(environ)
    edges = [0, *sorted(cut % (len(text) + 1) for cut in cuts), len(text)]
    chunks = [text[a:b] for a, b in pairwise(edges)]
    return "".join(map(redactor.feed, chunks)) + redactor.flush()


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("before", ["bad key ", '"', r"line\n", "\x1b[31m", "k%3D"])
def test_a_key_is_known_by_its_shape(key, before):
    assert redact(f"{before}{key} was refused", {}) == f"{before}{MASK} was refused"


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_known_by_its_place(place):
    assert BODY[-8:] not in redact(place.format(BODY), {})


@pytest.mark.parametrize("text", INNOCENT)
def test_models_hashes_paths_and_code_survive(text):
    assert redact(text, {}) == text


def test_a_quoted_password_goes_whole():
    assert redact(r'password: "a b \" c" next', {}) == f'password: "{MASK}" next'


def test_only_secret_looking_variables_count(tmp_path):
    harmless = {
        "GIT_AUTHOR_NAME": "Some Author",
        "SSH_AUTH_SOCK": "/run/agent.sock",
        "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path),
        "PWD": "/srv/elsewhere",
        "MAX_THINKING_TOKENS": "128000",
        "CACHE_KEY": "5f2c9e1ab7d04c3e",
        "ANTHROPIC_MODEL": "claude-opus-4-7",
        "USE_AUTH": "true",
    }
    text = " ".join(harmless.values())
    environ = {**harmless, "PGPASSWORD": "hunter2", "my_key": "/starts/with+slash"}
    assert redact(f"{text} hunter2 /starts/with+slash", environ) == f"{text} {MASK} {MASK}"


def test_a_variable_is_found_as_json_and_urls_spell_it_and_line_by_line():
    environ = {"APP_SECRET": 'p"ss/word\nsecond line'}
    text = r"p\"ss/word p%22ss%2Fword second line"
    assert redact(text, environ) == f"{MASK} {MASK} {MASK}"


def test_overlapping_secrets_leave_no_piece():
    assert redact("abcdefghij", {"A_KEY": "abcdefg", "B_KEY": "defghij"}) == MASK


@given(st.sampled_from([*PLACES, "sk-ant-{}"]), secrets, prose, prose, st.lists(st.integers(0)))
def test_no_split_of_a_stream_changes_the_result(place, secret, before, after, cuts):
    text = f"{before} {place.format(secret)} {after}"
    assert secret not in redact(text, {})
    assert streamed(text, cuts, {}) == redact(text, {})


@given(secrets, st.text(), st.text(), st.lists(st.integers(0)))
def test_a_variables_value_never_comes_out(secret, before, after, cuts):
    assert secret not in streamed(before + secret + after, cuts, {"SOME_TOKEN": secret})


@given(st.sampled_from(PLACES), secrets)
def test_redacting_twice_changes_nothing(place, secret):
    once = redact(place.format(secret), {})
    assert redact(once, {}) == once


@given(st.sampled_from(PLACES), secrets)
def test_a_json_event_stays_json_and_loses_its_secret(place, secret):
    line = redact(json.dumps({"text": place.format(secret), "n": 1}), {})
    assert json.loads(line)["n"] == 1
    assert secret not in line


def test_an_endless_line_is_passed_on_and_an_endless_secret_is_not():
    redactor = Redactor({})
    words = [redactor.feed(f"{'word ' * 10000}{KEYS[1]} ") for _ in range(8)]
    secret = [redactor.feed("password="), *(redactor.feed("Z" * 100_000) for _ in range(9))]
    out = "".join([*words, *secret, redactor.feed(" end"), redactor.flush()])
    assert any(words)
    assert out == f"{'word ' * 10000}{MASK} " * 8 + f"password={MASK} end"


def test_a_receipt_loses_its_secrets_and_keeps_its_evidence():
    environ = {"DB_PASSWORD": "claude", "OTHER_PASSWORD": "claude-opus", "A_TOKEN": "t" * 20}
    original = receipt(
        model="claude-opus",
        lane="claude",
        calls=[call("claude-opus", request_id="t" * 20)],
        notes=[f"sent {KEYS[0]}", "file \udcff"],
        **failed("login as claude failed"),
    )
    safe = redacted(original, environ)
    assert safe.failure.message == f"login as {MASK} failed"
    assert safe.notes == [f"sent {MASK}", "file \\udcff"]
    assert safe.layers.wire.evidence.calls[0].request_id == MASK
    assert (safe.route.lane, safe.route.argv[-2:]) == ("claude", ["--model", "claude-opus"])
    assert KEYS[0] in original.notes[0]


def test_text_that_was_clean_once_is_judged_again_in_another_environment():
    run = receipt(**failed("saw s3cr3t-value"))
    assert redacted(run, {}) == run
    assert redacted(run, {"A_TOKEN": "s3cr3t-value"}).failure.message == f"saw {MASK}"


every_pattern = pytest.mark.parametrize("pattern", ALL_PATTERNS, ids=lambda one: one.example)


@every_pattern
def test_each_pattern_finds_the_secret_in_its_own_example(pattern):
    text = pattern.example.format(BODY)
    match = pattern.compiled.search(text)
    assert BODY in match[match.lastindex]
    assert redact(text, {}).count(MASK) == 1
    assert BODY[-8:] not in redact(text, {})


@every_pattern
@given(st.data())
@pytest.mark.slow
def test_every_match_holds_a_keyword(pattern, data):
    # hypothesis cannot aim at a look-around or a possessive repeat, so it draws from a wider set.
    wider = re.sub(r"\(\?=\[[a-z-]+\]\)", "", pattern.regex.replace(_WORD_START, ""))
    wider = re.sub(r"\{[\d,]+\}\+|[+*]\+", lambda found: found[0][:-1], wider)
    alphabet = string.printable + "\u0130\u0131"
    text = data.draw(
        st.from_regex(re.compile(wider, re.VERBOSE), fullmatch=True, alphabet=alphabet)
    )
    assert any(keyword in text.casefold() for keyword in pattern.keywords)
