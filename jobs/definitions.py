"""Our own deployment. It has the code location to itself, so its names need no namespace."""

import dagster as dg

from graphrag_assets.assets.code_location import code_location
from graphrag_assets.assets.names import Names
from resources import build_resources

defs = dg.Definitions.merge(
    code_location(Names(), build_resources()), dg.Definitions(executor=dg.in_process_executor)
)
