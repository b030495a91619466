# The store needs file locks, symbolic links and atomic renames: a block-backed volume, not NFS or a bucket.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: graphrag-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 50Gi
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: graphrag-config
data:
  # Your own documents can go under /data, or on a further volume of the code location.
  graphrag.toml: |
    [collections.antarctica]
    source = "/app/examples/antarctica"
