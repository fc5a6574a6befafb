apiVersion: apps/v1
kind: Deployment
metadata:
  name: trimtab
  labels: {app.kubernetes.io/name: trimtab}
spec:
  replicas: 2 # useful up to one for each partition
  # For a change of config. Two releases must not run together, so before you change the image,
  # stop every worker as docs/upgrading.md shows.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
  template:
    metadata:
      labels: {app.kubernetes.io/name: trimtab}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would add TRIMTAB_* variables
      terminationGracePeriodSeconds: 60 # for a last checkpoint
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: trimtab}
      containers:
        - name: trimtab
          image: trimtab
          args: [serve]
          ports:
            - {name: http, containerPort: 8470}
          env:
            - {name: TRIMTAB_CONFIG, value: /etc/trimtab/trimtab.yaml}
          envFrom:
            - configMapRef: {name: trimtab-options}
            - secretRef: {name: trimtab} # the two tokens, and any password for Kafka
          # /healthz holds while the broker is down, when a restart would mend nothing.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/trimtab, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: trimtab-config}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: trimtab
  labels: {app.kubernetes.io/name: trimtab}
spec:
  selector: {app.kubernetes.io/name: trimtab} # any worker answers for every agent
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: trimtab
  labels: {app.kubernetes.io/name: trimtab}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: trimtab}
