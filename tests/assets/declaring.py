"""Projects whose collections are declared in a graphrag.toml, as the code location finds them."""

import json

from tests.project import ROOT, Project


class Declared(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.config = folder / "graphrag.toml"
        self.home = folder / "dagster"
        self.home.mkdir()
        (self.home / "dagster.yaml").write_bytes((ROOT / "dagster.yaml").read_bytes())
        self.variables = {
            "GRAPHRAG_CONFIG": str(self.config),
            "GRAPHRAG_STORE": str(self.store.root),
        }

    def declare(self, **collections):
        """Each collection's settings. Its source is the folder of its name, unless they give another."""
        lines = []
        for name, own in collections.items():
            lines.append(f"[collections.{name}]")
            settings = {"source": f"documents/{name}"} | own
            lines += [f"{setting} = {json.dumps(value)}" for setting, value in settings.items()]
        # In one step, since a daemon may be reading it.
        draft = self.config.with_suffix(".draft")
        draft.write_text("\n".join(lines))
        draft.replace(self.config)
        return self

    def fill(self, collection, files):
        return self.write({f"{collection}/{name}": text for name, text in files.items()})

    def dagster_files_with(self, words):
        """Among the instance's databases and captured logs."""
        files = [path for path in self.home.rglob("*") if path.is_file()]
        return [path for path in files if words.encode() in _bytes_of(path)]


def _bytes_of(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:  # SQLite's journals come and go.
        return b""
