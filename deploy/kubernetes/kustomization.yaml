apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [gateway.yaml, redis.yaml]

# Build the Dockerfile, push it, and name your image here.
images:
  - name: draftgate
    newName: registry.example.com/draftgate
    newTag: v0.1.0

configMapGenerator:
  - name: draftgate
    files: [draftgate.yaml]
    options:
      # A new name would replace the pods, and they can reload instead.
      disableNameSuffixHash: true
