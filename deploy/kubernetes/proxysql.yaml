# ProxySQL with holdtime beside it, for Kubernetes 1.29 or later. It needs two Secrets and your own
# build of the image: deploy/README.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxysql
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: proxysql
  template:
    metadata:
      labels:
        app.kubernetes.io/name: proxysql
      annotations:
        kubectl.kubernetes.io/default-container: proxysql
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        # Lets both containers read their Secrets.
        fsGroup: 9733
        seccompProfile:
          type: RuntimeDefault

      # A sidecar container: it starts before the proxy, and stops after it.
      initContainers:
        - name: holdtime
          restartPolicy: Always
          image: holdtime:0.1.0
          command: [holdtime, run]
          # Not flags, so that `kubectl exec … -- holdtime doctor` has them too.
          env:
            - { name: HOLDTIME_STATE_DIR, value: /var/lib/holdtime }
            - { name: HOLDTIME_ADMIN, value: "127.0.0.1:6032" }
            - { name: HOLDTIME_ADMIN_PASSWORD_FILE, value: /etc/holdtime/admin-password }
            - { name: HOLDTIME_LISTEN, value: "0.0.0.0:9733" }
            - { name: HOLDTIME_TOKEN_FILE, value: /etc/holdtime/token }
            - { name: HOLDTIME_LOG_FORMAT, value: json }
          ports:
            - { name: holdtime, containerPort: 9733 }
          # No readiness or startup probe: either would make the proxy wait for its observer.
          livenessProbe:
            httpGet: { path: /healthz, port: holdtime }
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests: { cpu: 100m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext:
            runAsUser: 9733
            runAsGroup: 9733
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: holdtime-state, mountPath: /var/lib/holdtime }
            - { name: holdtime-secrets, mountPath: /etc/holdtime, readOnly: true }

      containers:
        - name: proxysql
          image: proxysql/proxysql:3.0.11
          command:
            [proxysql, --foreground, --initial, --no-version-check, --config, /etc/proxysql/proxysql.cnf]
          ports:
            - { name: mysql, containerPort: 6033 }
          readinessProbe:
            tcpSocket: { port: mysql }
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            runAsUser: 999
            runAsGroup: 9733
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: proxysql-data, mountPath: /var/lib/proxysql }
            - { name: proxysql-config, mountPath: /etc/proxysql, readOnly: true }

      volumes:
        - { name: holdtime-state, emptyDir: {} }
        - { name: holdtime-secrets, secret: { secretName: holdtime, defaultMode: 0440 } }
        - { name: proxysql-data, emptyDir: {} }
        - { name: proxysql-config, secret: { secretName: proxysql, defaultMode: 0440 } }
---
apiVersion: v1
kind: Service
metadata:
  name: proxysql
spec:
  selector:
    app.kubernetes.io/name: proxysql
  ports:
    - { name: mysql, port: 6033, targetPort: mysql }
