# Dagster on one machine, with its history in SQLite under DAGSTER_HOME. deploy/dagster.yaml uses PostgreSQL.
telemetry:
  enabled: false
nux:
  enabled: false

# Runs on one collection take turns at its file lock, which a killed run cannot leave behind.
# The limit counts only runs that Dagster launched: a killed command stays "started" in the history for ever.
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
