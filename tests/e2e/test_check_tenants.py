"""`holdpoint check` finds a webhook that listens to a tenant which nobody is in."""

import pytest

from harness.identity import key, secrets
from harness.server import run_holdpoint

ACME = key("ann", ["admin"], tenant="acme")
OIDC = {"issuer": "https://id.example", "audience": "api", "roles": {"review": ["*"]}, "tenant_claim": "org"}


@pytest.mark.parametrize(
    ("tenants", "auth", "warns"),
    [
        (["acme", "default"], {}, False),
        (["*"], {}, False),
        (["Acme"], {}, True),
        (["Acme"], {"oidc": OIDC}, False),
    ],
)
def test_a_tenant_that_no_key_has_is_a_warning(unstarted, tenants, auth, warns):
    hook = {"url": "http://127.0.0.1:9/", "secret_env": "HOOK", "tenants": tenants}
    unstarted.configure(ACME, {"auth": auth, "webhooks": {"desk": hook}})
    env = secrets(ACME) | {"HOOK": "whsec_" + "QUFB" * 11}

    report = run_holdpoint(
        "check", "--strict", "--config", unstarted.config_path, cwd=unstarted.folder, env=env
    )

    assert (report.returncode, "names the tenant `Acme`" in report.stdout) == (int(warns), warns), (
        report.stderr
    )
