"""Reaching PostgreSQL: TLS, passwords, and databases that will not do."""

import datetime
from contextlib import closing
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.app import error_in
from harness.postgres import Postgres
from harness.server import run_holdpoint
from harness.waiting import eventually


class Certificate:
    """Without an issuer it is a root."""

    def __init__(self, name: str, issuer: "Certificate | None" = None) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        signer, now, day = issuer or self, datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
        builder = x509.CertificateBuilder(
            signer._name,
            self._name,
            self._key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        builder = builder.add_extension(x509.BasicConstraints(issuer is None, None), critical=True)
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        pem = serialization.Encoding.PEM
        self.pem = builder.sign(signer._key, hashes.SHA256()).public_bytes(pem)
        self.key = self._key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )


@pytest.fixture(scope="module")
def secure(postgres):
    """It is `localhost`, takes only TLS, and wants a client's certificate for the database `mutual`."""
    root = Certificate("root")
    own, client = Certificate("localhost", root), Certificate("holdpoint", root)
    rules = "hostssl mutual all 127.0.0.1/32 cert\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
    with closing(Postgres()) as server:
        server.write("stranger", Certificate("root").pem)
        server.write("client", client.pem)
        server.write("client.key", client.key)
        server.configure(
            ssl="on",
            ssl_ca_file=server.write("root", root.pem),
            ssl_cert_file=server.write("own", own.pem),
            ssl_key_file=server.write("own.key", own.key),
            hba_file=server.write("rules", rules.encode()),
        )
        server.restart()
        server.sql("CREATE DATABASE mutual")
        yield server


def url(server: Postgres, host: str, rest: str) -> str:
    return server.url(rest.replace("@", f"{server.folder}/")).replace("127.0.0.1", host)


def refusal(store: str, folder: Path) -> str:
    done = run_holdpoint("serve", "--listen", "127.0.0.1:0", "--store", store, cwd=folder)
    assert done.returncode == 1, done.stderr
    assert store.split(":")[2].split("@")[0] not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("host", "rest"),
    [
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=@root&channel_binding=require"),
        ("127.0.0.1", "postgres?sslmode=verify-ca&sslrootcert=@root"),
        ("127.0.0.1", "postgres?sslmode=require"),
        ("127.0.0.1", "postgres"),
        ("localhost", "mutual?sslmode=verify-full&sslrootcert=@root&sslcert=@client&sslkey=@client.key"),
    ],
)
def test_it_serves_over_tls(secure, unstarted, host, rest):
    unstarted.store = url(secure, host, rest)
    unstarted.start()

    answer = unstarted.client.responses.create(model="local/scripted", input="Hello.")

    assert unstarted.client.responses.retrieve(answer.id).output_text == "Done."


