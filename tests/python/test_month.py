"""examples/month.py, on MinIO."""

import runpy
from collections import Counter

import torch

import mdsio
from helpers import ROOT, python
from living import read, stored_ids

EXAMPLE = ROOT / "examples/month.py"


def test_the_month(s3, set_env, tmp_path):
    set_env(s3.env | {"GLOO_SOCKET_IFNAME": "lo"})
    done = python(EXAMPLE, s3.url, tmp_path, timeout=280)
    pages_of = runpy.run_path(str(EXAMPLE))["pages_of"]
    tagged = [page for day in range(29) for page in pages_of(day)]
    kept = [page for page in tagged if page["user"] != "u17"]

    assert read(s3.url, revision="paper-v1") == tagged
    assert f'"paper-v1" still holds {len(tagged) - len(kept)} of these samples' in done.stderr
    assert read(s3.url, ["id", "user", "text"]) == kept + pages_of(29)
    assert mdsio.verify(s3.url)["ok"]
    assert mdsio.dataset_info(s3.url)["reclaimable_bytes"] == 0

    good, held_out = (read(s3.url, view=name) for name in ("good", "validation"))
    users = {page["user"] for page in held_out}
    assert 0 < len(users) < 10
    assert [page["id"] for page in good] == [
        page["id"]
        for page in kept + pages_of(29)
        if page["text"].count("spam") <= 2 and page["user"] not in users
    ]

    # The epoch is that of the view before the append. Only its last step is padded.
    assert "2 ranks ended with [-9, " in done.stdout or "-9]" in done.stdout
    assert "3 ranks ended with [0, 0, 0]" in done.stdout
    seen = Counter(torch.load(tmp_path / "run.pt")["seen"])
    assert sorted(seen) == [i for i in stored_ids(s3.url, view="good") if i < 29 * 400]
    assert seen.total() - len(seen) < 3
