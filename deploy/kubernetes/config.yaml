apiVersion: v1
kind: ConfigMap
metadata:
  name: graphrag-config
data:
  # Your own documents can go in the image, or on a further volume of the code location.
  graphrag.toml: |
    [collections.antarctica]
    source = "/app/examples/antarctica"
