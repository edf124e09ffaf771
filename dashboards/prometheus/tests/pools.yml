rule_files: [../sidecar.rules.yml]
evaluation_interval: 15s

tests:
  - name: the fleet's sum survives a restart of one sidecar
    interval: 1m
    input_series:
      - series: holdtime_hold_seconds_total{job="holdtime", instance="a", hostgroup="0", tag="pay"}
        values: 0+120x10
      - series: holdtime_hold_seconds_total{job="holdtime", instance="b", hostgroup="0", tag="pay"}
        values: 0+60x7 60+60x2
      - series: holdtime_hold_duration_seconds_bucket{job="holdtime", instance="a", tag="pay", le="1"}
        values: 0+0x10
      - series: holdtime_hold_duration_seconds_bucket{job="holdtime", instance="a", tag="pay", le="101"}
        values: 0+6000x10
      - series: holdtime_hold_duration_seconds_bucket{job="holdtime", instance="a", tag="pay", le="+Inf"}
        values: 0+6000x10
    promql_expr_test:
      - expr: job_tag_hostgroup:holdtime_hold_seconds:rate5m
        eval_time: 10m
        exp_samples:
          - labels: job_tag_hostgroup:holdtime_hold_seconds:rate5m{job="holdtime", hostgroup="0", tag="pay"}
            value: 3
      - expr: round(job_tag:holdtime_hold_duration_seconds:p99_rate5m)
        eval_time: 10m
        exp_samples:
          - labels: '{job="holdtime", tag="pay"}'
            value: 100

  - name: a full pool, by the log alone, names its own top holder and not the top waiter
    interval: 15s
    input_series:
      - series: holdtime_waiting_seconds_total{job="holdtime", instance="a", hostgroup="0", tag="page"}
        values: 0+180x40
      - series: holdtime_hold_seconds_total{job="holdtime", instance="a", hostgroup="0", tag="page"}
        values: 0+15x40
      - series: holdtime_hold_seconds_total{job="holdtime", instance="a", hostgroup="0", tag="pay \"{{ 1 }}\"\n"}
        values: 0+75x16 1200+0x23
      - series: holdtime_hold_seconds_total{job="holdtime", instance="a", hostgroup="1", tag="search"}
        values: 0+300x40
      - series: holdtime_hold_seconds_total{job="holdtime", instance="b", hostgroup="0", tag="report"}
        values: 0+300x40
    alert_rule_test:
      - { alertname: HoldtimePoolFull, eval_time: 2m }
      - alertname: HoldtimePoolFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: &full { severity: critical, job: holdtime, instance: a, hostgroup: "0" }
            exp_annotations:
              summary: >-
                Hostgroup 0 is full on a, with about 12 waiting. The top holder is "pay \"{{ 1 }}\"\n",
                with 5.0 connections.
              runbook: docs/runbook.md#holdtimepoolfull
              page: http://a/#at=180
      # The holder has changed, and the alert has gone on.
      - alertname: HoldtimePoolFull
        eval_time: 5m30s
        exp_alerts:
          - exp_labels: *full
            exp_annotations:
              summary: >-
                Hostgroup 0 is full on a, with about 12 waiting. The top holder is "page", with 1.0
                connections.
              runbook: docs/runbook.md#holdtimepoolfull
              page: http://a/#at=330

  - name: a stuck pool logs nothing, and the proxy's count shows it
    interval: 15s
    input_series:
      - series: holdtime_waiting_requests{job="holdtime", instance="a", hostgroup="0"}
        values: 30+0x20
      - series: holdtime_pool_used_connections{job="holdtime", instance="a", hostgroup="0", server="x"}
        values: 8+0x20
      - series: holdtime_pool_size_connections{job="holdtime", instance="a", hostgroup="0", server="x"}
        values: 8+0x20
      - series: holdtime_pool_used_connections{job="holdtime", instance="a", hostgroup="0", server="shunned"}
        values: 0+0x20
      - series: holdtime_pool_size_connections{job="holdtime", instance="a", hostgroup="0", server="shunned"}
        values: 8+0x20
    alert_rule_test:
      - alertname: HoldtimePoolFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: *full
            exp_annotations:
              summary: Hostgroup 0 is full on a, with about 30 waiting. The log shows no holder.
              runbook: docs/runbook.md#holdtimepoolfull
              page: http://a/#at=180

  - name: no page for a burst, for a full pool with no waiters, or for connections being opened
    interval: 15s
    input_series:
      - series: holdtime_waiting_seconds_total{job="holdtime", instance="burst", hostgroup="0", tag="page"}
        values: 0 0 9000+0x20
      - series: holdtime_waiting_requests{job="holdtime", instance="busy", hostgroup="0"}
        values: 0+0x20
      - series: holdtime_pool_used_connections{job="holdtime", instance="busy", hostgroup="0", server="x"}
        values: 8+0x20
      - series: holdtime_pool_size_connections{job="holdtime", instance="busy", hostgroup="0", server="x"}
        values: 8+0x20
      - series: holdtime_waiting_requests{job="holdtime", instance="opening", hostgroup="0"}
        values: 3+0x20
      - series: holdtime_pool_used_connections{job="holdtime", instance="opening", hostgroup="0", server="x"}
        values: 2+0x20
      - series: holdtime_pool_size_connections{job="holdtime", instance="opening", hostgroup="0", server="x"}
        values: 8+0x20
    alert_rule_test:
      - { alertname: HoldtimePoolFull, eval_time: 1m }
      - { alertname: HoldtimePoolFull, eval_time: 2m30s }
      - { alertname: HoldtimePoolFull, eval_time: 5m }

  - name: timeouts, also from a log that gives them no hostgroup
    interval: 1m
    input_series:
      - series: holdtime_pool_timeouts_total{job="holdtime", instance="a", tag="page"}
        values: 4+0x5 5+1x4 9+0x10
      - series: holdtime_pool_timeouts_total{job="holdtime", instance="a", tag="pay"}
        values: 0+0x5 2+2x4 10+0x10
    alert_rule_test:
      - { alertname: HoldtimePoolTimeouts, eval_time: 5m }
      - alertname: HoldtimePoolTimeouts
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, instance: a }
            exp_annotations:
              summary: About 15 requests got no connection on a in 5 minutes (error 9001).
              runbook: docs/runbook.md#holdtimepooltimeouts
              page: http://a/#at=600
      - { alertname: HoldtimePoolTimeouts, eval_time: 16m }

  - name: a hold that stays open, beside one of 90 s that ends
    interval: 15s
    input_series:
      - series: holdtime_oldest_open_hold_seconds{job="holdtime", instance="a", hostgroup="0", tag="report"}
        values: 0+15x20
      - series: holdtime_oldest_open_hold_seconds{job="holdtime", instance="a", hostgroup="0", tag="pay"}
        values: 0+15x6 0+0x13
    alert_rule_test:
      - { alertname: HoldtimeOldHold, eval_time: 90s }
      - alertname: HoldtimeOldHold
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, instance: a, hostgroup: "0", tag: report }
            exp_annotations:
              summary: '"report" has held a connection of hostgroup 0 on a for 180 s.'
              runbook: docs/runbook.md#holdtimeoldhold
              page: http://a/#tag=report&at=180

  - name: a budget breached on two proxies is one alert
    interval: 1m
    input_series:
      - series: holdtime_budget_breached{job="holdtime", instance="a", tag="pay", budget="p99_hold"}
        values: 1+0x5
      - series: holdtime_budget_value{job="holdtime", instance="a", tag="pay", budget="p99_hold"}
        values: 0.08+0x5
      - series: holdtime_budget_breached{job="holdtime", instance="b", tag="pay", budget="p99_hold"}
        values: 1+0x5
      - series: holdtime_budget_value{job="holdtime", instance="b", tag="pay", budget="p99_hold"}
        values: 0.12+0x5
      - series: holdtime_budget_breached{job="holdtime", instance="a", tag="pay", budget="idle_share"}
        values: 0+0x5
      - series: holdtime_budget_value{job="holdtime", instance="a", tag="pay", budget="idle_share"}
        values: 0.5+0x5
    alert_rule_test:
      - { alertname: HoldtimeBudgetBreached, eval_time: 1m }
      - alertname: HoldtimeBudgetBreached
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, tag: pay, budget: p99_hold }
            exp_annotations:
              summary: '"pay" is over its p99_hold budget, at 0.12.'
              runbook: docs/runbook.md#holdtimebudgetbreached

  - name: a budget's tag that no proxy has seen, beside one that only one has not
    interval: 1m
    input_series:
      - series: holdtime_budget_breached{job="holdtime", instance="a", tag="pya", budget="present"}
        values: 1+0x5
      - series: holdtime_budget_value{job="holdtime", instance="a", tag="pya", budget="present"}
        values: 0+0x5
      - series: holdtime_budget_breached{job="holdtime", instance="a", tag="pay", budget="present"}
        values: 1+0x5
      - series: holdtime_budget_value{job="holdtime", instance="a", tag="pay", budget="present"}
        values: 0+0x5
      - series: holdtime_budget_value{job="holdtime", instance="b", tag="pay", budget="p99_hold"}
        values: 0.01+0x5
    alert_rule_test:
      - alertname: HoldtimeBudgetBreached
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, tag: pya, budget: present }
            exp_annotations:
              summary: '"pya" has a budget, and has never been seen.'
              runbook: docs/runbook.md#holdtimebudgetbreached

  - name: a lock's root by the backend and by the log, beside a busy row's short queue
    interval: 15s
    input_series:
      - series: holdtime_blocking_connections{job="holdtime", instance="a", hostgroup="0", tag="price&import"}
        values: 28+0x20
      - series: holdtime_blocking_seconds_total{job="holdtime", instance="a", hostgroup="0", tag="price&import"}
        values: 0+300x20
      - series: holdtime_blocking_seconds_total{job="holdtime", instance="b", hostgroup="0", tag="migrate"}
        values: 0+150x20
      - series: holdtime_blocking_seconds_total{job="holdtime", instance="b", hostgroup="0", tag="cart"}
        values: 0+30x20
    alert_rule_test:
      - { alertname: HoldtimeLockPileUp, eval_time: 30s }
      - alertname: HoldtimeLockPileUp
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, instance: a, hostgroup: "0", tag: price&import }
            exp_annotations:
              summary: '"price&import" holds a lock that about 28 connections of hostgroup 0 wait behind, on a.'
              runbook: docs/runbook.md#holdtimelockpileup
              page: http://a/#tag=price%26import&at=240
          - exp_labels: { severity: warning, job: holdtime, instance: b, hostgroup: "0", tag: migrate }
            exp_annotations:
              summary: '"migrate" holds a lock that about 10 connections of hostgroup 0 wait behind, on b.'
              runbook: docs/runbook.md#holdtimelockpileup
              page: http://b/#tag=migrate&at=240
