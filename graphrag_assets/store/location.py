"""Where a store can be: a folder or a bucket, on a platform that has the locks and links that it needs."""

import os
import re
import sys

from graphrag_assets.errors import GraphRAGError, UsageError

# One slash counts too, because Path("s3://bucket") drops the second. One letter is a Windows drive.
_URL = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.:-]+:/")
_STEP = re.compile(r"(?!\.\.?$)[\w.=-]+", re.ASCII)


def bucket_of(store: str | os.PathLike[str]) -> tuple[str, str] | None:
    """The bucket and prefix of an s3:// store, or None for a folder. Any other URL is refused."""
    if not _URL.match(text := os.fspath(store)):
        return None
    scheme, _, rest = text.strip().partition(":/")
    if scheme.lower() != "s3":
        raise UsageError(f"The store must be a folder or s3://BUCKET/PREFIX, and {scheme}://... is neither.")
    bucket, *steps = [step for step in rest.split("/") if step] or [""]
    # The URL is not repeated, since it may hold a password.
    if not re.fullmatch(r"[\w.-]{3,255}", bucket, re.ASCII) or not all(map(_STEP.fullmatch, steps)):
        raise UsageError(
            "A store on S3 is named s3://BUCKET/PREFIX, in ASCII letters, digits and . _ - = /. "
            "Credentials and the endpoint go in the AWS_* variables."
        )
    return bucket, "/".join(steps)


def refuse_url(store: str | os.PathLike[str]) -> None:
    """Unless it is that of a bucket."""
    bucket_of(store)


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
