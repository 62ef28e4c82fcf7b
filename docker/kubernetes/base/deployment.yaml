apiVersion: apps/v1
kind: Deployment
metadata:
  name: indextts-triton
spec:
  # There is no `replicas`, so there is one pod unless the overlay's autoscaler asks for more.
  strategy:
    # The new pod needs the old one's GPU and volume.
    type: Recreate
  # A first start pulls the image, downloads, exports, and then has the hour of its startup probe.
  progressDeadlineSeconds: 10800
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
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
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
              memory: 12Gi
            limits:
              # It checks each engine on the card. The server then gets the same one.
              nvidia.com/gpu: 1
          volumeMounts:
            - name: data
              mountPath: /data
      containers:
        - name: triton
          image: indextts-triton
          # Triton's ports take no key, so only this pod's gateway reaches them. See components/open-triton.
          args: [serve, --monitor-host, 0.0.0.0]
          env:
            - name: INDEXTTS_HOST
              value: 127.0.0.1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          ports:
            - name: metrics
              containerPort: 8002
            - name: health
              containerPort: 8003
          resources:
            requests:
              # This fits the smallest nodes that have a GPU, with 4 cores and 16 GB.
              cpu: "2"
              memory: 12Gi
            limits:
              nvidia.com/gpu: 1
          # An hour, because the first start on a kind of GPU builds or compiles the graphs.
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
        - name: gateway
          image: indextts-triton
          args: [gateway, --url, "127.0.0.1:8001"]
          env:
            - name: INDEXTTS_API_KEY
              valueFrom:
                secretKeyRef:
                  name: indextts-triton
                  key: api-key
                  optional: true
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # Without a key, the gateway answers only to names that it knows. Add that of your ingress.
            - name: INDEXTTS_ALLOW_HOSTS
              value: indextts-triton.$(NAMESPACE),indextts-triton.$(NAMESPACE).svc
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          ports:
            - name: gateway
              containerPort: 8080
          resources:
            requests:
              cpu: 250m
              memory: 256Mi
          readinessProbe:
            httpGet:
              path: /health
              port: gateway
            periodSeconds: 5
            timeoutSeconds: 5
          # /health fails while Triton starts, which is no reason to restart the gateway.
          livenessProbe:
            tcpSocket:
              port: gateway
            initialDelaySeconds: 30
            periodSeconds: 10
          lifecycle:
            preStop:
              exec:
                command: [sleep, "10"]
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: indextts-triton
        - name: shared-memory
          emptyDir:
            medium: Memory
            sizeLimit: 4Gi
