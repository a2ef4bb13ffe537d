# Set the image and the brokers, then: kubectl apply -k docker/kubernetes
# Needs Kubernetes 1.29 or newer, for the sidecar, and KEDA 2, for scaling.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - policy.yaml
  - scaler.yaml
images:
  - name: textshield
    newName: registry.example.com/textshield
    newTag: 0.1.0
configMapGenerator:
  - name: textshield-settings
    literals:
      - TEXTSHIELD_BROKER=kafka-bootstrap.kafka.svc:9092
      - TEXTSHIELD_GROUP=textshield
      - TEXTSHIELD_TRITON=127.0.0.1:8001
      - TEXTSHIELD_POLICY=/policy/policy.toml
# The scaler watches the cluster and the group that the workers use.
replacements:
  - source: {kind: ConfigMap, name: textshield-settings, fieldPath: data.TEXTSHIELD_BROKER}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.bootstrapServers]
  - source: {kind: ConfigMap, name: textshield-settings, fieldPath: data.TEXTSHIELD_GROUP}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.consumerGroup]
