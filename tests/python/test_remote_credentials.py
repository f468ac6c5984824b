"""Each source of credentials. Every token and metadata service here is a loopback mock."""

import base64
import json
import os
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta, timezone

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

import mdsio
from helpers import row, write_ids
from mdsio.errors import AccessDenied, InvalidArgument, StoreError
from servers.mock import forward
from servers.services import AZURE_ACCOUNT, AZURE_KEY, BUCKET, S3_KEY_ID, S3_SECRET, free_port

AWS_KEYS = {"AccessKeyId": S3_KEY_ID, "SecretAccessKey": S3_SECRET}
TOKEN = {"access_token": "the-token", "expires_in": 3600}


def append(place, **options):
    write_ids(place.url, range(3), mode="append", storage_options=options)


def refusal(place, **options):
    with pytest.raises(AccessDenied) as caught:
        append(place, **options)
    assert place.url in str(caught.value)
    return str(caught.value)


def later(**span):
    return datetime.now(timezone.utc) + timedelta(**span)


@pytest.fixture
def command(file, set_env):
    """Puts a program on the PATH that prints `reply`."""

    def install(name, reply):
        path = file(name, f"#!/bin/sh\necho '{json.dumps(reply)}'\n")
        path.chmod(0o755)
        set_env({"PATH": f"{path.parent}:{os.environ['PATH']}"})

    return install


def sts_reply(request):
    body = "".join(f"<{name}>{value}</{name}>" for name, value in AWS_KEYS.items())
    action = request.form["Action"]
    for name in ["Credentials", f"{action}Result", f"{action}Response"]:
        body = f"<{name}>{body}</{name}>"
    return 200, {}, body


def instance_reply(request):
    role = request.path.removeprefix("/latest/meta-data/iam/security-credentials/")
    return 200, {}, {"/latest/api/token": "session", "": "train", "train": AWS_KEYS}[role]


