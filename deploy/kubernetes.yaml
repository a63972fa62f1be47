# One server with its buffer in the bucket, and no volume for its data. See docs/reference/scaling.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: bucketlog
data:
  # [[stores]] and [[tokens]], as in docs/reference/configuration.md. The server picks up an edit by itself.
  # While this is blank, the rules and tokens are those of the copy in the bucket.
  bucketlog.toml: ""
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bucketlog
spec:
  # A bucket has one writer. A second replica would replace the first, which would then stay unready.
  replicas: 1
  # The old pod is gone before the new one starts. In a rolling update, a new pod that took over and then
  # failed would leave the old one running and never ready, and `rollout undo` would not restart it.
  strategy:
    type: Recreate
  selector:
    matchLabels: { app: bucketlog }
  template:
    metadata:
      labels: { app: bucketlog }
    spec:
      # The variables that Kubernetes makes of a Service would begin with BUCKETLOG_ too.
      enableServiceLinks: false
      # Keep this above --shutdown-timeout.
      terminationGracePeriodSeconds: 30
      volumes:
        - { name: config, configMap: { name: bucketlog } }
      containers:
        - name: bucketlog
          image: bucketlog # built from deploy/Dockerfile; name your registry and tag
          args: [serve, --buffer, bucket, --config, /etc/bucketlog/bucketlog.toml]
          volumeMounts:
            - { name: config, mountPath: /etc/bucketlog, readOnly: true }
          envFrom:
            # BUCKETLOG_BUCKET, BUCKETLOG_WRITE_TOKEN, AWS_REGION, and credentials unless the pod has a role.
            - secretRef: { name: bucketlog }
          ports:
            - { name: http, containerPort: 7430 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 1
            timeoutSeconds: 4
            failureThreshold: 2
          # Never /readyz or /healthz: a replaced server that is restarted takes the bucket back.
          livenessProbe:
            tcpSocket: { port: http }
            periodSeconds: 10
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            # The bound in docs/reference/server.md, and three times --max-buffer.
            limits: { memory: 4Gi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: bucketlog
spec:
  selector: { app: bucketlog }
  ports:
    - { name: http, port: 7430, targetPort: http }
