#!/usr/bin/env bash
# Runs its arguments. Where GRAPHRAG_RAY_ADDRESS names a cluster, it also joins this machine to it, offering
# no CPU: a Ray driver can reach a cluster only through a node on its own machine.
set -euo pipefail

[[ -n ${GRAPHRAG_RAY_ADDRESS:-} ]] || exec "$@"

trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
trap 'exit 143' TERM INT

ray start --block --address "$GRAPHRAG_RAY_ADDRESS" --num-cpus 0 --object-store-memory 268435456 &
"$@" &
# When either ends, so does the container, and its restart joins the cluster again.
wait -n
