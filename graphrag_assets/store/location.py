"""Where a store can be: a folder, on a platform that has the locks and links that it needs."""

import os
import re
import sys

from graphrag_assets.errors import GraphRAGError, UsageError

# One slash counts too, because Path("s3://bucket") drops the second. One letter is a Windows drive.
_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.:-]+:/")


def refuse_url(store: str | os.PathLike[str]) -> None:
    if _URL.match(os.fspath(store)):
        scheme = os.fspath(store).strip().partition(":/")[0]
        raise UsageError(
            f"The store must be a folder, and {scheme}://... is a URL. Object storage such as S3 is not "
            "supported yet. Give a path on a local or mounted disk."
        )


def refuse_windows() -> None:
    if sys.platform in ("win32", "cygwin", "msys"):
        raise GraphRAGError(
            "graphrag-assets does not run on Windows itself: it needs POSIX file locks, symbolic links and "
            "process groups. Run it in WSL 2 or in a Linux container."
        )


def platform_warning() -> str | None:
    if sys.platform == "linux":
        return None
    name = "macOS" if sys.platform == "darwin" else sys.platform
    return f"graphrag-assets is supported on Linux only. It may work on {name}, but was never tested there."
