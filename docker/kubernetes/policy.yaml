# Not generated, so that its name stays the same and an edit reaches running workers without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: textshield-policy
data:
  policy.toml: |
    format_version = 1
    name = "example"
    audit_rate = 0.001
