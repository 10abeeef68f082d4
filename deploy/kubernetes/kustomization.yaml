# Set the image and the broker, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [airmend.yaml]

images:
  - name: airmend
    newName: airmend # where you pushed deploy/Dockerfile's image
    newTag: 0.2.0

# Any setting can go here. Passwords go in an optional Secret named airmend, under the same kind of name.
configMapGenerator:
  - name: airmend
    literals:
      - AIRMEND_BROKER=kafka:9092
      - AIRMEND_SHARDS=1
