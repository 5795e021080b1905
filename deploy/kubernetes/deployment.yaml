apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcell
spec:
  replicas: 2
  # Scale to zero before you roll out a version that migrates the database. The changelog says which do.
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: toolcell }
  template:
    metadata:
      labels: { app.kubernetes.io/name: toolcell }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On SIGTERM, running requests finish. One that this cuts off resumes on another replica when it is retried.
      terminationGracePeriodSeconds: 900
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: toolcell }
      containers:
        - name: toolcell
          image: toolcell
          ports:
            - { name: http, containerPort: 8722 }
          envFrom:
            - secretRef: { name: toolcell }
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # The host answers only once the schema is current.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 45
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The host stops listening at SIGTERM, so the Service must have dropped it by then.
            preStop:
              exec: { command: [sleep, "10"] }
          volumeMounts:
            - { name: config, mountPath: /etc/toolcell, readOnly: true }
            - { name: state, mountPath: /var/lib/toolcell }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: toolcell }
        - name: state
          emptyDir: { sizeLimit: 2Gi }
        - name: tmp
          emptyDir: { sizeLimit: 512Mi }
