# The server. It reads the bucket that the code location writes, and needs neither Dagster nor Ray.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: graphrag-server
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app: graphrag-server
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
      containers:
        - name: server
          image: registry.example.com/graphrag-assets:0.3.0
          args: [graphrag-assets, serve, --host, 0.0.0.0, --port, "8080", --allow-empty]
          env:
            - name: GRAPHRAG_STORE
              value: s3://example-bucket/graphrag
            - name: GRAPHRAG_CONFIG
              value: /project/graphrag.toml
            - name: NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # The Service's names. Add that of your ingress.
            - name: GRAPHRAG_SERVE_HOSTS
              value: >-
                graphrag-server graphrag-server.$(NAMESPACE) graphrag-server.$(NAMESPACE).svc
                graphrag-server.$(NAMESPACE).svc.cluster.local
          envFrom:
            # GRAPHRAG_SERVE_TOKEN, GRAPHRAG_SERVE_SCOPED_TOKENS or both.
            - secretRef: {name: graphrag-server}
            - secretRef: {name: graphrag-s3}
            - secretRef: {name: graphrag-model, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          # It answers once it has copied and opened every collection.
          startupProbe:
            httpGet: &health {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: *health
            timeoutSeconds: 5
          livenessProbe:
            httpGet: *health
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Requests still arrive for a moment after a pod is taken out of its Service.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /project, readOnly: true}
      volumes:
        - name: data
          emptyDir: {}
        - name: config
          configMap: {name: graphrag-config}
---
apiVersion: v1
kind: Service
metadata:
  name: graphrag-server
spec:
  selector:
    app: graphrag-server
  ports:
    - {name: http, port: 8080, targetPort: http}
