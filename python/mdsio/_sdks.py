"""Asks a vendor's SDK for credentials. store/remote/sdk.cpp runs this file as a program.

Its arguments are the caller's module path, a name in SOURCES and that function's argument. It
prints one line of JSON. Each function asks for one source only, and never lets the SDK fall back
on another identity.
"""

import ipaddress
import json
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from datetime import timezone
from importlib import import_module
from typing import Any

Answer = dict[str, Any]

AZURE_SCOPE = "https://storage.azure.com/.default"
GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
METADATA_HOSTS = ("169.254.169.254", "169.254.170.2", "fd00:ec2::254", "metadata.google.internal")
SECRET_NAME = re.compile("secret|password|token$|key$|identity_header", re.IGNORECASE)
#: The SDKs' exceptions for a service that does not answer.
TRANSIENT = re.compile("Connection|Timeout|TransportError|ServiceRe(quest|sponse)Error")


def command() -> list[str]:
    """The first words of the command line, or none where no interpreter can be started."""
    if getattr(sys, "frozen", False) or "python" not in os.path.basename(sys.executable or ""):
        return []
    folders = [entry for entry in sys.path if isinstance(entry, str) and os.path.isabs(entry)]
    return [sys.executable, os.path.abspath(__file__), os.pathsep.join(folders)]


def aws_profile(name: str) -> Answer:
    session = import_module("botocore.session").Session()
    # botocore demands that a named profile exists, even the default one.
    if name in session.available_profiles:
        session.set_config_variable("profile", name)
    for provider in ("env", "container-role", "iam-role"):
        session.get_component("credential_provider").remove(provider)
    credentials = session.get_credentials()
    if credentials is None:
        raise LookupError("it found no credentials")
    keys = credentials.get_frozen_credentials()
    # botocore has no public name for the expiry.
    expiry = getattr(credentials, "_expiry_time", None)
    return {
        "id": keys.access_key,
        "secret": keys.secret_key,
        "token": keys.token,
        "expires_at": expiry and expiry.timestamp(),
    }


def _azure_token(credential: Any) -> Answer:
    token = credential.get_token(AZURE_SCOPE)
    return {"token": token.token, "expires_at": token.expires_on}


def azure_environment(_: str) -> Answer:
    # Discovery would ask Microsoft's public cloud about $AZURE_AUTHORITY_HOST.
    identity = import_module("azure.identity")
    return _azure_token(identity.EnvironmentCredential(disable_instance_discovery=True))


def azure_managed_identity(client_id: str) -> Answer:
    identity = import_module("azure.identity")
    return _azure_token(identity.ManagedIdentityCredential(client_id=client_id or None))


def google_file(path: str) -> Answer:
    request = import_module("google.auth.transport.requests").Request()
    # Given scopes, loading would also look up the project, which needs further rights.
    credentials, _ = import_module("google.auth").load_credentials_from_file(path)
    credentials = import_module("google.auth.credentials").with_scopes_if_required(
        credentials, [GOOGLE_SCOPE]
    )
    credentials.refresh(request)
    expiry = credentials.expiry and credentials.expiry.replace(tzinfo=timezone.utc).timestamp()
    return {"token": credentials.token, "expires_at": expiry}


SOURCES: dict[str, Callable[[str], Answer]] = {
    source.__name__: source
    for source in (aws_profile, azure_environment, azure_managed_identity, google_file)
}


def _refuse_metadata(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook. Every HTTP library passes its host to getaddrinfo(), even a numeric one."""
    if event != "socket.getaddrinfo" or not arguments[0]:
        return
    host = os.fsdecode(arguments[0]).lower().rstrip(".")
    try:
        forbidden = ipaddress.ip_address(host).is_link_local or host.startswith("fd00:ec2:")
    except ValueError:
        forbidden = host in METADATA_HOSTS
    if forbidden:
        # Not an OSError, which the SDKs would retry.
        raise RuntimeError(f"$MDSIO_NO_METADATA forbids {host}")


def _secrets_in(fields: dict[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and len(value) >= 6 and SECRET_NAME.search(name):
            yield value


def _describe(error: Exception, secrets: list[str]) -> str:
    text = str(error)
    for secret in secrets:
        text = text.replace(secret, "***")
    # The SDKs quote whole replies and outputs, whose tokens we cannot know.
    text = re.sub(r"""((?:token|secret)\w*\\?["']: ?\\?["'])[^"']+""", r"\1***", text, flags=re.I)
    text = re.sub(r"[\w+=~-]{40,}", "***", text)
    return f"{type(error).__name__}: {' '.join(text.split())[:400]}"


def _answer(source: str, argument: str) -> Answer:
    secrets = list(_secrets_in(dict(os.environ)))
    try:
        if source == "google_file":
            with open(argument, encoding="utf-8") as file:
                secrets += _secrets_in(json.load(file))
        return SOURCES[source](argument)
    except ImportError:
        return {"missing": True}
    except Exception as error:
        transient = TRANSIENT.search(type(error).__name__) or getattr(error, "retryable", False)
        return {"error": _describe(error, secrets), "transient": bool(transient)}


def main(folders: str, source: str, argument: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The answer reports a failure, and the SDKs' logs may hold secrets.
    logging.disable()
    warnings.simplefilter("ignore")
    sys.path[:] = folders.split(os.pathsep)
    # As in our own requests, no proxy stands before a metadata service.
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if direct != "*":
        os.environ["no_proxy"] = ",".join(filter(None, [direct, *METADATA_HOSTS]))
    if os.environ.get("MDSIO_NO_METADATA"):
        sys.addaudithook(_refuse_metadata)
    print("\n" + json.dumps(_answer(source, argument)))


if __name__ == "__main__":
    main(*sys.argv[1:])
