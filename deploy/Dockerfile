# One image for every role, because Ray needs the same Python and packages on each node.
# From the repository's root: docker build --file deploy/Dockerfile --tag graphrag-assets:0.3.0 .
FROM python:3.12.11-slim-bookworm

WORKDIR /app
COPY constraints.txt pyproject.toml README.md LICENSE /source/
COPY graphrag_assets /source/graphrag_assets
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[deploy,serve]" && rm -r /source

# Without ray_bootstrap_config.yaml in its home, Ray probes cloud metadata addresses, even with statistics off.
RUN useradd --uid 10001 --create-home graphrag \
    && echo "{}" > /home/graphrag/ray_bootstrap_config.yaml \
    && install -d -o graphrag -g graphrag /data/store /data/cache /data/dagster /app/dagster-home

COPY graphrag.toml deploy/workspace.yaml deploy/entrypoint.sh /app/
# It needs PostgreSQL, so only the services of compose.yaml that have one make it their DAGSTER_HOME.
COPY deploy/dagster.yaml /app/dagster-home/
COPY jobs /app/jobs
COPY resources /app/resources
COPY examples /app/examples

ENV HOME=/home/graphrag
ENV DAGSTER_DISABLE_TELEMETRY=1
ENV GRAPHRAG_STORE=/data/store
ENV GRAPHRAG_CACHE=/data/cache/stores
ENV HF_HOME=/data/cache/huggingface
ENV TIKTOKEN_CACHE_DIR=/data/cache/tiktoken
ENV RAY_AUTH_MODE=token
ENV RAY_USAGE_STATS_ENABLED=0
ENV RAY_USAGE_STATS_REPORT_URL=disabled

USER 10001
ENTRYPOINT ["bash", "/app/entrypoint.sh"]
CMD ["graphrag-assets", "--help"]