class TestAws:
    """MinIO checks the credentials, so a write that works has found them."""

    @pytest.fixture(autouse=True)
    def endpoint(self, s3, set_env):
        set_env({"AWS_ENDPOINT_URL": s3.endpoint})

    def test_none_found(self, s3):
        assert (
            "tried storage_options, $AWS_ACCESS_KEY_ID, $AWS_WEB_IDENTITY_TOKEN_FILE, the AWS "
            'profile "default", the container\'s role, instance metadata (turned off)'
        ) in refusal(s3)

    def test_variables_and_what_overrides_them(self, s3, set_env):
        set_env({"AWS_ACCESS_KEY_ID": S3_KEY_ID})
        assert "$AWS_SECRET_ACCESS_KEY is not" in refusal(s3)
        set_env({"AWS_SECRET_ACCESS_KEY": S3_SECRET + "\n"})
        append(s3)
        assert "came from storage_options" in refusal(s3, key=S3_KEY_ID, secret="wrong")
        assert "anonymous is set" in refusal(s3, anonymous=True)

    def test_profile_as_saved_on_windows(self, s3, set_env, file, proxied, monkeypatch):
        _, proxy = proxied(s3)
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        keys = f"aws_access_key_id={S3_KEY_ID}\r\nAWS_SECRET_ACCESS_KEY = {S3_SECRET} \r\n"
        config = f"[profile w]\nregion = eu-north-1\ns3 =\n  region = x\nendpoint_url = {proxy.url}"
        set_env(
            {
                "AWS_SHARED_CREDENTIALS_FILE": file(
                    "keys", f"\ufeff[w]\r\n; note\r\n{keys}[x]\r\n"
                ),
                "AWS_CONFIG_FILE": file("config", config),
                "AWS_PROFILE": "w",
            }
        )
        append(s3)
        assert "/eu-north-1/s3/" in proxy.exchanges()[0].headers["authorization"]
        assert 'has a profile "v"' in refusal(s3, profile="v", endpoint_url=proxy.url)

    def test_commands_and_roles_in_profiles(self, s3, set_env, file, command, proxied):
        place, proxy = proxied(s3)
        command("aws", AWS_KEYS)
        config = """
[default]
credential_process = aws "any words"
[profile sso]
sso_session = work
[profile it's $(exit)]
login_session = arn:aws:iam::123456789012:user/me
[profile role]
role_arn = arn:aws:iam::123456789012:role/train
source_profile = default
[profile broken]
credential_process = exit 3
[profile a]
role_arn = x
source_profile = b
[profile b]
role_arn = x
source_profile = a
"""
        set_env({"AWS_CONFIG_FILE": file("config", config)})
        append(s3)
        append(s3, profile="sso")
        append(s3, profile="it's $(exit)")
        append(s3, profile="role", endpoint_url=place.endpoint)  # MinIO is its own STS.
        assert all("x-amz-security-token" in each.headers for each in proxy.exchanges())
        assert "credential_process failed" in refusal(s3, profile="broken")
        assert "circle" in refusal(s3, profile="a")

    def test_web_identity(self, s3, set_env, file, mock):
        def sts(request):
            token = request.form["WebIdentityToken"]
            if token != "good+jwt":
                error = f"<Code>InvalidIdentityToken</Code><Message>Bad {token}</Message>"
                return 400, {}, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>"
            return sts_reply(request)

        server = mock(sts)
        set_env({"AWS_ENDPOINT_URL_STS": server.url, "AWS_ROLE_ARN": "arn:role"})
        set_env({"AWS_WEB_IDENTITY_TOKEN_FILE": file("jwt", "good+jwt\n")})
        append(s3)
        assert [request.form["RoleArn"] for request in server.requests] == ["arn:role"]
        file("jwt", "stale-jwt")
        assert refusal(s3).endswith("HTTP 400 InvalidIdentityToken: Bad ***")

    def test_a_profiles_role_goes_before_the_pods(self, s3, set_env, file, mock):
        server = mock(sts_reply)
        token = file("jwt", "pod")
        config = f"""
[profile team]
role_arn = arn:team
source_profile = pod
[profile pod]
role_arn = arn:pod
web_identity_token_file = {token}
[profile plain]
region = eu-west-1
[profile half]
web_identity_token_file = {token}
"""
        set_env({"AWS_ENDPOINT_URL_STS": server.url, "AWS_CONFIG_FILE": file("config", config)})
        assert "web_identity_token_file, but no role_arn" in refusal(s3, profile="half")
        set_env({"AWS_WEB_IDENTITY_TOKEN_FILE": token, "AWS_ROLE_ARN": "arn:variable"})
        for profile, roles in [
            ("team", ["arn:pod", "arn:team"]),
            ("pod", ["arn:variable"]),
            ("plain", ["arn:variable"]),
        ]:
            set_env({"AWS_PROFILE": profile})
            server.requests.clear()
            append(s3)
            assert [request.form["RoleArn"] for request in server.requests] == roles

    def test_endpoints_in_a_services_section(self, s3, set_env, file, mock, monkeypatch):
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        sts, other = mock(sts_reply), mock(lambda _: (400, {}, ""))
        config = f"""
[default]
services = own
endpoint_url = {other.url}
role_arn = arn:role
web_identity_token_file = {file("jwt", "pod")}
[services own]
sts =
  endpoint_url = {sts.url}
s3 =
  endpoint_url = {s3.endpoint}
[profile lost]
services = gone
endpoint_url = {other.url}
"""
        set_env({"AWS_CONFIG_FILE": file("config", config)})
        append(s3)
        assert len(sts.requests) == 1
        with pytest.raises(InvalidArgument, match='names the services "gone"'):
            append(s3, profile="lost")
        assert other.requests == []

    def test_a_role_that_needs_mfa(self, s3, set_env, file, mock):
        config = "[default]\nrole_arn=r\nmfa_serial=m\nsource_profile=default\n"
        config += "aws_access_key_id=id\naws_secret_access_key=secret"
        set_env({"AWS_CONFIG_FILE": file("config", config)})
        set_env({"AWS_ENDPOINT_URL_STS": mock(lambda _: (403, {}, "")).url})
        assert "mfa_serial is not supported" in refusal(s3)

    @pytest.mark.parametrize("session", [403, 404, 405, "no reply"])
    def test_instance_metadata_without_a_session(self, s3, set_env, mock, session):
        def imds(request):
            if request.method == "GET":
                return instance_reply(request)
            if session == "no reply":
                return 200, {"content-length": "7"}, ""
            return session, {}, ""

        server = mock(imds)
        set_env({"AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url, "AWS_EC2_METADATA_DISABLED": ""})
        append(s3)
        assert [each.method for each in server.requests] == ["PUT", "GET", "GET"]
        assert "x-aws-ec2-metadata-token" not in server.requests[-1].headers
        set_env({"AWS_EC2_METADATA_V1_DISABLED": "true"})
        assert ("hop limit" if session == "no reply" else "IMDSv1") in refusal(s3, timeout=0.5)
        assert sum(each.method == "GET" for each in server.requests) == 2

    def test_container(self, s3, set_env, file, mock):
        server = mock(lambda _: (200, {}, {**AWS_KEYS, "Expiration": later(hours=1).isoformat()}))
        set_env({"AWS_CONTAINER_CREDENTIALS_FULL_URI": server.url + "/v1/credentials"})
        set_env({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": file("token", "pod")})
        append(s3)
        assert [request.headers["authorization"] for request in server.requests] == ["pod"]

    def test_instance_metadata(self, s3, set_env, mock):
        def imds(request):
            if (request.method, request.path) == ("PUT", "/latest/api/token"):
                return 200, {}, "session"
            if request.headers.get("x-aws-ec2-metadata-token") != "session":
                return 401, {}, ""
            role = request.path.removeprefix("/latest/meta-data/iam/security-credentials/")
            return 200, {}, {"": "train", "train": AWS_KEYS}[role]

        server = mock(imds)
        set_env({"AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url})
        refusal(s3)
        assert server.requests == []
        set_env({"AWS_EC2_METADATA_DISABLED": "false"})
        append(s3)
        assert len(server.requests) == 3

    def test_acl_and_requester_pays(self, s3, set_env, proxied):
        place, proxy = proxied(s3)
        set_env(
            {"S3_CANNED_ACL": "private", "MOSAICML_STREAMING_AWS_REQUESTER_PAYS": f"a, {BUCKET}"}
        )
        append(place, **place.options)
        for each in proxy.exchanges():
            assert each.headers["x-amz-request-payer"] == "requester"
            assert each.headers.get("x-amz-acl") == ("private" if each.method == "PUT" else None)


class TestCallback:
    def test_is_called_again_before_the_expiry(self, s3):
        calls = []

        def credentials():
            calls.append(time.monotonic())
            expiry = later(seconds=1) if len(calls) == 1 else later(hours=1)
            return {"key": S3_KEY_ID, "secret": S3_SECRET, "expires_at": expiry}

        options = {"endpoint_url": s3.endpoint, "credentials": credentials}
        with mdsio.MDSWriter(out=s3.url, columns={"id": "int"}, storage_options=options) as writer:
            time.sleep(0.6)
            writer.write({"id": 1})
        assert len(calls) == 2

    def test_is_called_again_after_a_refusal(self, s3):
        secrets = ["revoked", S3_SECRET]
        keys = lambda: {"key": S3_KEY_ID, "secret": secrets.pop(0)}  # noqa: E731
        append(s3, endpoint_url=s3.endpoint, credentials=keys)
        assert secrets == []

    def test_faults(self, s3):
        def broken():
            raise RuntimeError("the vault is sealed")

        assert "the vault is sealed" in refusal(s3, endpoint_url=s3.endpoint, credentials=broken)
        assert "returned none" in refusal(s3, endpoint_url=s3.endpoint, credentials=dict)
        with pytest.raises(InvalidArgument, match='"password" from the credentials callback'):
            append(s3, endpoint_url=s3.endpoint, credentials=lambda: {"password": "x"})


@pytest.fixture
def sends_token(mock):
    """Checks that the store is sent TOKEN, and that the refusal names `source` but not TOKEN."""

    def check(place, source):
        store = mock(lambda _: (403, {}, {"error": {"message": "the-token is not welcome"}}))
        message = refusal(place, endpoint_url=store.url + "/account")
        assert store.requests[0].headers["authorization"] == "Bearer the-token"
        assert "*** is not welcome" in message
        assert f"came from {source}" in message

    return check


class TestGoogle:
    def test_none_found(self, gcs, mock):
        message = refusal(gcs, endpoint_url=mock(lambda _: (401, {}, "")).url)
        assert "$GCS_KEY, $GOOGLE_APPLICATION_CREDENTIALS, `gcloud auth" in message

    def test_service_account(self, gcs, set_env, file, mock, sends_token):
        key = rsa.generate_private_key(65537, 2048)
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        server = mock(lambda _: (200, {}, TOKEN))
        account = {"type": "service_account", "client_email": "a@example.com"}
        account |= {"private_key": pem.decode(), "token_uri": server.url + "/token"}
        set_env({"GOOGLE_APPLICATION_CREDENTIALS": file("key.json", account)})
        sends_token(gcs, "$GOOGLE_APPLICATION_CREDENTIALS")

        assertion = server.requests[0].form["assertion"]
        _, claims, signature = (base64.urlsafe_b64decode(p + "==") for p in assertion.split("."))
        signed = assertion.rpartition(".")[0].encode()
        key.public_key().verify(signature, signed, padding.PKCS1v15(), hashes.SHA256())
        claims = json.loads(claims)
        assert (claims["iss"], claims["aud"]) == ("a@example.com", account["token_uri"])
        assert claims["iat"] <= time.time() < claims["exp"]

        file("key.json", account | {"private_key": "garbled"})
        assert "not a key in PEM form" in refusal(gcs, endpoint_url=gcs.endpoint)
        set_env({"GOOGLE_APPLICATION_CREDENTIALS": json.dumps(account)})
        assert refusal(gcs, endpoint_url=gcs.endpoint).endswith("it is no path")

    def test_gcloud_login(self, gcs, set_env, file, mock, sends_token):
        server = mock(lambda _: (200, {}, TOKEN))
        user = {"type": "authorized_user", "refresh_token": "1//r", "token_uri": server.url}
        set_env({"CLOUDSDK_CONFIG": file("application_default_credentials.json", user).parent})
        sends_token(gcs, "`gcloud auth")
        assert server.requests[0].form["refresh_token"] == "1//r"

    def test_federation_and_impersonation(self, gcs, set_env, file, mock, sends_token):
        sts = mock(lambda _: (200, {}, {"access_token": "federated"}))
        iam = mock(lambda _: (200, {}, {"accessToken": "the-token"}))
        account = {
            "type": "external_account",
            "credential_source": {"file": str(file("jwt", "outside"))},
            "token_url": sts.url,
            "service_account_impersonation_url": iam.url,
        }
        set_env({"GOOGLE_APPLICATION_CREDENTIALS": file("key.json", account)})
        sends_token(gcs, "$GOOGLE_APPLICATION_CREDENTIALS")
        assert sts.requests[0].form["subject_token"] == "outside"
        assert iam.requests[0].headers["authorization"] == "Bearer federated"

    def test_metadata_server(self, gcs, set_env, mock):
        server = mock(lambda _: (200, {}, TOKEN))
        set_env({"GCE_METADATA_HOST": server.url.removeprefix("http://"), "NO_GCE_CHECK": ""})
        append(gcs, endpoint_url=gcs.endpoint)
        assert [request.headers["metadata-flavor"] for request in server.requests] == ["Google"]


class TestAzure:
    @pytest.mark.parametrize(
        "names",
        [
            ("AZURE_ACCOUNT_NAME", "AZURE_ACCOUNT_ACCESS_KEY"),
            ("AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY"),
        ],
    )
    def test_key(self, azure, set_env, names):
        set_env({names[0]: AZURE_ACCOUNT, names[1]: AZURE_KEY})
        append(azure, endpoint_url=f"{azure.endpoint}/{AZURE_ACCOUNT}")

    def test_a_key_for_another_account_is_not_used(self, azure, set_env):
        set_env({"AZURE_ACCOUNT_NAME": "other", "AZURE_ACCOUNT_ACCESS_KEY": AZURE_KEY})
        message = refusal(azure, endpoint_url=f"{azure.endpoint}/{AZURE_ACCOUNT}")
        assert "No credentials were sent: tried storage_options, $AZURE_STORAGE_CONN" in message

    def test_shared_access_signature(self, azure, set_env):
        from azure.storage.blob import generate_container_sas

        def signature(rights):
            return generate_container_sas(
                AZURE_ACCOUNT, BUCKET, AZURE_KEY, permission=rights, expiry=later(hours=1)
            )

        endpoint = f"{azure.endpoint}/{AZURE_ACCOUNT}"
        set_env({"AZURE_STORAGE_SAS_TOKEN": "?" + signature("rcwdl")})
        append(azure, endpoint_url=endpoint)
        message = refusal(azure, endpoint_url=endpoint, sas_token=signature("rl"))
        assert "AuthorizationPermissionMismatch" in message
        assert "sig=" not in message

    def test_application(self, azure, set_env, file, mock, sends_token):
        server = mock(lambda _: (200, {}, TOKEN))
        set_env({"AZURE_AUTHORITY_HOST": server.url + "/", "AZURE_TENANT_ID": "t"})
        set_env({"AZURE_CLIENT_ID": "c", "AZURE_FEDERATED_TOKEN_FILE": file("jwt", "pod")})
        sends_token(azure, "$AZURE_FEDERATED_TOKEN_FILE")
        assert server.requests[-1].form["client_assertion"] == "pod"
        set_env({"AZURE_CLIENT_SECRET": "a&b=c"})
        sends_token(azure, "$AZURE_CLIENT_SECRET")
        assert server.requests[-1].path == "/t/oauth2/v2.0/token"
        assert server.requests[-1].form == {
            "client_secret": "a&b=c",
            "grant_type": "client_credentials",
            "client_id": "c",
            "scope": "https://storage.azure.com/.default",
        }

    def test_managed_identity(self, azure, set_env, mock, sends_token):
        server = mock(lambda _: (200, {}, {**TOKEN, "expires_in": "3600"}))
        set_env({"AZURE_POD_IDENTITY_AUTHORITY_HOST": server.url})
        sends_token(azure, "managed identity")
        assert server.requests[-1].headers["metadata"] == "true"
        assert server.requests[-1].query["resource"] == "https://storage.azure.com/"
        set_env({"IDENTITY_ENDPOINT": server.url + "/msi", "IDENTITY_HEADER": "h"})
        sends_token(azure, "managed identity")
        assert server.requests[-1].headers["x-identity-header"] == "h"

    def test_azure_ml_and_cloud_shell(self, azure, set_env, mock, sends_token):
        reply = {"access_token": "the-token", "expires_on": int(time.time()) + 3600}
        server = mock(lambda _: (200, {}, reply))
        set_env({"MSI_ENDPOINT": server.url + "/token"})
        sends_token(azure, "managed identity")
        assert server.requests[-1].form == {"resource": "https://storage.azure.com/"}
        assert server.requests[-1].headers["metadata"] == "true"
        set_env({"MSI_SECRET": "s", "DEFAULT_IDENTITY_CLIENT_ID": "compute"})
        sends_token(azure, "managed identity")
        assert server.requests[-1].headers["secret"] == "s"
        assert server.requests[-1].query == {
            "api-version": "2017-09-01",
            "resource": "https://storage.azure.com/",
            "clientid": "compute",
        }
        set_env({"AZURE_CLIENT_ID": "chosen"})
        sends_token(azure, "managed identity")
        assert server.requests[-1].query["clientid"] == "chosen"

    def test_az_login(self, azure, set_env, file, command, sends_token):
        command("az", {"accessToken": "the-token", "expires_on": int(time.time()) + 3600})
        set_env({"AZURE_CONFIG_DIR": file("azureProfile.json", {}).parent})
        sends_token(azure, "`az login`")


class TestNewPod:
    """Its metadata service is not ready at first."""

    @pytest.fixture
    def service(self, mock):
        """Gives `failures` first, and then credentials."""

        def start(failures, reply=lambda _: (200, {}, TOKEN)):
            return mock(lambda request: (failures.pop(0), {}, "") if failures else reply(request))

        return start

    @pytest.fixture
    def private(self, gcs, mock):
        """The address of a bucket that only TOKEN opens."""

        def respond(request):
            allowed = request.headers.get("authorization") == "Bearer the-token"
            return forward(request, gcs.endpoint) if allowed else (401, {}, "")

        return mock(respond).url

    def test_amazon(self, s3, set_env, service):
        server = service([503, 500, 429], instance_reply)
        set_env({"AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url, "AWS_EC2_METADATA_DISABLED": ""})
        append(s3, endpoint_url=s3.endpoint)
        assert len(server.requests) == 6

    def test_google_refuses_connections(self, gcs, set_env, mock, private):
        port = free_port()
        set_env({"GCE_METADATA_HOST": f"127.0.0.1:{port}", "NO_GCE_CHECK": ""})
        servers = []
        start = threading.Timer(
            1.2, lambda: servers.append(mock(lambda _: (200, {}, TOKEN), None, port))
        )
        start.start()
        append(gcs, endpoint_url=private)
        start.join()
        assert len(servers[0].requests) == 1

    def test_azure_is_not_replaced_by_a_login(self, azure, set_env, service, mock, file, command):
        command("az", {"accessToken": "the-user"})
        set_env({"AZURE_CONFIG_DIR": file("azureProfile.json", {}).parent})
        set_env({"AZURE_POD_IDENTITY_AUTHORITY_HOST": service([404, 410, 503]).url})

        def respond(request):
            if "authorization" in request.headers:
                return 403, {}, ""
            return 404, {"x-ms-error-code": "ResourceNotFound"}, ""

        store = mock(respond)
        assert "came from managed identity" in refusal(azure, endpoint_url=store.url + "/account")
        sent = {each.headers.get("authorization") for each in store.requests}
        assert sent == {None, "Bearer the-token"}

    def test_only_a_private_bucket_waits_and_only_once(self, gcs, set_env, service, private):
        append(gcs, **gcs.options)
        server = service([503] * 100)
        set_env({"GCE_METADATA_HOST": server.url, "NO_GCE_CHECK": ""})
        stream = mdsio.Stream(remote=gcs.url, storage_options={"endpoint_url": gcs.endpoint})
        assert mdsio.StreamingDataset(streams=[stream])[2] == row(2)
        assert len(server.requests) == 1
        assert "is not ready: HTTP 503" in refusal(gcs, endpoint_url=private, timeout=1)
        server.requests.clear()
        refusal(gcs, endpoint_url=private, timeout=1)
        assert len(server.requests) == 2

    def test_an_identity_is_not_given_up_in_an_outage(self, gcs, set_env, mock, private):
        replies = [(200, {}, {**TOKEN, "expires_in": 1})]
        server = mock(lambda _: replies.pop() if replies else (503, {}, ""))
        set_env({"GCE_METADATA_HOST": server.url, "NO_GCE_CHECK": ""})
        options = {"endpoint_url": private, "timeout": 0.5}
        writer = mdsio.MDSWriter(
            out=gcs.url, columns={"id": "int"}, storage_options=options, retry=0
        )
        writer.write({"id": 1})
        time.sleep(1)
        with pytest.raises(StoreError, match=r"the metadata server: .* not ready") as caught:
            writer.finish()
        assert not isinstance(caught.value, AccessDenied)


class TestHangingCommand:
    @pytest.fixture(autouse=True)
    def profile(self, s3, set_env, file, tmp_path):
        config = f"[default]\ncredential_process = echo $$ > {tmp_path}/pid; exec sleep 100"
        set_env({"AWS_CONFIG_FILE": file("config", config), "AWS_ENDPOINT_URL": s3.endpoint})

    def test_is_ended_after_the_timeout(self, s3, tmp_path):
        with pytest.raises(StoreError, match="the credential_process did not end"):
            append(s3, timeout=0.3)
        with pytest.raises(ProcessLookupError):
            os.kill(int((tmp_path / "pid").read_text()), 0)

    def test_yields_to_ctrl_c(self, s3, tmp_path):
        program = f"import mdsio; mdsio.dataset_info({s3.url!r})"
        with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as reader:
            while reader.poll() is None and not (tmp_path / "pid").exists():
                time.sleep(0.02)
            reader.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in reader.communicate(timeout=15)[1]
