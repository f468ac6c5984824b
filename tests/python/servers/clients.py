"""Looks into the stores with their vendors' own libraries, as a check on ours."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .services import BUCKET, Place


def s3_client(place: Place) -> Any:
    import boto3

    return boto3.client(
        "s3",
        endpoint_url=place.endpoint,
        region_name="us-east-1",
        aws_access_key_id=place.options["access_key_id"],
        aws_secret_access_key=place.options["secret_access_key"],
    )


def unfinished_uploads(place: Place) -> list[str]:
    uploads = s3_client(place).list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
    return [each["Key"] for each in uploads if each["Key"].startswith(_prefix(place))]


def _prefix(place: Place) -> str:
    return place.url.split("/", 3)[3] + "/"


def _objects(place: Place) -> Iterator[tuple[str, bytes]]:
    if place.kind == "s3":
        s3 = s3_client(place)
        for page in s3.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=_prefix(place)
        ):
            for name in (entry["Key"] for entry in page.get("Contents", [])):
                yield name, s3.get_object(Bucket=BUCKET, Key=name)["Body"].read()
    elif place.kind == "azure":
        from azure.storage.blob import ContainerClient

        azure = ContainerClient.from_connection_string(place.options["connection_string"], BUCKET)
        for name in azure.list_blob_names(name_starts_with=_prefix(place)):
            yield name, azure.download_blob(name).readall()
    else:
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.storage import Client

        gcs = Client(
            "test", AnonymousCredentials(), client_options={"api_endpoint": place.endpoint}
        )
        for blob in gcs.list_blobs(BUCKET, prefix=_prefix(place)):
            yield blob.name, gcs.bucket(BUCKET).blob(blob.name).download_as_bytes()


def download(place: Place, scratch: Path) -> Path:
    """A local folder with all that `place` holds now."""
    if place.folder:
        return place.folder
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for name, data in _objects(place):
        path = folder / name.removeprefix(_prefix(place))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return folder
