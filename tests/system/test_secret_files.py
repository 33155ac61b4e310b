import pytest

from router.engine.workspace.commit import secrets_among
from router.guards.rules.read_secrets import is_secret
from router.system.git import Tree
from router.system.secret_files import is_secret_name

SECRET = """
    .env .ENV .env.local .env.example.bak prod.env counterexample.env
    tls.key a.p12 a.pfx release.jks debug.keystore prod.tfstate id_rsa id_ed25519
    .netrc .pypirc .pgpass .git-credentials .aws/credentials .credentials.json
    credentials.toml secret.yml secrets.json auth.json auth.yaml service_account-prod.json
    locales/.env locales/auth.key locales/en/credentials.json slang/auth.json
    /home/lang/.codex/auth.json
"""
HARMLESS = """
    .env.example .env.sample .env.template .env.dist .env.local.example example.env db.sample.env
    locales/en/auth.json src/i18n/auth.yml lang/auth.toml Translations/de/Auth.json
    .envrc id_rsa.pub ca.pem .env/pyvenv.cfg credentials/index.ts
    env.ts config.env.ts secrets.py auth.js credentials.json.md oauth.json monkey hot.keymap
"""
anywhere = pytest.mark.parametrize("folder", ["", "app/", "/srv/my app/"])


@anywhere
@pytest.mark.parametrize("name", SECRET.split())
def test_a_secret_is_known_by_its_name(folder, name):
    assert is_secret_name(folder + name)


@anywhere
@pytest.mark.parametrize("name", HARMLESS.split())
def test_examples_translations_source_and_public_files_are_not_secret(folder, name):
    assert not is_secret_name(folder + name)


@pytest.mark.parametrize("name", [".pypirc", "secrets.json", "service-account.json", "prod.env"])
def test_the_read_guard_and_the_commit_filter_know_the_same_names(tmp_path, name):
    names = [name, "settings.json"]
    assert [one for one in names if is_secret(tmp_path / one)] == [name]
    assert secrets_among(Tree(tmp_path, tmp_path, {}), names, ()) == {name}
