# One server and its gateway, on one GPU and the cluster's default storage.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [volume.yaml, deployment.yaml, service.yaml]
components:
  # For named keys, from a Secret.
  # - ../components/named-keys
  # For programs in the cluster that call Triton itself, past any key.
  # - ../components/open-triton
  # If the export container says that it cannot write to /data.
  # - ../components/own-volume
images:
  # Build docker/Dockerfile, push it, and put its name in newName. The overlay uses it too.
  - name: indextts-triton
    newName: indextts-triton
    newTag: 0.1.0
