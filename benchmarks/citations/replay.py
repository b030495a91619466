"""Written replies, given through the stand-in with the record numbers of each real prompt."""

import re
import tomllib
from pathlib import Path
from typing import Any

from tests.fake_openai import Call, Reply
from tests.fake_replies import tagged

FOLDER = Path(__file__).parent
MARK = re.compile(r"\{([\w.]+)\}")


def load(name: str) -> dict[str, Any]:
    return tomllib.loads((FOLDER / f"{name}.toml").read_text("utf-8"))


class Replay:
    def __init__(self) -> None:
        self.question: dict[str, Any] = {}
        """The one being asked."""
        self.written = ""
        """Its answer, without the marks of records that the prompt did not hold."""
        self._stated: set[str] = set()
        self._index = load("index")
        self._relationships = {
            k: v for rows in self._index["relationships"].values() for k, v in rows.items()
        }
        self._titles = {
            path.stem: path.read_text("utf-8").splitlines()[1].removeprefix("title: ")
            for path in (FOLDER / "corpus").iterdir()
        }

    def __call__(self, call: Call) -> Reply | None:
        replies = {
            "extract": self._extract,
            "glean": lambda prompt: {"entities": [], "relationships": []},
            "report": self._report,
            "global_map": self._map,
            "drift_step": self._step,
            "answer": self._answer,
            "reduce": self._answer,
        }
        return Reply(replies[call.task](call.prompt)) if call.task in replies else None

    def _extract(self, prompt: str) -> dict[str, Any]:
        rows = self._index["relationships"][tagged(prompt, "title")].values()
        types = {name: kind for kind, names in self._index["types"].items() for name in names}
        described = {name: told for source, _, target, told in rows for name in (source, target)}
        return {
            "entities": [
                {"name": name, "type": types.get(name, "concept"), "description": told}
                for name, told in described.items()
            ],
            "relationships": [
                {"source": source, "type": kind, "target": target, "description": told, "strength": 7}
                for source, kind, target, told in rows
            ],
        }

    def _report(self, prompt: str) -> dict[str, Any]:
        records = re.findall(r"^(\d+)\. (.*)$", tagged(prompt, "records"), re.MULTILINE)
        findings = []
        for heading, explanation, names in self._index["findings"].values():
            if cited := self._numbers(records, [f"r.{name}" for name in names.split()]):
                findings.append({"summary": heading, "explanation": explanation, "records": cited})
        summary = ". ".join(finding["summary"] for finding in findings) or "Little is said"
        return {"title": summary.split(". ")[0], "summary": f"{summary}.", "rating": 6, "findings": findings}

    def _map(self, prompt: str) -> dict[str, Any]:
        points = []
        for text, names in self.question["points"].values():
            findings = [self._index["findings"][name][1] for name in names.split()]
            if cited := [int(n) for n, record in _records(prompt) if any(f in record for f in findings)]:
                points.append({"text": text, "records": cited[:5], "score": 80})
        return {"points": points}

    def _step(self, prompt: str) -> dict[str, Any]:
        statements = [
            {"text": text, "records": cited}
            for text, names in self.question["points"].values()
            if text not in self._stated and (cited := self._numbers(_records(prompt), names.split()))
        ]
        self._stated.update(statement["text"] for statement in statements[:6])
        return {"answer": statements[:6], "score": 80, "follow_ups": self.question["follow_ups"]}

    def _answer(self, prompt: str) -> str:
        def mark(match: re.Match[str]) -> str:
            return "".join(f"[cite:{number}]" for number in self._numbers(_records(prompt), [match[1]]))

        self._stated.clear()
        self.written = MARK.sub(mark, self.question["answer"])
        return self.written

    def _numbers(self, records: list[tuple[str, str]], names: list[str]) -> list[int]:
        """The first record that holds each named passage, relationship or point."""
        found = (next((int(n) for n, text in records if self._is(name, text)), None) for name in names)
        return [number for number in found if number]

    def _is(self, name: str, record: str) -> bool:
        if name in self._titles:
            return record.startswith(f"Passage of {self._titles[name]}")
        if name.startswith("r."):
            return self._relationships[name[2:]][3] in record and " > " in record.partition(": ")[0]
        return bool(self.question["points"][name][0] == record)


def _records(prompt: str) -> list[tuple[str, str]]:
    return re.findall(r"^\[cite:(\d+)\] (.*)$", tagged(prompt, "records"), re.MULTILINE)
