apiVersion: apps/v1
kind: Deployment
metadata:
  name: airmend
  labels: {app.kubernetes.io/name: airmend}
spec:
  replicas: 2 # one for each shard, and one that stands by
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: airmend}
  template:
    metadata:
      labels: {app.kubernetes.io/name: airmend}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Service below would set AIRMEND_PORT to an address
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: airmend}
      containers:
        - name: airmend
          image: airmend
          envFrom:
            - configMapRef: {name: airmend}
            - secretRef: {name: airmend, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          resources: # for up to 5,000 stations
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: compiled, mountPath: /var/cache/airmend}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        - name: compiled
          emptyDir: {sizeLimit: 256Mi}
---
# Headless, because each worker is scraped and shows its own shards. A recovering worker has metrics too.
apiVersion: v1
kind: Service
metadata:
  name: airmend
  labels: {app.kubernetes.io/name: airmend}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8000"}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: airmend}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: airmend
  labels: {app.kubernetes.io/name: airmend}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: airmend}
