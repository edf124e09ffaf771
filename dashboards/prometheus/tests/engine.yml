rule_files: [../engine.rules.yml]
evaluation_interval: 30s

tests:
  - name: latency is kept apart by pod, and added up over processes
    interval: 1m
    input_series:
      - series: holdtime_engine_request_seconds_bucket{job="e", instance="a", db_pod="eu", operation="reserve", le="1"}
        values: 0+600x10
      - series: holdtime_engine_request_seconds_bucket{job="e", instance="a", db_pod="eu", operation="reserve", le="+Inf"}
        values: 0+600x10
      - series: holdtime_engine_request_seconds_bucket{job="e", instance="b", db_pod="eu", operation="reserve", le="1"}
        values: 0+0x10
      - series: holdtime_engine_request_seconds_bucket{job="e", instance="b", db_pod="eu", operation="reserve", le="+Inf"}
        values: 0+600x10
    promql_expr_test:
      - expr: job_pod_operation:holdtime_engine_request_seconds:p99_rate5m
        eval_time: 10m
        exp_samples:
          - labels: job_pod_operation:holdtime_engine_request_seconds:p99_rate5m{job="e", db_pod="eu", operation="reserve"}
            value: 1

  - name: an engine is down
    interval: 30s
    input_series:
      - { series: 'up{job="holdtime-engine", instance="a"}', values: 1 0+0x9 }
      - { series: 'up{job="holdtime-engine", instance="b"}', values: 1 0 1+0x8 }
      - { series: 'up{job="other", instance="c"}', values: 0+0x10 }
    alert_rule_test:
      - { alertname: HoldtimeEngineDown, eval_time: 1m }
      - alertname: HoldtimeEngineDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime-engine, instance: a }
            exp_annotations:
              summary: The engine a cannot be scraped.
              runbook: docs/runbook.md#holdtimeenginedown

  - name: failures count with and without pods, and sold out is none
    interval: 30s
    input_series:
      - { series: 'holdtime_engine_requests_total{job="e", outcome="ok"}', values: 0+900x10 }
      - { series: 'holdtime_engine_requests_total{job="e", outcome="overloaded"}', values: 0+300x10 }
      - { series: 'holdtime_engine_requests_total{job="e", db_pod="eu", outcome="unavailable"}', values: 0+30x10 }
      - { series: 'holdtime_engine_requests_total{job="e", db_pod="us", outcome="sold_out"}', values: 0+9000x10 }
      - { series: 'holdtime_engine_requests_total{job="e", db_pod="us", outcome="internal"}', values: 0+1x10 }
    alert_rule_test:
      - { alertname: HoldtimeEngineFailing, eval_time: 2m }
      - alertname: HoldtimeEngineFailing
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: e }
            exp_annotations:
              summary: 25% of the engine's requests fail.
              runbook: docs/runbook.md#holdtimeenginefailing
          - exp_labels: { severity: critical, job: e, db_pod: eu }
            exp_annotations:
              summary: 100% of the engine's requests fail in pod eu.
              runbook: docs/runbook.md#holdtimeenginefailing

  - name: steady inline refills, beside the burst that starts a sale
    interval: 1m
    input_series:
      - { series: 'holdtime_engine_refills_total{job="steady", mode="inline"}', values: 0+120x15 }
      - { series: 'holdtime_engine_refills_total{job="sale", mode="inline"}', values: 0 500+0x14 }
      - { series: 'holdtime_engine_refills_total{job="sale", mode="background"}', values: 0+600x15 }
    alert_rule_test:
      - { alertname: HoldtimeInlineRefills, eval_time: 4m }
      - alertname: HoldtimeInlineRefills
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: steady }
            exp_annotations:
              summary: Buyers wait for 2.0 refills a second.
              runbook: docs/runbook.md#holdtimeinlinerefills

  - name: a worker that keeps failing, beside one that failed once
    interval: 1m
    input_series:
      - { series: 'holdtime_engine_worker_errors_total{job="e", worker="sweeper"}', values: 0+60x15 }
      - { series: 'holdtime_engine_worker_errors_total{job="e", worker="replenisher"}', values: 0 1+0x14 }
    alert_rule_test:
      - { alertname: HoldtimeWorkerFailing, eval_time: 4m }
      - alertname: HoldtimeWorkerFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, job: e, worker: sweeper }
            exp_annotations:
              summary: The engine's sweeper keeps failing.
              runbook: docs/runbook.md#holdtimeworkerfailing

  - name: two processes that find the same breaches do not double them
    interval: 1m
    input_series:
      - { series: 'holdtime_engine_audit_breaches{job="e", instance="a", db_pod="eu"}', values: 0 3 3 0 }
      - { series: 'holdtime_engine_audit_breaches{job="e", instance="b", db_pod="eu"}', values: 0 3 3 0 }
      - { series: 'holdtime_engine_audit_breaches{job="e", instance="a", db_pod="us"}', values: 0 0 0 0 }
      - { series: 'holdtime_engine_audit_breaches{job="plain", instance="c"}', values: 0 1 1 0 }
    alert_rule_test:
      - alertname: HoldtimeAuditBreach
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, job: e, db_pod: eu }
            exp_annotations:
              summary: "The audit of pod eu fails. Breaches: 3."
              runbook: docs/runbook.md#holdtimeauditbreach
          - exp_labels: { severity: critical, job: plain }
            exp_annotations:
              summary: "The audit fails. Breaches: 1."
              runbook: docs/runbook.md#holdtimeauditbreach
      - { alertname: HoldtimeAuditBreach, eval_time: 3m }

  - name: one request that finds the invariant broken is enough
    interval: 1m
    input_series:
      - { series: 'holdtime_engine_breaches_total{job="e", instance="a"}', values: 0 0 1+0x20 }
    alert_rule_test:
      - { alertname: HoldtimeInvariantBroken, eval_time: 1m }
      - alertname: HoldtimeInvariantBroken
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: e }
            exp_annotations:
              summary: The engine found more units pooled and held than on hand.
              runbook: docs/runbook.md#holdtimeinvariantbroken
      - { alertname: HoldtimeInvariantBroken, eval_time: 20m }
