apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: indextts-triton
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: indextts-triton
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # Triton's own queue figures miss `tts` requests. This needs a custom metrics adapter.
    - type: Pods
      pods:
        metric:
          name: indextts_requests_pending
        target:
          type: AverageValue
          averageValue: "8"
    # These are the listeners, playing or waiting, as a share of those that a pod can carry.
    - type: Pods
      pods:
        metric:
          name: indextts_stream_load
        target:
          type: AverageValue
          averageValue: 700m
  behavior:
    scaleDown:
      # A pod takes minutes to start, so it is not given up in a short lull.
      stabilizationWindowSeconds: 600
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: indextts-triton
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: indextts-triton
