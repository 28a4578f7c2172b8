apiVersion: apps/v1
kind: Deployment
metadata:
  name: convd
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the drain delay plus the drain timeout.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: convd
          image: convd
          ports:
            - {name: http, containerPort: 2668}
          env:
            - {name: CONVD_TOKEN_FILE, value: /etc/convd/tokens}
            - {name: CONVD_DRAIN_DELAY, value: 10s}
            - {name: CONVD_DRAIN_TIMEOUT, value: 30s}
            - {name: CONVD_LOG_FORMAT, value: json}
          # convd takes its threads and budgets from these limits.
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          # Bundles are loaded before the first answer. This allows 10 minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tokens, mountPath: /etc/convd, readOnly: true}
            - {name: bundles, mountPath: /data}
      volumes:
        - name: tokens
          secret: {secretName: convd-tokens, defaultMode: 0440}
        # A ConfigMap is always read-only, so a PUT is refused rather than kept by one pod and lost
        # with it. To store bundles, put a claim that all pods share in its place.
        - name: bundles
          configMap: {name: convd-bundles, optional: true}
