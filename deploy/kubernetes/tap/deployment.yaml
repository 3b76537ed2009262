# An application with pgtally's tap as a native sidecar (Kubernetes 1.29 or later). The application
# keeps its own settings, and its connections outlive any restart of the tap.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: application
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: application
  template:
    metadata:
      labels:
        app.kubernetes.io/name: application
        pgtally: sidecar # podmonitor.yaml selects this
    spec:
      containers:
        - name: application
          image: your-application:1.0

      initContainers:
        - name: pgtally
          image: pgtally:0.1.0
          restartPolicy: Always # starts before the application and stops after it
          args: [--config, /etc/pgtally/pgtally.toml, --log-format, json]
          ports:
            - name: pgtally-http
              containerPort: 6434
          # The application waits for this, so that the tap sees every login.
          startupProbe:
            httpGet:
              path: /readyz
              port: pgtally-http
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet:
              path: /healthz
              port: pgtally-http
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 20m
              memory: 96Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            # Kubernetes gives a capability only to root. The tap gives this one up, and then has none.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [NET_RAW]
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: pgtally
              mountPath: /etc/pgtally
              readOnly: true
            - name: pgtally-history
              mountPath: /var/lib/pgtally-tap

      volumes:
        - name: pgtally
          configMap:
            name: pgtally
        - name: pgtally-history
          emptyDir: {}
