# A Ray cluster for the KubeRay operator. Workers need the image and the token: no store, and no API key.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: graphrag
spec:
  rayVersion: "2.61.0"
  headGroupSpec:
    rayStartParams:
      # It offers no CPU, so that no work can starve the cluster's bookkeeping.
      num-cpus: "0"
      include-dashboard: "false"
    template:
      spec:
        securityContext: &not-root
          runAsNonRoot: true
          runAsUser: 10001
        containers:
          - name: ray-head
            image: &image registry.example.com/graphrag-assets:0.3.0
            env: &token
              - name: RAY_AUTH_MODE
                value: token
              - name: RAY_AUTH_TOKEN
                valueFrom:
                  secretKeyRef: {name: graphrag-ray, key: RAY_AUTH_TOKEN}
            ports:
              - {name: gcs-server, containerPort: 6379}
            resources:
              requests: {cpu: "1", memory: 2Gi}
              limits: {cpu: "1", memory: 2Gi}
            # The operator's own probes ask Ray's dashboard agent, which the image does not serve.
            readinessProbe: &head-answers
              tcpSocket: {port: 6379}
              initialDelaySeconds: 10
              failureThreshold: 12
            livenessProbe: *head-answers
  workerGroupSpecs:
    - groupName: workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 20
      rayStartParams:
        node-manager-port: "6380"
      template:
        spec:
          securityContext: *not-root
          containers:
            - name: ray-worker
              image: *image
              env: *token
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 4Gi}
              readinessProbe: &node-answers
                tcpSocket: {port: 6380}
                initialDelaySeconds: 10
                failureThreshold: 12
              livenessProbe: *node-answers
