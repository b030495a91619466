"""Small collections that a module's tests share."""

import json

from graphrag_assets import Index
from tests.project import Project

QUARTERS = {
    "First": ("2023-05-02", 11),
    "Second": ("2023-08-01", 14),
    "Third": ("2023-11-02", 19),
    "Fourth": ("2024-02-01", 23),
}
REPORTS = [
    {
        "id": f"report-{name.lower()}",
        "title": f"Norvane {name} Quarter 2023",
        "date": day,
        "text": f"Ferry revenue was ${figure} million. We expect ferry revenue to rise.",
        "pages": figure - 2,
    }
    for name, (day, figure) in QUARTERS.items()
]


def indexed(folder, files, **settings):
    project = Project(folder).write(files)
    project.index(dagster=False, **settings)
    return Index.open(project.store.root)


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def ids(passages):
    return [passage.document_id for passage in passages]
