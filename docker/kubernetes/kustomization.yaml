apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, deployment.yaml, service.yaml, scaling.yaml]
images:
  # Build docker/Dockerfile, push it, and name it here.
  - name: indextts-triton
    newName: registry.example.com/indextts-triton
    newTag: 0.1.0
