# Holds the download, the export and TensorRT's plans, so that only the first pod makes them, and the voices.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: indextts-triton
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 40Gi
