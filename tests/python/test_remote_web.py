"""HTTPS and the Hugging Face Hub, as a reader meets them."""

import pytest

import mdsio
from helpers import row, write_ids
from mdsio.errors import AccessDenied, NotFound, StoreError
from servers.mock import send_range
from servers.services import hashed_folder


def dataset(url, **options):
    return mdsio.StreamingDataset(streams=[mdsio.Stream(remote=url, storage_options=options)])


@pytest.fixture
def files(tmp_path):
    write_ids(tmp_path / "d", range(5))
    return lambda request: send_range(request, (tmp_path / request.path[1:]).read_bytes(), {})


def test_tls_is_verified(mock, certificate, files, set_env):
    pem = certificate("127.0.0.1")
    server = mock(files, pem)
    url = server.url + "/d"
    assert dataset(url, ca_bundle=pem, headers={"X-Key": "k"})[4] == row(4)
    assert server.requests[0].headers["x-key"] == "k"
    with pytest.raises(StoreError, match=r"certificate.*set ca_bundle"):
        dataset(url)
    set_env({"REQUESTS_CA_BUNDLE": pem})
    assert dataset(url)[0] == row(0)


def test_a_folder_of_certificates(mock, certificate, files, tmp_path):
    pem, other = certificate("127.0.0.1"), certificate("127.0.0.2")
    url = mock(files, pem).url + "/d"
    assert dataset(url, ca_bundle=hashed_folder(pem, tmp_path / "right"))[4] == row(4)
    with pytest.raises(StoreError, match="certificate"):
        dataset(url, ca_bundle=hashed_folder(other, tmp_path / "wrong"))


def test_the_certificate_must_name_the_host(mock, certificate, files):
    pem = certificate("127.0.0.2")
    with pytest.raises(StoreError, match="certificate"):
        dataset(mock(files, pem).url + "/d", ca_bundle=pem)


def test_https_to_a_plain_server(http):
    with pytest.raises(StoreError, match="may need http://"):
        dataset(http.url.replace("http", "https"), retries=0)


def test_no_redirect_leaves_tls(mock, certificate, files):
    pem = certificate("127.0.0.1")
    plain = mock(files)
    secure = mock(lambda request: (302, {"Location": plain.url + request.target}, ""), pem)
    with pytest.raises(StoreError, match="from HTTPS to plain HTTP"):
        dataset(secure.url + "/d", ca_bundle=pem)
    assert plain.requests == []


@pytest.mark.parametrize("name", ["name", "old"])
def test_the_hub_is_read_at_one_commit(hub, tmp_path, name):
    url = f"hf://datasets/org/{name}"
    write_ids(hub.place.folder / "train", range(200))
    write_ids(tmp_path / "next/train", range(1000, 1200))
    hub.commits["c1"] = tmp_path / "next"
    hub.branches["refs/pr/1"] = "c1"
    assert dataset(url + "@refs/pr/1/train", **hub.place.options)[0] == row(1000)
    data = dataset(url + "/train", **hub.place.options)
    hub.server.requests.clear()
    hub.branches["main"] = "c1"
    assert data[199] == row(199)
    assert all("/org/name/resolve/c0/" in each.path for each in hub.server.requests)


def test_a_signed_url_is_used_until_it_expires(hub):
    with mdsio.MDSWriter(out=hub.place.folder, columns={"blob": "bytes"}) as writer:
        for i in range(100):
            writer.write({"blob": bytes([i]) * 200_000})
    data = dataset(hub.place.url, **hub.place.options)

    def asked():
        gets = [each.path for each in hub.server.requests if each.method == "GET"]
        return sum(path.endswith(".mds") for path in gets)

    assert data[5]["blob"][0] == 5
    first = asked()
    assert first <= 2  # One of them shows that this endpoint redirects.
    assert [data[i]["blob"][0] for i in range(10, 80, 10)] == list(range(10, 80, 10))
    assert asked() == first
    hub.signature = "second"
    assert [data[i]["blob"][0] for i in (90, 99)] == [90, 99]
    assert asked() == first + 1


def test_a_mirror_that_sends_files_itself_gets_ranges(hub, mock):
    write_ids(hub.place.folder, range(20_000), size_limit="8mb", compression="zstd")

    def mirror(request):
        data = (hub.place.folder / request.path.rpartition("/")[2]).read_bytes()
        return send_range(request, data, {"X-Repo-Commit": "c0"})

    server = mock(mirror)
    assert dataset(hub.place.url, endpoint_url=server.url)[7] == row(7)
    assert "range" in next(each for each in server.requests if "shard" in each.path).headers


def test_the_hubs_refusals(hub, set_env, tmp_path):
    write_ids(hub.place.folder, range(3))
    set_env({"HF_ENDPOINT": hub.server.url})
    with pytest.raises(AccessDenied, match=r"tried storage_options, \$HF_TOKEN, the token file"):
        dataset(hub.place.url)
    (tmp_path / "token").write_text(hub.TOKEN + "\n")
    set_env({"HF_TOKEN_PATH": tmp_path / "token"})
    assert dataset(hub.place.url)[2] == row(2)
    with pytest.raises(NotFound, match="RevisionNotFound"):
        dataset(hub.place.url + "@v9")
    with pytest.raises(AccessDenied, match="read-only"):
        write_ids(hub.place.url, range(3), mode="append")
