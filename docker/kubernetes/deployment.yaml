apiVersion: apps/v1
kind: Deployment
metadata:
  name: indextts-triton
spec:
  # There is no `replicas`, because the autoscaler owns it.
  selector:
    matchLabels:
      app: indextts-triton
  template:
    metadata:
      labels:
        app: indextts-triton
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8002"
    spec:
      # 10 s to leave the Service, up to 600 s for running requests, and then time to stop Triton.
      terminationGracePeriodSeconds: 625
      automountServiceAccountToken: false
      # Kubernetes would otherwise set INDEXTTS_TRITON_* variables from the Service's name.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: export
          image: indextts-triton
          args: [export]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          resources:
            requests:
              cpu: "2"
              memory: 16Gi
          volumeMounts:
            - name: data
              mountPath: /data
      containers:
        - name: triton
          image: indextts-triton
          args: [serve]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          ports:
            - name: http
              containerPort: 8000
            - name: grpc
              containerPort: 8001
            - name: metrics
              containerPort: 8002
            - name: health
              containerPort: 8003
          resources:
            requests:
              cpu: "4"
              memory: 16Gi
            limits:
              nvidia.com/gpu: 1
          # An hour, because the first start on a kind of GPU builds TensorRT's plans.
          startupProbe:
            httpGet:
              path: /ready
              port: health
            periodSeconds: 10
            failureThreshold: 360
          readinessProbe:
            httpGet:
              path: /ready
              port: health
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /live
              port: health
            periodSeconds: 10
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: shared-memory
              mountPath: /dev/shm
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: indextts-triton
        - name: shared-memory
          emptyDir:
            medium: Memory
            sizeLimit: 4Gi