def version_1_certificate(server: Postgres, name: str) -> tuple[Path, Path]:
    """What `openssl x509 -req` made before OpenSSL 3.2. It signs itself."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    signed = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day).sign(
        key, hashes.SHA256()
    )

    def element(tag: int, content: bytes) -> bytes:
        size = len(content).to_bytes(1 + (len(content) > 255))
        return bytes([tag, *([0x80 + len(size)] if len(content) > 127 else [])]) + size + content

    # No library writes version 1 now. It is version 3 without the field that says so.
    body = element(0x30, signed.tbs_certificate_bytes.partition(bytes.fromhex("a003020102"))[2])
    ecdsa_with_sha256 = bytes.fromhex("300a06082a8648ce3d040302")
    signature = element(0x03, b"\0" + key.sign(body, ec.ECDSA(hashes.SHA256())))
    certificate = x509.load_der_x509_certificate(element(0x30, body + ecdsa_with_sha256 + signature))
    assert certificate.version == x509.Version.v1
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return server.write(name, certificate.public_bytes(pem)), server.write(f"{name}.key", secret)


def test_version_1_certificates_and_libpqs_parameters_work(unstarted, tmp_path):
    with closing(Postgres()) as server:
        (own, key), (client, _) = (version_1_certificate(server, name) for name in ("localhost", "holdpoint"))
        rules = "hostssl postgres all 127.0.0.1/32 scram-sha-256\nhostssl mutual all 127.0.0.1/32 cert\n"
        server.sql("CREATE DATABASE mutual")
        files = {"ssl_cert_file": own, "ssl_key_file": key, "ssl_ca_file": client}
        server.configure(ssl="on", hba_file=server.write("rules", rules.encode()), **files)
        others = "gssencmode=disable&keepalives_count=3&target_session_attrs=primary"
        for version, rest in [
            ("TLSv1.3", f"postgres?{others}&ssl_min_protocol_version=TLSv1.3"),
            ("TLSv1.2", "mutual?sslmode=require&sslcert=@holdpoint&sslkey=@holdpoint.key"),
        ]:
            server.configure(ssl_max_protocol_version=version)
            server.restart()
            unstarted.store = url(server, "localhost", rest)
            unstarted.start()
            used = "SELECT DISTINCT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
            assert server.sql(f"{used} WHERE application_name = 'holdpoint'") == version
            unstarted.kill()

        for rest, saying in [
            ("postgres?sslmode=verify-ca&sslrootcert=@localhost", "version 1, which cannot be verified"),
            ("postgres?ssl_min_protocol_version=TLSv1.3", "TLS handshake"),
            ("mutual?sslcert=@holdpoint&sslkey=@localhost.key", "is not the key of"),
        ]:
            assert saying in refusal(url(server, "localhost", rest), tmp_path)


def test_verify_full_trusts_the_systems_roots_and_the_password_may_come_from_the_environment(
    secure, unstarted
):
    unstarted.store = url(secure, "localhost", "postgres?sslmode=verify-full").replace(
        f":{secure.password}", ""
    )
    unstarted.env = {"SSL_CERT_FILE": str(secure.folder / "root"), "PGPASSWORD": secure.password}
    unstarted.start()

    assert unstarted.http.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("host", "rest", "saying"),
    [
        ("127.0.0.1", "postgres?sslmode=verify-full&sslrootcert=@root", "not valid for name"),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=@stranger", "invalid peer certificate"),
        ("localhost", "postgres?sslmode=verify-ca&sslrootcert=@stranger", "invalid peer certificate"),
        ("localhost", "postgres?sslmode=require&sslrootcert=@stranger", "invalid peer certificate"),
        ("localhost", "postgres?sslmode=verify-full", "certificate"),
        ("localhost", "postgres?sslmode=verify-full&sslrootcert=@absent", "cannot read the certificates"),
        ("localhost", "postgres?sslmode=disable", "no encryption"),
        ("localhost", "postgres?sslmode=always", "`sslmode` is disable,"),
        ("localhost", "postgres?colour=red", "unknown option `colour`"),
        ("localhost", "mutual", "client certificate"),
        ("localhost", "absent", 'database "absent" does not exist'),
    ],
)
def test_a_connection_that_fails_names_the_cause_and_not_the_password(secure, tmp_path, host, rest, saying):
    assert saying in refusal(url(secure, host, rest), tmp_path)


def test_a_server_without_tls_is_refused_where_tls_is_required(postgres, tmp_path):
    assert "does not support TLS" in refusal(postgres.url("postgres?sslmode=require"), tmp_path)


def test_a_wrong_password_is_not_shown(postgres, tmp_path):
    wrong = postgres.url("postgres").replace(postgres.password, "hunter2")
    assert "password authentication failed" in refusal(wrong, tmp_path)


def test_a_database_that_will_not_do_is_refused(postgres, open_cluster, open_database, tmp_path):
    with closing(postgres.create_database("ENCODING 'LATIN1' TEMPLATE template0")) as latin:
        assert "its encoding is LATIN1" in refusal(latin.url, tmp_path)

    foreign = open_database()
    foreign.sql("CREATE SCHEMA holdpoint; CREATE TABLE orders ()")
    assert "another program's tables" in refusal(foreign.url, tmp_path)

    (node,) = open_cluster().start(1)
    node.database.sql("UPDATE deployment SET version = 99")
    assert "a newer version of Holdpoint wrote it" in refusal(node.store, tmp_path)


def test_a_node_is_not_ready_while_its_database_takes_no_writes(open_cluster):
    with closing(Postgres()) as postgres:
        (node,) = open_cluster(on=postgres).start(1)
        for setting, status in [("on", 503), ("off", 200)]:
            postgres.sql(
                f"ALTER SYSTEM SET default_transaction_read_only = {setting}; SELECT pg_reload_conf()"
            )
            eventually(lambda status=status: node.readiness() == status, f"/readyz to give {status}")
            if status == 503:
                error_in(node.app.post("Hello."), 503)
        assert node.app.send("Hello.").status == "completed"
