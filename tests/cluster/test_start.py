"""The embedded Ray on a machine in trouble."""

import subprocess
import sys

# Its first raylet dies at once, as one does that has waited too long for its agents.
FIRST_RAYLET_DIES = """
from graphrag_assets.cluster import connection as cluster
cluster.os.environ.update(cluster._QUIET | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"})
from ray._private import services

start, raylets = services.start_raylet, []

def start_raylet(*arguments, **options):
    raylets.append(start(*arguments, **options))
    if len(raylets) == 1:
        raylets[0].process.kill()
    return raylets[-1]

services.start_raylet = start_raylet
embedded = cluster.Cluster()
embedded.start().result()
import ray
print(ray.get(ray.remote(lambda: 10 + 1).remote()), len(raylets))
embedded.stop()
"""


def test_a_node_that_dies_while_starting_is_started_again():
    done = subprocess.run(
        [sys.executable, "-c", FIRST_RAYLET_DIES], capture_output=True, text=True, timeout=300
    )
    assert done.stdout.split() == ["11", "2"], done.stderr
