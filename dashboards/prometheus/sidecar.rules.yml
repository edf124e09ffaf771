# Rules for `holdtime run`, scraped as the job `holdtime` at least every 30 s.
groups:
  - name: holdtime-pools
    rules:
      # Mean connections that each tag holds in the whole fleet.
      - record: job_tag_hostgroup:holdtime_hold_seconds:rate5m
        expr: sum by (job, tag, hostgroup) (rate(holdtime_hold_seconds_total[5m]))

      # An estimate from the histogram's buckets.
      - record: job_tag:holdtime_hold_duration_seconds:p99_rate5m
        expr: |
          histogram_quantile(0.99,
            sum by (job, tag, le) (rate(holdtime_hold_duration_seconds_bucket[5m])))

      # Mean requests that wait for a connection: the log's estimate.
      - record: instance_hostgroup:holdtime_waiting_seconds:rate1m
        expr: sum without (tag) (rate(holdtime_waiting_seconds_total[1m]))

      # The use of each hostgroup's fullest server, by the proxy's own count.
      - record: instance_hostgroup:holdtime_pool_used_per_size:max_avg1m
        expr: |
          max without (server) (
            avg_over_time(holdtime_pool_used_connections[1m]) / (holdtime_pool_size_connections > 0))

      # The log shows a wait only when it ends, so the proxy's count goes first. That count also has
      # waits for a connection to be opened, which are no sign of a full pool.
      # The top holder is no label: a change of holder would restart `for`, and page again.
      - alert: HoldtimePoolFull
        expr: |
          (avg_over_time(holdtime_waiting_requests[1m]) >= 1
            and instance_hostgroup:holdtime_pool_used_per_size:max_avg1m >= 0.9)
          or instance_hostgroup:holdtime_waiting_seconds:rate1m >= 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            Hostgroup {{ $labels.hostgroup }} is full on {{ $labels.instance }}, with about
            {{ printf "%.0f" $value }} waiting.
            {{ with printf "topk(1, rate(holdtime_hold_seconds_total{job=%q, instance=%q, hostgroup=%q}[1m]) > 0)" $labels.job $labels.instance $labels.hostgroup | query -}}
            The top holder is {{ first . | label "tag" | printf "%q" }}, with
            {{ first . | value | printf "%.1f" }} connections.
            {{- else }}The log shows no holder.{{ end }}
          runbook: docs/runbook.md#holdtimepoolfull
          page: 'http://{{ $labels.instance }}/#at={{ query "time()" | first | value | printf "%.0f" }}'

      - alert: HoldtimePoolTimeouts
        expr: sum without (tag) (increase(holdtime_pool_timeouts_total[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: >-
            About {{ printf "%.0f" $value }} requests got no connection on {{ $labels.instance }} in
            5 minutes (error 9001).
          runbook: docs/runbook.md#holdtimepooltimeouts
          page: 'http://{{ $labels.instance }}/#at={{ query "time()" | first | value | printf "%.0f" }}'

      # The backends show a chain while it lasts. A log shows it only once the waits have ended.
      - alert: HoldtimeLockPileUp
        expr: |
          holdtime_blocking_connections >= 5 or rate(holdtime_blocking_seconds_total[2m]) >= 5
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ printf "%q" $labels.tag }} holds a lock that about {{ printf "%.0f" $value }}
            connections of hostgroup {{ $labels.hostgroup }} wait behind, on {{ $labels.instance }}.
          runbook: docs/runbook.md#holdtimelockpileup
          page: 'http://{{ $labels.instance }}/#tag={{ $labels.tag | urlquery }}&at={{ query "time()" | first | value | printf "%.0f" }}'

      - alert: HoldtimeOldHold
        expr: holdtime_oldest_open_hold_seconds > 60
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ printf "%q" $labels.tag }} has held a connection of hostgroup {{ $labels.hostgroup }}
            on {{ $labels.instance }} for {{ printf "%.0f" $value }} s.
          runbook: docs/runbook.md#holdtimeoldhold
          page: 'http://{{ $labels.instance }}/#tag={{ $labels.tag | urlquery }}&at={{ query "time()" | first | value | printf "%.0f" }}'

      # One alert for the fleet, with the worst proxy's value. A tag is missing if no proxy has seen it.
      - alert: HoldtimeBudgetBreached
        expr: |
          max by (job, tag, budget) (holdtime_budget_value and holdtime_budget_breached == 1)
          unless on (job, tag, budget) (
            holdtime_budget_value{budget="present"} and on (job, tag) holdtime_budget_value{budget!="present"})
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ printf "%q" $labels.tag }}
            {{ if eq $labels.budget "present" }}has a budget, and has never been seen.
            {{- else }}is over its {{ $labels.budget }} budget, at {{ printf "%.3g" $value }}.{{ end }}
          runbook: docs/runbook.md#holdtimebudgetbreached

  - name: holdtime-sidecars
    rules:
      - alert: HoldtimeSidecarDown
        expr: up{job="holdtime"} == 0 or absent(up{job="holdtime"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ with $labels.instance }}The sidecar {{ . }} cannot be scraped.
            {{- else }}The job holdtime has no target.{{ end }}
          runbook: docs/runbook.md#holdtimesidecardown

      # `ignoring` keeps only a sidecar's first reason, since the later ones follow from it.
      - alert: HoldtimeSidecarBlind
        expr: |
          label_replace(holdtime_unreadable_files > 0, "reason", "unreadable_files", "", "")
          or ignoring (reason)
          label_replace(holdtime_events_log_present == 0, "reason", "no_events_log", "", "")
          or ignoring (reason)
          label_replace(holdtime_proxy_gone == 1, "reason", "proxy_gone", "", "")
          or ignoring (reason)
          label_replace(holdtime_log_looks_sampled == 1, "reason", "sampled_log", "", "")
          or ignoring (reason)
          label_replace(holdtime_log_silence_seconds > 30, "reason", "silent_log", "", "")
          or ignoring (reason)
          label_replace(sum without (verdict) (holdtime_quality{verdict="unusable"}) == 1,
            "reason", "unusable_evidence", "", "")
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar {{ $labels.instance }} may not see its proxy's traffic: {{ $labels.reason }}.
          runbook: docs/runbook.md#holdtimesidecarblind

      # ProxySQL aborts when it cannot write a log.
      - alert: HoldtimeLogDiskFilling
        expr: |
          holdtime_log_disk_free_bytes
            and (holdtime_log_disk_full_seconds < 3600 or holdtime_log_disk_free_bytes < 64 * 2^20)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            The disk of the proxy's logs beside {{ $labels.instance }} is about to fill, with
            {{ humanize1024 $value }}B left. ProxySQL will then abort.
          runbook: docs/runbook.md#holdtimelogdiskfilling

      - alert: HoldtimeSidecarBehind
        expr: holdtime_lag_seconds > 30
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sidecar {{ $labels.instance }} is {{ printf "%.0f" $value }} s behind its log.
          runbook: docs/runbook.md#holdtimesidecarbehind

      # A torn record is usual when the proxy is killed, so a few are let pass.
      - alert: HoldtimeRecordsSkipped
        expr: increase(holdtime_skipped_records_total[15m]) > 5
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar {{ $labels.instance }} skipped about {{ printf "%.0f" $value }} stretches of
            log in 15 minutes.
          runbook: docs/runbook.md#holdtimerecordsskipped

      - alert: HoldtimeDrift
        expr: |
          holdtime_drift_connections and abs(holdtime_drift_connections)
            > clamp_min(0.1 * avg_over_time(holdtime_pool_used_connections[1m]), 1)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar {{ $labels.instance }} is {{ printf "%+.1f" $value }} connections off the
            proxy's count for {{ $labels.server }} in hostgroup {{ $labels.hostgroup }}.
          runbook: docs/runbook.md#holdtimedrift

      - alert: HoldtimeAdminUnusable
        expr: holdtime_admin_up == 0 or holdtime_admin_is_other_proxy == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The admin interface of the sidecar {{ $labels.instance }}
            {{ if eq $value 0.0 }}does not answer{{ else }}is another proxy's{{ end }}.
          runbook: docs/runbook.md#holdtimeadminunusable

      - alert: HoldtimeStateErrors
        expr: increase(holdtime_state_errors_total{operation=~"save|delete"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The sidecar {{ $labels.instance }} cannot
            {{ if eq $labels.operation "save" }}save its checkpoint{{ else }}delete old logs{{ end }},
            so the proxy's disk may fill.
          runbook: docs/runbook.md#holdtimestateerrors
