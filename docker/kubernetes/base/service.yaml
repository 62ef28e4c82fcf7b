apiVersion: v1
kind: Service
metadata:
  name: indextts-triton
spec:
  selector:
    app: indextts-triton
  ports:
    - name: gateway
      port: 8080
      appProtocol: http
