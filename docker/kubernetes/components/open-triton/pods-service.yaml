# Resolves to every ready pod, for gRPC clients that balance by themselves.
apiVersion: v1
kind: Service
metadata:
  name: indextts-triton-pods
spec:
  clusterIP: None
  selector:
    app: indextts-triton
  ports:
    - name: grpc
      port: 8001
      appProtocol: kubernetes.io/h2c
