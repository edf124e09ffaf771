rule_files: [../engine.rules.yml]
evaluation_interval: 30s

tests:
  - name: new differences count, and old ones do not
    interval: 1m
    input_series:
      - series: holdtime_engine_cutover_differences_total{job="e", instance="a", db_pod="eu", kind="held"}
        values: 0+1x15 15+0x15
      - series: holdtime_engine_cutover_differences_total{job="e", instance="b", db_pod="eu", kind="held"}
        values: 0+2x15 30+0x15
      - series: holdtime_engine_cutover_differences_total{job="e", instance="a", db_pod="us", kind="held"}
        values: 7+0x30
    alert_rule_test:
      - alertname: HoldtimeShadowDifferences
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: e, db_pod: eu, kind: held }
            exp_annotations:
              summary: Redis and MySQL differed in pod eu about 30 times in 10 minutes (held).
              runbook: docs/runbook.md#holdtimeshadowdifferences
      - { alertname: HoldtimeShadowDifferences, eval_time: 26m }

  - name: a backlog that stays, beside one that drains
    interval: 30s
    input_series:
      - { series: 'holdtime_engine_cutover_backlog{job="e", instance="a", db_pod="eu"}', values: 0+500x10 }
      - { series: 'holdtime_engine_cutover_backlog{job="e", instance="a", db_pod="us"}', values: 900 400 3+0x8 }
    alert_rule_test:
      - { alertname: HoldtimeFollowerBehind, eval_time: 1m }
      - alertname: HoldtimeFollowerBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: e, db_pod: eu }
            exp_annotations:
              summary: 3000 writes wait for the follower in one process of pod eu.
              runbook: docs/runbook.md#holdtimefollowerbehind

  - name: a store is down, unless it is the Redis of a pod that has finished
    interval: 30s
    input_series:
      - { series: 'holdtime_engine_cutover_store_up{job="e", db_pod="eu", store="redis"}', values: 1 0+0x5 }
      - { series: 'holdtime_engine_cutover_store_up{job="e", db_pod="eu", store="mysql"}', values: 1+0x6 }
      - { series: 'holdtime_engine_cutover_mode{job="e", db_pod="eu", mode="mirror"}', values: 1+0x6 }
      - { series: 'holdtime_engine_cutover_mode{job="e", db_pod="eu", mode="mysql"}', values: 0+0x6 }
      - { series: 'holdtime_engine_cutover_store_up{job="e", db_pod="done", store="redis"}', values: 0+0x6 }
      - { series: 'holdtime_engine_cutover_store_up{job="e", db_pod="done", store="mysql"}', values: 1 0+0x5 }
      - { series: 'holdtime_engine_cutover_mode{job="e", db_pod="done", mode="mysql"}', values: 1+0x6 }
    alert_rule_test:
      - { alertname: HoldtimeStoreDown, eval_time: 1m }
      - alertname: HoldtimeStoreDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: e, db_pod: eu, store: redis }
            exp_annotations:
              summary: The redis store of pod eu does not answer 1 of its processes.
              runbook: docs/runbook.md#holdtimestoredown
          - exp_labels: { severity: warning, job: e, db_pod: done, store: mysql }
            exp_annotations:
              summary: The mysql store of pod done does not answer 1 of its processes.
              runbook: docs/runbook.md#holdtimestoredown

  - name: a suspension that lasts, beside one that the kill switch ends
    interval: 30s
    input_series:
      - { series: 'holdtime_engine_cutover_suspended{job="e", instance="a", db_pod="eu"}', values: 0 1+0x4 }
      - { series: 'holdtime_engine_cutover_suspended{job="e", instance="a", db_pod="us"}', values: 0 1 0+0x3 }
    alert_rule_test:
      - { alertname: HoldtimeRedisSuspended, eval_time: 30s }
      - alertname: HoldtimeRedisSuspended
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, job: e, db_pod: eu }
            exp_annotations:
              summary: Pod eu sells nothing until its Redis is reconciled.
              runbook: docs/runbook.md#holdtimeredissuspended
