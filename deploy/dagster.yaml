# Dagster for compose.yaml. Runs execute in the code location's container, which holds the store.
telemetry:
  enabled: false
nux:
  enabled: false

storage:
  postgres:
    postgres_db:
      # SQLAlchemy's default driver is psycopg 3, and dagster-postgres brings psycopg2.
      scheme: postgresql+psycopg2
      hostname: postgres
      port: 5432
      db_name: dagster
      username: dagster
      password:
        env: POSTGRES_PASSWORD

compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: /data/dagster

# Runs on one collection take turns at its file lock. The limit counts only runs that Dagster launched.
concurrency:
  runs:
    max_concurrent_runs: -1
    tag_concurrency_limits:
      - key: dagster/code_location
        limit: 4
run_queue:
  dequeue_interval_seconds: 1

# This ends runs that never start or never stop. The sensor fail_dead_runs ends those whose process has died.
run_monitoring:
  enabled: true
  start_timeout_seconds: 600
  cancel_timeout_seconds: 300

retention:
  sensor:
    purge_after_days:
      skipped: 7
