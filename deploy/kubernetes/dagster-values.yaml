# Values for Dagster's own Helm chart, at the version of Dagster in constraints.txt.
telemetry:
  enabled: false

# The password comes from the Secret dagster-postgresql-secret, which you create.
generatePostgresqlPasswordSecret: false
postgresql:
  enabled: false
  # SQLAlchemy's default driver is psycopg 3, and dagster-postgres brings psycopg2.
  postgresqlScheme: postgresql+psycopg2
  postgresqlHost: postgres.example.com
  postgresqlUsername: dagster
  postgresqlDatabase: dagster

# Runs execute in the code location's pod, which holds a Ray node. The store is a bucket.
runLauncher:
  type: CustomRunLauncher
  config:
    customRunLauncher:
      module: dagster.core.launcher
      class: DefaultRunLauncher
      config: {}

dagsterDaemon:
  # This ends runs that never start. The sensor fail_dead_runs ends those whose pod was killed.
  runMonitoring:
    enabled: true
    startTimeoutSeconds: 600
    maxResumeRunAttempts: 0
  runRetries:
    enabled: false
  runCoordinator:
    config:
      queuedRunCoordinator:
        maxConcurrentRuns: -1
        tagConcurrencyLimits:
          - key: dagster/code_location
            limit: 4

# The UI has no login, so there is no ingress. Reach it with kubectl port-forward.
ingress:
  enabled: false

dagster-user-deployments:
  enabled: true
  deployments:
    - name: graphrag
      image:
        repository: registry.example.com/graphrag-assets
        tag: 0.3.0
        pullPolicy: IfNotPresent
      codeServerArgs: [--module-name, jobs.definitions, --working-directory, /app]
      port: 4000
      podSecurityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
      env:
        # The chart's own value names a folder that this image lacks. A run gets its instance from the daemon.
        - name: DAGSTER_HOME
          value: ""
        - name: GRAPHRAG_RAY_ADDRESS
          value: graphrag-head-svc:6379
        - name: GRAPHRAG_STORE
          value: s3://example-bucket/graphrag
        - name: GRAPHRAG_CONFIG
          value: /project/graphrag.toml
      envSecrets:
        - name: graphrag-ray
        # The AWS_* variables.
        - name: graphrag-s3
        - name: graphrag-model
          optional: true
      resources:
        requests: {cpu: "2", memory: 8Gi}
        limits: {memory: 8Gi}
      volumes:
        - name: data
          # Copies and downloads only. A new pod starts without them.
          emptyDir: {}
        - name: config
          configMap: {name: graphrag-config}
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 512Mi}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: config, mountPath: /project, readOnly: true}
        - {name: shared-memory, mountPath: /dev/shm}
