"""Stand-ins, after their documents, for two services that have no emulator. Each answers a Mock."""

import hashlib
import hmac
import itertools
import re
from datetime import datetime, timezone
from email.utils import formatdate
from pathlib import Path
from urllib.parse import quote

from .mock import Reply, Request, send_range


class Hub:
    """The Hugging Face Hub with one private repository, org/name, whose commits are folders.

    Like the real one, it sends JSON files itself and redirects to `storage_url` for the others.
    A signed URL is good only for the range that was asked for. The repository was once org/old.
    """

    TOKEN = "hf_secret_for_tests"

    def __init__(self, folder: Path) -> None:
        self.commits = {"c0": folder}
        self.branches = {"main": "c0"}
        self.storage_url = ""
        self.signature = "first"

    def api(self, request: Request) -> Reply:
        if request.headers.get("authorization") != f"Bearer {self.TOKEN}":
            return 401, {}, {"error": "Invalid username or password."}
        if "/datasets/org/old/" in request.target:
            return 307, {"Location": request.target.replace("/org/old/", "/org/name/")}, b""
        pattern = r"(?:/api)?/datasets/org/name/(resolve|tree)/([^/?]+)"
        route = re.match(pattern, request.target)
        if not route:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        revision = route[2].replace("%2F", "/")
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        name = request.path.partition(f"/{route[1]}/{revision}")[2].lstrip("/")
        headers = {"X-Repo-Commit": commit}
        if not (self.commits[commit] / name).exists():
            return 404, headers | {"X-Error-Code": "EntryNotFound"}, b""
        if route[1] == "tree":
            return self._tree(request, self.commits[commit], name)
        if name.endswith(".json"):
            return self._file(request, commit, name, headers)
        location = f"{self.storage_url}/{commit}/{quote(name)}?Signature={self.signature}"
        if "range" in request.headers:
            location += f"&Range={quote(request.headers['range'])}"
        return 302, headers | {"Location": location}, b""

    def storage(self, request: Request) -> Reply:
        if "authorization" in request.headers or request.query.get("Signature") != self.signature:
            return 403, {}, b""
        if request.query.get("Range") not in (None, request.headers.get("range")):
            return 403, {}, "Auth failed: invalid range"
        _, commit, name = request.path.split("/", 2)
        return self._file(request, commit, name, {})

    def _file(self, request: Request, commit: str, name: str, headers: dict[str, str]) -> Reply:
        data = (self.commits[commit] / name).read_bytes()
        about = {"ETag": f'"{hashlib.sha1(data).hexdigest()}"', "Last-Modified": formatdate()}
        return send_range(request, data, headers | about)

    def _tree(self, request: Request, root: Path, name: str) -> Reply:
        paths = sorted((root / name).rglob("*"))
        start = int(request.query.get("cursor", 0))
        entries = [
            {
                "type": "file" if path.is_file() else "directory",
                "path": str(path.relative_to(root)),
                "size": path.stat().st_size,
            }
            for path in paths[start : start + 1000]
        ]
        following = f"http://{request.headers['host']}{quote(request.path)}?cursor={start + 1000}"
        more = start + 1000 < len(paths)
        return 200, {"Link": f'<{following}>; rel="next"'} if more else {}, entries


class GcsXml:
    """Google Cloud Storage's XML API with one bucket. It checks each request's V4 signature."""

    KEY, SECRET = "GOOG1EXAMPLE", "gcs-secret-for-tests"

    def __init__(self) -> None:
        self.objects: dict[str, tuple[str, bytes]] = {}
        self.sessions: dict[str, tuple[Request, bytearray]] = {}
        self.numbers = map(str, itertools.count(1))

    def __call__(self, request: Request) -> Reply:
        if "upload_id" in request.query:
            return self._resume(request)
        if not self._is_signed(request):
            return 403, {}, "<Error><Code>SignatureDoesNotMatch</Code></Error>"
        if "list-type" in request.query:
            return self._list(request)
        if request.method == "PUT":
            return self._store(request, request.body)
        if request.method == "POST" and request.headers.get("x-goog-resumable") == "start":
            session = next(self.numbers)
            self.sessions[session] = request, bytearray()
            return 201, {"Location": f"{request.target}?upload_id={session}"}, b""
        if request.path not in self.objects:
            return 404, {}, "<Error><Code>NoSuchKey</Code></Error>"
        if request.method == "DELETE":
            del self.objects[request.path]
            return 204, {}, b""
        generation, data = self.objects[request.path]
        about = {"x-goog-generation": generation, "Last-Modified": formatdate()}
        return send_range(request, data, about)

    def _is_signed(self, request: Request) -> bool:
        form = rf"GOOG4-HMAC-SHA256 Credential={self.KEY}/(\d+/auto/storage/goog4_request), "
        form += r"SignedHeaders=(\S+), Signature=(\w+)"
        proof = re.fullmatch(form, request.headers.get("authorization", ""))
        if not proof:
            return False
        scope, names, signature = proof.groups()
        query = sorted(f"{name}={quote(value, '')}" for name, value in request.query.items())
        lines = [request.method, quote(request.path), "&".join(query)]
        lines += [f"{name}:{request.headers[name]}" for name in names.split(";")]
        lines += ["", names, hashlib.sha256(request.body).hexdigest()]
        digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        text = f"GOOG4-HMAC-SHA256\n{request.headers['x-goog-date']}\n{scope}\n{digest}"
        key = f"GOOG4{self.SECRET}".encode()
        for part in [*scope.split("/"), text]:
            key = hmac.digest(key, part.encode(), "sha256")
        return key.hex() == signature

    def _store(self, request: Request, data: bytes) -> Reply:
        current = self.objects.get(request.path, ("0", b""))[0]
        if request.headers.get("x-goog-if-generation-match", current) != current:
            return 412, {}, "<Error><Code>PreconditionFailed</Code></Error>"
        self.objects[request.path] = (generation := next(self.numbers)), data
        return 200, {"x-goog-generation": generation}, b""

    def _resume(self, request: Request) -> Reply:
        start, data = self.sessions[request.query["upload_id"]]
        if request.method == "DELETE":
            return 499, {}, b""
        first, _, total = map(int, re.findall(r"\d+", request.headers["content-range"]))
        data[first:] = request.body
        if len(data) < total:
            return 308, {"Range": f"bytes=0-{len(data) - 1}"}, b""
        return self._store(start, bytes(data))

    def _list(self, request: Request) -> Reply:
        after = request.query.get("continuation-token", "")
        paths = [path for path in sorted(self.objects) if path > bytes.fromhex(after).decode()]
        paths = [
            path for path in paths if path.startswith(f"{request.path}/{request.query['prefix']}")
        ]
        body = "".join(
            f"<Contents><Key>{quote(path.split('/', 2)[2])}</Key>"
            f"<Generation>{self.objects[path][0]}</Generation>"
            f"<LastModified>{datetime.now(timezone.utc).isoformat()}</LastModified>"
            f"<Size>{len(self.objects[path][1])}</Size></Contents>"
            for path in paths[:1000]
        )
        if len(paths) > 1000:
            body += "<IsTruncated>true</IsTruncated>"
            body += f"<NextContinuationToken>{paths[999].encode().hex()}</NextContinuationToken>"
        return (
            200,
            {},
            f"<ListBucketResult><EncodingType>url</EncodingType>{body}</ListBucketResult>",
        )
