# Gives the gateway the named keys in keys.toml of the Secret indextts-triton-keys. A change needs no restart.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: indextts-triton
      spec:
        template:
          spec:
            containers:
              - name: gateway
                env:
                  - name: INDEXTTS_KEYS
                    value: /keys/keys.toml
                volumeMounts:
                  # The whole folder is mounted, as Kubernetes never updates a file under a subPath.
                  - name: keys
                    mountPath: /keys
                    readOnly: true
            volumes:
              - name: keys
                secret:
                  secretName: indextts-triton-keys
