apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: textshield
spec:
  scaleTargetRef:
    name: textshield
  minReplicaCount: 2
  maxReplicaCount: 12 # KEDA also stops at the number of partitions
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change pauses the group for a rebalance, and lag is near zero as soon as there are enough workers.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    # Without a topic, it sums the lag of all the group's topics. For TLS or SASL, add a TriggerAuthentication.
    - type: kafka
      metadata:
        bootstrapServers: set-by-kustomization
        consumerGroup: set-by-kustomization
        lagThreshold: "10000" # for each replica
        offsetResetPolicy: earliest
