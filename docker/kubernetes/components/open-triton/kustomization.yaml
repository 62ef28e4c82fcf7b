# Opens Triton's own ports to the cluster. They take no key, and reach every voice, also the private ones.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [pods-service.yaml]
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
              - name: triton
                env:
                  - name: INDEXTTS_HOST
                    value: 0.0.0.0
                ports:
                  - name: http
                    containerPort: 8000
                  - name: grpc
                    containerPort: 8001
  - patch: |
      apiVersion: v1
      kind: Service
      metadata:
        name: indextts-triton
      spec:
        ports:
          - name: http
            port: 8000
            appProtocol: http
          - name: grpc
            port: 8001
            appProtocol: kubernetes.io/h2c
