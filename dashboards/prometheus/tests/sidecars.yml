rule_files: [../sidecar.rules.yml]
evaluation_interval: 1m

tests:
  - name: one sidecar is down, and another restarts
    interval: 1m
    input_series:
      - { series: 'up{job="holdtime", instance="a"}', values: 1 0+0x9 }
      - { series: 'up{job="holdtime", instance="b"}', values: 1 0 0 1+0x7 }
      - { series: 'up{job="other", instance="c"}', values: 0+0x10 }
    alert_rule_test:
      - { alertname: HoldtimeSidecarDown, eval_time: 2m }
      - alertname: HoldtimeSidecarDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime, instance: a }
            exp_annotations:
              summary: The sidecar a cannot be scraped.
              runbook: docs/runbook.md#holdtimesidecardown

  - name: the job has another name
    interval: 1m
    input_series:
      - { series: 'up{job="sidecars", instance="a"}', values: 1+0x10 }
    alert_rule_test:
      - alertname: HoldtimeSidecarDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, job: holdtime }
            exp_annotations:
              summary: The job holdtime has no target.
              runbook: docs/runbook.md#holdtimesidecardown

  - name: each blind sidecar has one alert, with its first reason
    interval: 1m
    input_series:
      - { series: 'holdtime_unreadable_files{instance="a"}', values: 2+0x15 }
      - { series: 'holdtime_events_log_present{instance="a"}', values: 0+0x15 }
      - { series: 'holdtime_events_log_present{instance="b"}', values: 0+0x15 }
      - { series: 'holdtime_log_silence_seconds{instance="b"}', values: 0+60x15 }
      - { series: 'holdtime_log_looks_sampled{instance="c"}', values: 1+0x15 }
      - { series: 'holdtime_log_silence_seconds{instance="d"}', values: 0+60x15 }
      - { series: 'holdtime_quality{instance="c", verdict="unusable"}', values: 1+0x15 }
      - { series: 'holdtime_proxy_gone{instance="e"}', values: 1+0x15 }
      - { series: 'holdtime_quality{instance="f", verdict="unusable"}', values: 1+0x15 }
      - { series: 'holdtime_quality{instance="well", verdict="estimated"}', values: 1+0x15 }
      - { series: 'holdtime_unreadable_files{instance="well"}', values: 0+0x15 }
      - { series: 'holdtime_events_log_present{instance="well"}', values: 1+0x15 }
      - { series: 'holdtime_log_looks_sampled{instance="well"}', values: 0+0x15 }
      - { series: 'holdtime_log_silence_seconds{instance="well"}', values: 0+60x6 0+60x8 }
    alert_rule_test:
      - { alertname: HoldtimeSidecarBlind, eval_time: 9m }
      - alertname: HoldtimeSidecarBlind
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, reason: unreadable_files }
            exp_annotations:
              summary: "The sidecar a may not see its proxy's traffic: unreadable_files."
              runbook: &blind docs/runbook.md#holdtimesidecarblind
          - exp_labels: { severity: warning, instance: b, reason: no_events_log }
            exp_annotations:
              summary: "The sidecar b may not see its proxy's traffic: no_events_log."
              runbook: *blind
          - exp_labels: { severity: warning, instance: c, reason: sampled_log }
            exp_annotations:
              summary: "The sidecar c may not see its proxy's traffic: sampled_log."
              runbook: *blind
          - exp_labels: { severity: warning, instance: d, reason: silent_log }
            exp_annotations:
              summary: "The sidecar d may not see its proxy's traffic: silent_log."
              runbook: *blind
          - exp_labels: { severity: warning, instance: e, reason: proxy_gone }
            exp_annotations:
              summary: "The sidecar e may not see its proxy's traffic: proxy_gone."
              runbook: *blind
          - exp_labels: { severity: warning, instance: f, reason: unusable_evidence }
            exp_annotations:
              summary: "The sidecar f may not see its proxy's traffic: unusable_evidence."
              runbook: *blind

  - name: a disk that fills within the hour, one that is all but full, and one that retention keeps level
    interval: 1m
    input_series:
      - { series: 'holdtime_log_disk_free_bytes{instance="a"}', values: 2147483648+0x10 }
      - { series: 'holdtime_log_disk_full_seconds{instance="a"}', values: 1800+0x10 }
      - { series: 'holdtime_log_disk_free_bytes{instance="b"}', values: 1048576+0x10 }
      - { series: 'holdtime_log_disk_full_seconds{instance="b"}', values: 999999+0x10 }
      - { series: 'holdtime_log_disk_free_bytes{instance="well"}', values: 2147483648+0x10 }
      - { series: 'holdtime_log_disk_full_seconds{instance="well"}', values: 1800 1800 999999+0x8 }
    alert_rule_test:
      - { alertname: HoldtimeLogDiskFilling, eval_time: 4m }
      - alertname: HoldtimeLogDiskFilling
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: >-
                The disk of the proxy's logs beside a is about to fill, with 2GiB left. ProxySQL will
                then abort.
              runbook: docs/runbook.md#holdtimelogdiskfilling
          - exp_labels: { severity: critical, instance: b }
            exp_annotations:
              summary: >-
                The disk of the proxy's logs beside b is about to fill, with 1MiB left. ProxySQL will
                then abort.
              runbook: docs/runbook.md#holdtimelogdiskfilling

  - name: one sidecar falls behind, and another catches up after a restart
    interval: 1m
    input_series:
      - { series: 'holdtime_lag_seconds{instance="a"}', values: 0+20x10 }
      - { series: 'holdtime_lag_seconds{instance="b"}', values: 600 400 200 0+0x7 }
    alert_rule_test:
      - { alertname: HoldtimeSidecarBehind, eval_time: 2m }
      - alertname: HoldtimeSidecarBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The sidecar a is 160 s behind its log.
              runbook: docs/runbook.md#holdtimesidecarbehind

  - name: steady damage, beside one torn record
    interval: 1m
    input_series:
      - { series: 'holdtime_skipped_records_total{instance="a"}', values: 0+2x20 40+0x20 }
      - { series: 'holdtime_skipped_records_total{instance="b"}', values: 90+0x10 91+0x30 }
    alert_rule_test:
      - alertname: HoldtimeRecordsSkipped
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The sidecar a skipped about 30 stretches of log in 15 minutes.
              runbook: docs/runbook.md#holdtimerecordsskipped
      - { alertname: HoldtimeRecordsSkipped, eval_time: 40m }

  - name: drift counts when it is over both one connection and a tenth of those in use
    interval: 30s
    input_series:
      - { series: 'holdtime_drift_connections{instance="a", hostgroup="0", server="x"}', values: -5+0x40 }
      - { series: 'holdtime_pool_used_connections{instance="a", hostgroup="0", server="x"}', values: 20+0x40 }
      - { series: 'holdtime_drift_connections{instance="big", hostgroup="0", server="x"}', values: 5+0x40 }
      - { series: 'holdtime_pool_used_connections{instance="big", hostgroup="0", server="x"}', values: 200+0x40 }
      - { series: 'holdtime_drift_connections{instance="small", hostgroup="0", server="x"}', values: 0.5+0x40 }
      - { series: 'holdtime_pool_used_connections{instance="small", hostgroup="0", server="x"}', values: 1+0x40 }
    alert_rule_test:
      - { alertname: HoldtimeDrift, eval_time: 14m }
      - alertname: HoldtimeDrift
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, hostgroup: "0", server: x }
            exp_annotations:
              summary: The sidecar a is -5.0 connections off the proxy's count for x in hostgroup 0.
              runbook: docs/runbook.md#holdtimedrift

  - name: an admin interface that is down, and one that is another proxy's
    interval: 1m
    input_series:
      - { series: 'holdtime_admin_up{instance="a"}', values: 0+0x10 }
      - { series: 'holdtime_admin_up{instance="b"}', values: 1+0x10 }
      - { series: 'holdtime_admin_is_other_proxy{instance="b"}', values: 1+0x10 }
      - { series: 'holdtime_admin_up{instance="well"}', values: 1+0x10 }
      - { series: 'holdtime_admin_is_other_proxy{instance="well"}', values: 0+0x10 }
    alert_rule_test:
      - { alertname: HoldtimeAdminUnusable, eval_time: 4m }
      - alertname: HoldtimeAdminUnusable
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations:
              summary: The admin interface of the sidecar a does not answer.
              runbook: docs/runbook.md#holdtimeadminunusable
          - exp_labels: { severity: warning, instance: b }
            exp_annotations:
              summary: The admin interface of the sidecar b is another proxy's.
              runbook: docs/runbook.md#holdtimeadminunusable

  - name: saving and deleting that keep failing, beside a single failure
    interval: 1m
    input_series:
      - { series: 'holdtime_state_errors_total{instance="a", operation="save"}', values: 0+6x15 }
      - { series: 'holdtime_state_errors_total{instance="b", operation="delete"}', values: 0+6x15 }
      - { series: 'holdtime_state_errors_total{instance="once", operation="save"}', values: 0 1+0x14 }
    alert_rule_test:
      - { alertname: HoldtimeStateErrors, eval_time: 4m }
      - alertname: HoldtimeStateErrors
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, operation: save }
            exp_annotations:
              summary: The sidecar a cannot save its checkpoint, so the proxy's disk may fill.
              runbook: docs/runbook.md#holdtimestateerrors
          - exp_labels: { severity: warning, instance: b, operation: delete }
            exp_annotations:
              summary: The sidecar b cannot delete old logs, so the proxy's disk may fill.
              runbook: docs/runbook.md#holdtimestateerrors
