"""The exceptions, in `mdsio.errors`. Each is also the built-in one that callers would expect."""


class Error(Exception):
    """The base of all of them, which is also `mdsio.Error`."""


class InvalidArgument(Error, ValueError):
    """A wrong setting or call."""


class InvalidValue(InvalidArgument):
    """A value that its column cannot hold. The sample is not written; the writer stays usable."""


class OutOfRange(InvalidArgument, IndexError):
    """A sample number past the end."""


class CorruptData(Error, ValueError):
    """Stored bytes that are damaged, or that are not MDS."""


class Conflict(Error, RuntimeError):
    """Another writer's change conflicts with this one. Nothing was published."""


class StoreError(Error, OSError):
    """A disk or a service failed or refused."""


class NotFound(StoreError, FileNotFoundError):
    """A dataset or a shard is missing."""


class AlreadyExists(StoreError, FileExistsError):
    """A dataset, a file, a tag, a view or a column of that name exists."""


class AccessDenied(StoreError, PermissionError):
    """Credentials are missing or were refused."""


class UnknownOutcome(StoreError):
    """A commit may or may not have been published. The dataset is consistent either way."""
