"""A program that writes a Word 97 or PowerPoint 97 file's content as JSON.

The library is native code, so it runs in a process of its own, where a crash or a bomb harms nothing else.
"""

import resource
import sys
from contextlib import suppress

import office_oxide

MAX_SECONDS = 60
MAX_MEMORY_BYTES = 2_000_000_000
REFUSED = 3


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for kind, limit in ((resource.RLIMIT_CPU, MAX_SECONDS), (resource.RLIMIT_DATA, MAX_MEMORY_BYTES)):
        with suppress(ValueError, OSError):  # A lower limit is in force, or the system has none.
            resource.setrlimit(kind, (limit, limit))
    try:
        document = office_oxide.Document.from_bytes(
            sys.stdin.buffer.read(), "doc" if sys.argv[1] == "doc" else "ppt"
        )
        sys.stdout.buffer.write(document.to_ir_json().encode())
    except office_oxide.OfficeOxideError as error:
        sys.stderr.write(str(error))
        sys.exit(REFUSED)


if __name__ == "__main__":
    main()
