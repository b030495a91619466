"""Run the commands of docs/tutorial.md, and rewrite the output that it shows: `python -m docs.tutorial`."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from tempfile import TemporaryDirectory

PAGE = Path(__file__).with_suffix(".md")
_ROOT = PAGE.resolve().parent.parent
_STEP = re.compile(r"```sh\n(.*?)```\n\n```text\n.*?```", re.DOTALL)
_WIDTH = 120


def page() -> str:
    """The page, with what each block of commands prints today."""
    text = PAGE.read_text("utf-8")
    outputs = iter(_run(_STEP.findall(text)))
    return _STEP.sub(lambda step: f"```sh\n{step[1]}```\n\n```text\n{_wrapped(next(outputs))}```", text)


def _run(steps: list[str]) -> list[str]:
    """In one shell, in a folder that has a clone's examples, without the developer's keys and settings."""
    theirs = ("GRAPHRAG_", "OPENAI_", "AZURE_", "DAGSTER_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment["GRAPHRAG_TOKEN_COUNTER"] = "estimate"  # tiktoken would need a download.
    with TemporaryDirectory() as folder:
        Path(folder, "examples").symlink_to(_ROOT / "examples")
        command = ["bash", "-ec", "printf '\\0'\n".join(steps)]
        printed = subprocess.check_output(command, cwd=folder, env=environment, encoding="utf-8", timeout=600)
        return printed.replace(str(Path(folder).resolve()), "/home/you/graphrag-assets").split("\0")


def _wrapped(output: str) -> str:
    """Long sentences are folded, as a terminal folds them. The lines of a table stay whole."""
    lines = (line.rstrip() for line in output.splitlines())
    return "".join(
        f"{line if re.search('  |──', line) else textwrap.fill(line, _WIDTH, break_on_hyphens=False)}\n"
        for line in lines
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
