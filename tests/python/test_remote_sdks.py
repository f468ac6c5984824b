"""Credentials that the vendors' SDKs fetch for us. They reach only loopback mocks."""

import hashlib
import json
import os
import time

import pytest

import mdsio
from helpers import mds, python, write_ids
from mdsio.errors import AccessDenied, NotFound, StoreError
from servers.services import S3_KEY_ID, S3_SECRET, free_port

TOKEN = {"access_token": "the-token", "expires_in": 3600, "token_type": "Bearer"}


@pytest.fixture(autouse=True)
def isolated(mock, set_env, file, tmp_path):
    """An empty home, an `aws` command that fails, and a proxy that passes nothing on."""
    file("bin/aws", "#!/bin/sh\nexit 1\n").chmod(0o755)
    proxy = mock(lambda _: (403, {}, ""))
    set_env({"HOME": tmp_path, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"})
    set_env({"http_proxy": proxy.url, "https_proxy": proxy.url})


@pytest.fixture
def store(mock):
    """An empty store, to see what it is sent."""
    return mock(lambda _: (404, {}, ""))


def failure(store, url, error=AccessDenied, **options):
    with pytest.raises(error) as caught:
        mdsio.dataset_info(url, storage_options={"endpoint_url": store.url + "/a", **options})
    assert url in str(caught.value)
    return str(caught.value)


def token_sent(store, url, **options):
    failure(store, url, NotFound, **options)
    return store.requests[-1].headers["authorization"]


def native_refusal(store, url):
    """The message of the `mds` executable, which has no Python and so must send nothing."""
    before = len(store.requests)
    message = mds("info", url, "--storage-option", f"endpoint_url={store.url}/a", status=1).stderr
    assert len(store.requests) == before
    assert "the Python package of mdsio" in message
    return message


class TestBotocore:
    @pytest.fixture
    def portal(self, mock, set_env, file):
        """Single sign-on, with the session that `aws sso login` leaves."""
        keys = {"accessKeyId": S3_KEY_ID, "secretAccessKey": S3_SECRET, "sessionToken": ""}
        keys["expiration"] = (int(time.time()) + 3600) * 1000
        server = mock(lambda _: (200, {}, {"roleCredentials": keys}))
        config = f"""
[profile work]
sso_start_url = {server.url}
sso_region = us-east-1
sso_account_id = 123456789012
sso_role_name = train
"""
        session = {"accessToken": "signed-on", "expiresAt": "2999-01-01T00:00:00Z"}
        file(f".aws/sso/cache/{hashlib.sha1(server.url.encode()).hexdigest()}.json", session)
        set_env({"AWS_CONFIG_FILE": file("config", config), "AWS_ENDPOINT_URL_SSO": server.url})
        return server

    def test_single_sign_on(self, s3, portal, set_env):
        set_env({"AWS_ACCESS_KEY_ID": "another", "AWS_SECRET_ACCESS_KEY": "identity"})
        options = {"endpoint_url": s3.endpoint, "profile": "work"}
        write_ids(s3.url, range(3), storage_options=options)
        assert [each.query["role_name"] for each in portal.requests] == ["train"]
        assert portal.requests[0].headers["x-amz-sso_bearer_token"] == "signed-on"

    def test_the_commands(self, s3, portal, set_env, store):
        write_ids(s3.url, [7], storage_options=s3.options)
        set_env({"AWS_PROFILE": "work", "S3_ENDPOINT_URL": s3.endpoint})
        assert json.loads(python("-m", "mdsio", "cat", s3.url).stdout)["id"] == 7
        message = native_refusal(store, s3.url)
        assert "`aws sso login`" in message
        assert "`pip install botocore`" in message

    def test_a_lost_login_is_not_passed_over(self, set_env, file, mock, store):
        container = mock(lambda _: (200, {}, {"AccessKeyId": "a", "SecretAccessKey": "b"}))
        set_env({"AWS_CONFIG_FILE": file("config", "[default]\nlogin_session = arn:me")})
        set_env({"AWS_CONTAINER_CREDENTIALS_FULL_URI": container.url})
        message = failure(store, "s3://b/d")
        assert "run `aws login`" in message
        assert "botocore[crt] failed at its login_session" in message
        assert container.requests == store.requests == []

    def test_a_key_file_of_boto_2(self, set_env, file, store):
        keys = "[Credentials]\naws_access_key_id = OLDKEY\naws_secret_access_key = secret"
        set_env({"BOTO_CONFIG": file("boto.cfg", keys)})
        assert "Credential=OLDKEY/" in token_sent(store, "s3://b/d")
        assert "boto.cfg" in native_refusal(store, "s3://b/d")


class TestAzureIdentity:
    def test_a_certificate(self, mock, set_env, certificate, store):
        def authority(request):
            if request.method == "POST":
                return 200, {"Content-Type": "application/json"}, TOKEN
            base = f"{server.url}/tenant"
            about = {"authorization_endpoint": f"{base}/a", "token_endpoint": f"{base}/token"}
            return 200, {"Content-Type": "application/json"}, about | {"issuer": f"{base}/v2.0"}

        pem = certificate("127.0.0.1", "rsa:2048")
        server = mock(authority, pem)
        machine = mock(lambda _: (200, {}, {"access_token": "another"}))
        set_env({"AZURE_AUTHORITY_HOST": server.url, "AZURE_TENANT_ID": "tenant"})
        set_env({"AZURE_CLIENT_ID": "app", "AZURE_CLIENT_CERTIFICATE_PATH": pem})
        set_env({"AZURE_POD_IDENTITY_AUTHORITY_HOST": machine.url})
        assert token_sent(store, "azure://c/d", ca_bundle=pem) == "Bearer the-token"
        assert server.requests[-1].form["client_id"] == "app"
        assert "client_assertion" in server.requests[-1].form
        message = native_refusal(store, "azure://c/d")
        assert "$AZURE_CLIENT_CERTIFICATE_PATH" in message
        assert "`pip install azure-identity`" in message
        assert machine.requests == []

    def test_azure_arc(self, mock, set_env, store):
        agent = mock(lambda _: (400, {}, "this machine is not connected"))
        set_env({"IDENTITY_ENDPOINT": agent.url + "/token", "IMDS_ENDPOINT": agent.url})
        assert "azure-identity failed at the identity of Azure Arc" in failure(store, "azure://c/d")
        assert agent.requests[0].query["api-version"] == "2020-06-01"
        assert store.requests == []

    @pytest.mark.parametrize(
        ("names", "cause"),
        [
            ("AZURE_CLIENT_ID AZURE_USERNAME AZURE_PASSWORD", "with a password"),
            ("IDENTITY_ENDPOINT IDENTITY_HEADER IDENTITY_SERVER_THUMBPRINT", "Service Fabric"),
        ],
    )
    def test_other_sources_are_recognised(self, set_env, store, names, cause):
        set_env(dict.fromkeys(names.split(), store.url))
        assert cause in native_refusal(store, "azure://c/d")


class TestGoogleAuth:
    @pytest.fixture
    def federation(self, mock, set_env, file):
        """Names a file for a federation with these entries, and gives its token service."""

        def configure(respond=lambda _: (200, {}, TOKEN), **entries):
            server = mock(respond)
            pool = "projects/1/locations/global/workloadIdentityPools/p/providers/v"
            account = {
                "type": "external_account",
                "audience": f"//iam.googleapis.com/{pool}",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "token_url": server.url,
            }
            set_env({"GOOGLE_APPLICATION_CREDENTIALS": file("key.json", account | entries)})
            return server

        return configure

    def test_a_federation_through_an_executable(self, federation, file, set_env, store):
        output = {"version": 1, "success": True, "id_token": "outside"}
        output["token_type"] = "urn:ietf:params:oauth:token-type:jwt"
        program = file("bin/token", f"#!/bin/sh\necho '{json.dumps(output)}'\n")
        program.chmod(0o755)
        server = federation(credential_source={"executable": {"command": str(program)}})
        set_env({"GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES": "1"})
        assert token_sent(store, "gs://b/d") == "Bearer the-token"
        assert [each.form["subject_token"] for each in server.requests] == ["outside"]
        assert "`pip install 'google-auth[requests]'`" in native_refusal(store, "gs://b/d")

    def test_a_renewal_sees_the_environment_of_the_opening(self, federation, gcs, set_env):
        source = {"environment_id": "aws1", "regional_cred_verification_url": "https://127.0.0.1"}
        server = federation(
            lambda _: (200, {}, TOKEN | {"expires_in": 3600 if server.requests[1:] else 2}),
            credential_source=source,
            subject_token_type="urn:ietf:params:aws:token-type:aws4_request",
        )
        set_env({"AWS_ACCESS_KEY_ID": "FIRST", "AWS_SECRET_ACCESS_KEY": "s", "AWS_REGION": "r"})
        options = {"endpoint_url": gcs.endpoint}
        with mdsio.MDSWriter(out=gcs.url, columns={"id": "int"}, storage_options=options) as writer:
            set_env({"AWS_ACCESS_KEY_ID": "SECOND"})
            time.sleep(1.1)
            writer.write({"id": 1})
        assert ["FIRST" in each.form["subject_token"] for each in server.requests] == [True, True]

    def test_an_entry_that_the_service_insists_on(self, federation, file, store):
        federation(
            lambda request: (200, {}, TOKEN) if "options" in request.form else (400, {}, ""),
            audience="//iam.googleapis.com/locations/global/workforcePools/p/providers/v",
            credential_source={"file": str(file("jwt", "outside"))},
            workforce_pool_user_project="7",
        )
        assert token_sent(store, "gs://b/d") == "Bearer the-token"

    def test_a_refusal_shows_no_secret(self, federation, store):
        federation(
            lambda _: (400, {}, {"error": "invalid_grant", "error_description": "not 1//refresh"}),
            type="external_account_authorized_user",
            refresh_token="1//refresh",
            client_id="client",
            client_secret="hush-hush",
        )
        message = failure(store, "gs://b/d")
        assert "invalid_grant: not ***" in message
        assert "1//refresh" not in message

    def test_a_service_that_is_down_is_no_refusal(self, federation, store):
        entries = {"refresh_token": "r", "client_id": "c", "client_secret": "s"}
        url = f"http://127.0.0.1:{free_port()}"
        federation(type="external_account_authorized_user", token_url=url, **entries)
        with pytest.raises(StoreError, match="TransportError") as caught:
            mdsio.dataset_info("gs://b/d", storage_options={"endpoint_url": store.url})
        assert not isinstance(caught.value, AccessDenied)

    def test_another_universe_is_refused(self, federation, file):
        source = {"file": str(file("jwt", "outside"))}
        server = federation(
            lambda _: (400, {}, ""), credential_source=source, universe_domain="example.test"
        )
        with pytest.raises(AccessDenied, match=r'universe "example\.test"; set endpoint_url'):
            mdsio.dataset_info("gs://b/d")
        assert server.requests == []


class TestAnySdk:
    @pytest.fixture
    def failure_with(self, file, set_env, store, tmp_path):
        """The error of the Python package's command where importing botocore runs `code`."""

        def run(code, timeout=60):
            file("site/botocore/__init__.py", code)
            set_env({"PYTHONPATH": f"{tmp_path}/site:{os.environ['PYTHONPATH']}"})
            set_env({"AWS_CONFIG_FILE": file("config", "[default]\nsso_session = work")})
            set_env({"S3_ENDPOINT_URL": store.url})
            words = ["info", "s3://b/d", "--storage-option", f"timeout={timeout}"]
            return python("-m", "mdsio", *words, status=1).stderr

        return run

    def test_a_missing_one_is_named(self, failure_with):
        assert "single sign-on needs `pip install botocore`" in failure_with("import not_installed")

    def test_one_that_hangs_is_ended(self, failure_with):
        assert "botocore did not end" in failure_with("import time; time.sleep(100)", timeout=0.5)

    def test_is_kept_from_metadata_addresses(self, failure_with, monkeypatch):
        # This only announces each look-up, as Python does before it makes one.
        code = """
import sys
refused = []
for host in ["127.0.0.1", "169.254.169.254", "fd00:ec2::254", "Metadata.Google.Internal."]:
    try:
        sys.audit("socket.getaddrinfo", host, 80, 0, 0, 0)
    except RuntimeError:
        refused.append(host[:4])
raise ValueError(refused)
"""
        assert "ValueError: ['169.', 'fd00', 'Meta']" in failure_with(code)
        monkeypatch.setenv("MDSIO_NO_METADATA", "false")
        assert "ValueError: []" in failure_with(code)

    def test_none_is_imported_with_mdsio(self):
        names = python("-c", "import sys, mdsio; print(*sys.modules)").stdout.split()
        assert not {"botocore", "azure.identity", "google.auth"} & set(names)
