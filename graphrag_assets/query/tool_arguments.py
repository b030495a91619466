"""The arguments that the tools take, over MCP and in the `agent` method. A model reads the descriptions."""

from typing import Annotated, Any

from pydantic import Field

from graphrag_assets.query.phrases import LONGEST_PHRASE

# An id may be all digits, and models then send a number.
Name = Annotated[str, Field(min_length=1, max_length=2000, coerce_numbers_to_str=True)]
EntityName = Annotated[Name, Field(description="An entity's title, alias or id.")]
Where = Annotated[
    dict[str, Any] | None,
    Field(
        description='Only what matches, such as {"id": ["a.md"], "date": {"$gte": "2024-01-01"}}. '
        "A field takes a whole value, a list, or $gt, $gte, $lt, $lte and $ne."
    ),
]
Contains = Annotated[
    Annotated[str, Field(max_length=LONGEST_PHRASE, coerce_numbers_to_str=True)] | None,
    Field(description="An exact phrase, in any letter case. A lone word is whole, unless as `licen*`."),
]
OrderBy = Annotated[Name | None, Field(description="A field. `-date` puts the newest first.")]
GroupBy = Annotated[
    Name | None, Field(description="A field, `year` or `month`. Gives groups in place of rows.")
]
Aggregate = Annotated[Name | None, Field(description="A field of numbers, for their sum, mean, min and max.")]
Outline = Annotated[bool, Field(description="Give where each section starts, and no text.")]
