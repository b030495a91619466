# Dagster, PostgreSQL, a Ray cluster and the server on one host. docs/operations.md has the commands.
name: graphrag-assets

x-ours: &ours
  image: graphrag-assets:0.3.0
  # ray-head builds it for all.
  pull_policy: never
  init: true
  restart: unless-stopped

x-database: &database
  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it to a password for Dagster's database}

x-dagster: &dagster
  <<: *database
  DAGSTER_HOME: /app/dagster-home

x-ray: &ray
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set it to a long random token for the Ray cluster}

# A variable with no value passes through from your environment, where it is set.
x-model: &model
  OPENAI_API_KEY:
  OPENAI_BASE_URL:
  EMBEDDING_API_KEY:
  AZURE_OPENAI_API_KEY:
  AZURE_OPENAI_AD_TOKEN:
  AZURE_OPENAI_AD_TOKEN_COMMAND:
  AZURE_OPENAI_ENDPOINT:

x-probe: &probe
  interval: 30s
  timeout: 30s
  retries: 3
  start_period: 120s

x-healthy: &healthy
  condition: service_healthy

services:
  postgres:
    image: postgres:15.18-bookworm
    restart: unless-stopped
    environment:
      <<: *database
      POSTGRES_USER: dagster
      POSTGRES_DB: dagster
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host=postgres, --port=5432, --username=dagster]

  ray-head:
    <<: *ours
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # It offers no CPU, so that no work can starve the cluster's bookkeeping.
    command: >-
      ray start --block --head --port 6379 --num-cpus 0 --include-dashboard false
      --object-store-memory 268435456
    environment: *ray
    shm_size: 512mb
    healthcheck: &ray-answers
      <<: *probe
      test: [CMD, ray, health-check, "--address=ray-head:6379"]

  ray-worker:
    <<: *ours
    command: >-
      ray start --block --address ray-head:6379 --num-cpus ${RAY_WORKER_CPUS:-2}
      --object-store-memory 268435456
    environment: *ray
    shm_size: 512mb
    volumes:
      - cache:/data/cache
    depends_on:
      ray-head: *healthy
    deploy:
      replicas: ${RAY_WORKERS:-2}
    healthcheck: *ray-answers

  code:
    <<: *ours
    command: >-
      dagster code-server start --host 0.0.0.0 --port 4000
      --module-name jobs.definitions --working-directory /app
    environment:
      <<: [*dagster, *ray, *model]
      GRAPHRAG_RAY_ADDRESS: ray-head:6379
      GRAPHRAG_CONFIG: /project/graphrag.toml
      GRAPHRAG_MAX_COST:
      GRAPHRAG_MAX_TOKENS:
      GRAPHRAG_CRON:
      GRAPHRAG_SETTLE_SECONDS:
    shm_size: 512mb
    volumes:
      - ${GRAPHRAG_PROJECT:-..}:/project:ro
      - store:/data/store
      - cache:/data/cache
      - logs:/data/dagster
    depends_on:
      postgres: *healthy
      ray-head: *healthy
    healthcheck:
      <<: *probe
      test: [CMD, dagster, api, grpc-health-check, --host=code, --port=4000]

  webserver:
    <<: *ours
    command: dagster-webserver --host 0.0.0.0 --port 3000 --workspace /app/workspace.yaml
    environment: *dagster
    # The UI has no login, and whoever reaches it can spend the key. Keep this on loopback.
    ports:
      - 127.0.0.1:${DAGSTER_PORT:-3000}:3000
    volumes:
      - logs:/data/dagster
    depends_on:
      code: *healthy
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://webserver:3000/server_info')"]

  daemon:
    <<: *ours
    command: dagster-daemon run --workspace /app/workspace.yaml
    environment: *dagster
    volumes:
      - logs:/data/dagster
    # After the webserver, so that only one of them creates the database's tables.
    depends_on:
      webserver: *healthy
    healthcheck:
      <<: *probe
      test: [CMD, dagster-daemon, liveness-check]

  # It starts only with `--profile serve`, and refuses to without a token.
  server:
    <<: *ours
    profiles: [serve]
    command: graphrag-assets serve --host 0.0.0.0 --port 8080 --allow-empty
    environment:
      <<: *model
      GRAPHRAG_CONFIG: /project/graphrag.toml
      GRAPHRAG_SERVE_HOSTS: server ${GRAPHRAG_SERVE_HOSTS:-}
      GRAPHRAG_SERVE_TOKEN:
      GRAPHRAG_SERVE_SCOPED_TOKENS:
      GRAPHRAG_SERVE_ORIGINS:
      GRAPHRAG_SERVE_DAILY_TOKENS:
      GRAPHRAG_SERVE_DAILY_COST:
    # It speaks plain HTTP. For other machines, put a proxy with TLS in front.
    ports:
      - 127.0.0.1:${GRAPHRAG_SERVE_PORT:-8080}:8080
    volumes:
      - ${GRAPHRAG_PROJECT:-..}:/project:ro
      # It writes only the record of what questions cost.
      - store:/data/store
      - cache:/data/cache
    stop_grace_period: 30s
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://server:8080/healthz')"]

volumes:
  postgres:
  store:
  cache:
  logs:
