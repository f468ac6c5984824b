"""Each source of credentials. Every token and metadata service here is a loopback mock."""

import base64
import json
import os
import time
from datetime import datetime, timedelta, timezone

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

import mdsio
from helpers import write_ids
from mdsio.errors import AccessDenied, InvalidArgument
from servers.services import AZURE_ACCOUNT, AZURE_KEY, BUCKET, S3_KEY_ID, S3_SECRET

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
def file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write


@pytest.fixture
def command(file, set_env):
    """Puts a program on the PATH that prints `reply`."""

    def install(name, reply):
        path = file(name, f"#!/bin/sh\necho '{json.dumps(reply)}'\n")
        path.chmod(0o755)
        set_env({"PATH": f"{path.parent}:{os.environ['PATH']}"})

    return install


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
            body = "".join(f"<{name}>{value}</{name}>" for name, value in AWS_KEYS.items())
            action = request.form["Action"]
            for name in ["Credentials", f"{action}Result", f"{action}Response"]:
                body = f"<{name}>{body}</{name}>"
            return 200, {}, body

        server = mock(sts)
        set_env({"AWS_ENDPOINT_URL_STS": server.url, "AWS_ROLE_ARN": "arn:role"})
        set_env({"AWS_WEB_IDENTITY_TOKEN_FILE": file("jwt", "good+jwt\n")})
        append(s3)
        assert [request.form["RoleArn"] for request in server.requests] == ["arn:role"]
        file("jwt", "stale-jwt")
        assert refusal(s3).endswith("HTTP 400 InvalidIdentityToken: Bad ***")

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

    def test_az_login(self, azure, set_env, file, command, sends_token):
        command("az", {"accessToken": "the-token", "expires_on": int(time.time()) + 3600})
        set_env({"AZURE_CONFIG_DIR": file("azureProfile.json", {}).parent})
        sends_token(azure, "`az login`")
