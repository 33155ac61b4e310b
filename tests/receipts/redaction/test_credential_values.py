import pytest

from receipts.redaction.patterns import credential_values


@pytest.mark.parametrize(
    "setting",
    [
        "ANTHROPIC_API_KEY=invented-claude-key",
        "ANTHROPIC_API_KEY=sk-ant-test-0123456789",
        "AWS_SECRET_ACCESS_KEY=/JalrXUtnFEMI/K7MDENG/bPxRfiCYzzzzzzzKEY",
        "DB_PASSWORD=Tr0ub4dor&3xy",
        "DB_PASSWORD=correct-horse-battery-staple",
        "NPM_TOKEN=0b9f1c2e-5d7a-4c3b-9e8f-1a2b3c4d5e6f",
        "SLACK_WEBHOOK_URL=https://hooks.invalid/T01/q7Zk2mX9vB4nR8tL1wYc",
        "refreshToken=q7Zk2mX9vB4nR8tL1wYc",
    ],
)
def test_a_key_or_a_strong_password_is_a_credential(setting):
    name, value = setting.split("=")
    assert value in credential_values({name: value})


@pytest.mark.parametrize(
    "setting",
    [
        "POSTGRES_PASSWORD=postgres",
        "POSTGRES_PASSWORD=mysecretpassword",
        "POSTGRES_PASSWORD=password123",
        "SECRET_KEY=test",
        "SECRET_KEY=dev-secret-key-change-in-production",
        "OPENAI_API_KEY=sk-no-key-required",
        "OPENAI_API_KEY=test-api-key-123",
        "api_key=${SOME_OTHER_VARIABLE}",
        "SSH_KEY=~/.ssh/id_ed25519",
        "TLS_KEY=/run/secrets/not-there-1",
        "TLS_KEY=certificates/server1.pem",
        "AUTH_URL=https://login.acme.invalid/oauth2/v1",
        "AUTH_BACKEND=django.contrib.auth.backends.ModelBackend",
        "TOKEN_SIGNER=Ed25519SignatureProvider",
        "GIT_COMMIT=q7Zk2mX9vB4nR8tL1wYc",
    ],
)
def test_an_ordinary_value_is_not(setting):
    name, value = setting.split("=")
    assert credential_values({name: value}) == set()


def test_of_a_key_on_several_lines_only_the_key_counts():
    body = "MIIEvQ1BADANBgkq4kiG9w0BAQEFAASC"
    lines = ["-----BEGIN CERTIFICATE-----", body, "-----END CERTIFICATE-----"]
    assert credential_values({"SIGNING_KEY": "\n".join(lines)}) == {body}
