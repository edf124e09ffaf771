# Rules for holdtime-engine, scraped as the job `holdtime-engine` at least every 30 s.
# `db_pod` is absent unless pods or a cut-over are configured.
groups:
  - name: holdtime-engine
    rules:
      - record: job_pod_outcome:holdtime_engine_requests:rate1m
        expr: sum by (job, db_pod, outcome) (rate(holdtime_engine_requests_total[1m]))

      # An estimate from the histogram's buckets.
      - record: job_pod_operation:holdtime_engine_request_seconds:p99_rate5m
        expr: |
          histogram_quantile(0.99,
            sum by (job, db_pod, operation, le) (rate(holdtime_engine_request_seconds_bucket[5m])))

      - alert: HoldtimeEngineDown
        expr: up{job="holdtime-engine"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The engine {{ $labels.instance }} cannot be scraped.
          runbook: docs/runbook.md#holdtimeenginedown

      - alert: HoldtimeEngineFailing
        expr: |
          sum without (outcome) (
            job_pod_outcome:holdtime_engine_requests:rate1m{outcome=~"overloaded|unavailable|internal"})
          / sum without (outcome) (job_pod_outcome:holdtime_engine_requests:rate1m) > 0.01
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ humanizePercentage $value }} of the engine's requests
            fail{{ with $labels.db_pod }} in pod {{ . }}{{ end }}.
          runbook: docs/runbook.md#holdtimeenginefailing

      - alert: HoldtimeInlineRefills
        expr: sum by (job) (rate(holdtime_engine_refills_total{mode="inline"}[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Buyers wait for {{ printf "%.1f" $value }} refills a second.
          runbook: docs/runbook.md#holdtimeinlinerefills

      - alert: HoldtimeWorkerFailing
        expr: sum by (job, worker) (rate(holdtime_engine_worker_errors_total[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The engine's {{ $labels.worker }} keeps failing.
          runbook: docs/runbook.md#holdtimeworkerfailing

      # Every process of a pod audits the same database.
      - alert: HoldtimeAuditBreach
        expr: max by (job, db_pod) (holdtime_engine_audit_breaches) > 0
        labels:
          severity: critical
        annotations:
          summary: >-
            The audit{{ with $labels.db_pod }} of pod {{ . }}{{ end }} fails. Breaches:
            {{ printf "%.0f" $value }}.
          runbook: docs/runbook.md#holdtimeauditbreach

      - alert: HoldtimeInvariantBroken
        expr: sum by (job) (increase(holdtime_engine_breaches_total[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: The engine found more units pooled and held than on hand.
          runbook: docs/runbook.md#holdtimeinvariantbroken

  - name: holdtime-cutover
    rules:
      # The kill switch suspends Redis too, while it restores it.
      - alert: HoldtimeRedisSuspended
        expr: max by (job, db_pod) (holdtime_engine_cutover_suspended) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: Pod {{ $labels.db_pod }} sells nothing until its Redis is reconciled.
          runbook: docs/runbook.md#holdtimeredissuspended

      - alert: HoldtimeShadowDifferences
        expr: sum by (job, db_pod, kind) (increase(holdtime_engine_cutover_differences_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            Redis and MySQL differed in pod {{ $labels.db_pod }} about {{ printf "%.0f" $value }} times
            in 10 minutes ({{ $labels.kind }}).
          runbook: docs/runbook.md#holdtimeshadowdifferences

      - alert: HoldtimeFollowerBehind
        expr: max by (job, db_pod) (holdtime_engine_cutover_backlog) > 100
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ printf "%.0f" $value }} writes wait for the follower in one process of pod
            {{ $labels.db_pod }}.
          runbook: docs/runbook.md#holdtimefollowerbehind

      # A pod that has finished may lose its Redis.
      - alert: HoldtimeStoreDown
        expr: |
          count by (job, db_pod, store) (
            holdtime_engine_cutover_store_up{store="mysql"} == 0
            or (holdtime_engine_cutover_store_up{store="redis"} == 0
              unless ignoring (store, mode) holdtime_engine_cutover_mode{mode="mysql"} == 1))
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            The {{ $labels.store }} store of pod {{ $labels.db_pod }} does not answer
            {{ printf "%.0f" $value }} of its processes.
          runbook: docs/runbook.md#holdtimestoredown
