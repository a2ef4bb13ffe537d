groups:
  - name: textshield
    rules:
      - alert: TextShieldDown
        expr: sum(textshield_ready) == 0 or absent(textshield_ready)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready. Comments wait in Kafka, and are lost if they outlast the topic's retention.
      - alert: TextShieldWorkerNotReady
        expr: textshield_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready. Its /readyz names the cause."
      - alert: TextShieldFallingBehind
        expr: sum(textshield_lag) > 50000 and sum(textshield_lag) > sum(textshield_lag offset 5m)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize }} comments wait, and the number grows. Add workers, or Triton capacity."
      - alert: TextShieldSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(textshield_latency_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One comment in a hundred waits more than 5 s for its verdict.
      - alert: TextShieldDeadLetters
        expr: >-
          sum by (cause) (rate(textshield_dead_letters_total[5m]))
          / scalar(sum(rate(textshield_batch_size_sum[5m]))) > 0.001
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the input goes to dead letters as {{ $labels.cause }}."
      - alert: TextShieldRetrying
        expr: sum by (target) (rate(textshield_retries_total[2m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to the {{ $labels.target }} keep failing."
      - alert: TextShieldReloadFailing
        expr: max by (file) (textshield_reload_failing) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The changed {{ $labels.file }} is not in use, and a worker that restarts will refuse it. See the log."
      - alert: TextShieldVersionsDiffer
        expr: count(count by (model, policy) (textshield_serving_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers serve different models or policies.
