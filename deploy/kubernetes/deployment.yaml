# An application with pgtally as a native sidecar (Kubernetes 1.29 or later).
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
      # Shared by the application's shutdown and then the proxy's drain.
      terminationGracePeriodSeconds: 45

      containers:
        - name: application
          image: your-application:1.0
          env:
            - name: PGHOST
              value: 127.0.0.1
            - name: PGPORT
              value: "6433"

      initContainers:
        - name: pgtally
          image: pgtally:0.1.0
          restartPolicy: Always # starts before the application and stops after it
          args: [--config, /etc/pgtally/pgtally.toml, --log-format, json]
          ports:
            - name: pgtally-http
              containerPort: 6434
          startupProbe:
            httpGet:
              path: /readyz
              port: pgtally-http
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet:
              path: /readyz
              port: pgtally-http
            periodSeconds: 5
            timeoutSeconds: 3
          # Patient, because a restart ends every connection of the pod.
          livenessProbe:
            httpGet:
              path: /healthz
              port: pgtally-http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: throttling the proxy would delay every statement.
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: pgtally
              mountPath: /etc/pgtally
              readOnly: true
            - name: pgtally-history
              mountPath: /var/lib/pgtally

      volumes:
        - name: pgtally
          configMap:
            name: pgtally
        - name: pgtally-history
          emptyDir: {}
