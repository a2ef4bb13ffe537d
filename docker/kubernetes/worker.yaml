# Each pod has its own Triton. The model is most of the work, so it must scale with the workers, and both
# take it from one image, so a rollout never mixes versions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: textshield
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: textshield
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: textshield
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: models
          image: textshield
          command: [cp, -R, /opt/textshield/triton_repo/., /models]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models}
        - name: triton
          image: nvcr.io/nvidia/tritonserver:26.09-py3
          restartPolicy: Always # a sidecar: it stops only after the worker has drained
          command:
            - tritonserver
            - --model-repository=/models
            - --grpc-address=127.0.0.1
            - --http-address=127.0.0.1
            - --allow-metrics=false
            - --exit-timeout-secs=5
          startupProbe:
            exec:
              command: [curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/ready"]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec:
              command: [curl, --fail, --silent, "http://127.0.0.1:8000/v2/health/live"]
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      containers:
        - name: worker
          image: textshield
          envFrom:
            - configMapRef:
                name: textshield-settings
            - secretRef: # TEXTSHIELD_SASL_PASSWORD and the like
                name: textshield-secrets
                optional: true
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 400Mi}
            limits: {memory: 768Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /policy, readOnly: true}
      volumes:
        - name: models
          emptyDir: {}
        - name: policy
          configMap:
            name: textshield-policy
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: textshield
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: textshield
