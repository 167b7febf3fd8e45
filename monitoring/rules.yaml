# Prometheus alerts for millwright. docs/monitoring.md has a runbook entry for each.
groups:
  - name: millwright-quiet-at-rest
    rules:
      - alert: MillwrightNotQuiet
        expr: |-
          sum by (resource) (
            increase(millwright_api_requests_total{
              verb=~"create|update|patch|delete",
              resource!~"leases|events|certificatesigningrequests.*|serviceaccounts/token"
            }[1h])
          ) > 0
          unless on () max_over_time(millwright_waits[1h]) > 0
          unless on () max_over_time(mco_state{state="Updating"}[1h])
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: "millwright keeps writing {{ $labels.resource }}, though nothing is under way."
          runbook: docs/monitoring.md#millwrightnotquiet
  - name: millwright-one-truth
    rules:
      - alert: MillwrightConfigMissing
        expr: max by (pool) (millwright_nodes_missing_config) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Nodes of the pool {{ $labels.pool }} have a desiredConfig that does not exist."
          runbook: docs/monitoring.md#millwrightconfigmissing
      - alert: MillwrightPoolDegraded
        expr: |-
          max by (pool, reason) (mco_state{state="Degraded"})
          unless on (pool) millwright_node_degraded
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The pool {{ $labels.pool }} is degraded: {{ $labels.reason }}."
          runbook: docs/monitoring.md#millwrightpooldegraded
      - alert: MillwrightConfigDrift
        expr: max by (pool) (millwright_nodes_drifted) > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "Nodes of the pool {{ $labels.pool }} differ from their config."
          runbook: docs/monitoring.md#millwrightconfigdrift
      - alert: MillwrightNodeUnverified
        expr: max by (node, pool, reason) (millwright_node_unverified)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The node {{ $labels.node }} may not run what is declared: {{ $labels.reason }}."
          runbook: docs/monitoring.md#millwrightnodeunverified
  - name: millwright-unset-is-not-zero
    rules:
      - alert: MillwrightNodeStatusFlood
        expr: |-
          60 * sum(rate(millwright_node_updates_total[15m])) / sum(millwright_nodes) > 1.5
          unless on () max_over_time(mco_state{state="Updating"}[15m])
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "Nodes are written many times as often as the usual once in 5 minutes."
          runbook: docs/monitoring.md#millwrightnodestatusflood
      - alert: MillwrightSettingRefused
        expr: max by (kind, code) (millwright_setting_faults) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "A setting in a {{ $labels.kind }} does not reach the nodes: {{ $labels.code }}."
          runbook: docs/monitoring.md#millwrightsettingrefused
  - name: millwright-no-silent-wait
    rules:
      - alert: MillwrightLongWait
        expr: max by (kind, scope, reason) (millwright_wait_age_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.kind }} in {{ $labels.scope }} has waited for over an hour: {{ $labels.reason }}."
          runbook: docs/monitoring.md#millwrightlongwait
      - alert: MillwrightNodeDegraded
        expr: max by (node, pool, reason) (millwright_node_degraded)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The node {{ $labels.node }} has failed or is overdue: {{ $labels.reason }}."
          runbook: docs/monitoring.md#millwrightnodedegraded
      - alert: MillwrightRolloutStalled
        expr: |-
          max by (pool) (mco_updated_machine_count < mco_machine_count)
          and on (pool) changes(max by (pool) (mco_updated_machine_count)[30m:1m]) == 0
          and on (pool) mco_state{state="Updating", reason!~"CanarySoaking|OutsideMaintenanceWindow|WaitingForControlPlane"}
        for: 90m
        labels:
          severity: warning
        annotations:
          summary: "The rollout of the pool {{ $labels.pool }} has stopped making progress."
          runbook: docs/monitoring.md#millwrightrolloutstalled
      - alert: MillwrightMachineFailed
        expr: max by (namespace, name) (mapi_machine_created_timestamp_seconds{phase="Failed"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The Machine {{ $labels.namespace }}/{{ $labels.name }} has failed."
          runbook: docs/monitoring.md#millwrightmachinefailed
      - alert: MillwrightRemediationHalted
        expr: max by (namespace, name) (mapi_machinehealthcheck_short_circuit) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "The health check {{ $labels.namespace }}/{{ $labels.name }} replaces nothing, as too many Machines are unhealthy."
          runbook: docs/monitoring.md#millwrightremediationhalted
      - alert: MillwrightWritesRefused
        expr: |-
          sum by (resource, code) (
            rate(millwright_api_requests_total{
              verb=~"create|update|patch|delete", resource!="pods/eviction", code!~"2..|404|409"
            }[5m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Writes of {{ $labels.resource }} keep failing, with the status {{ $labels.code }}."
          runbook: docs/monitoring.md#millwrightwritesrefused
      - alert: MillwrightCloudCallsFailing
        expr: sum by (call, result) (rate(millwright_cloud_calls_total{result!="ok"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The cloud call {{ $labels.call }} keeps failing: {{ $labels.result }}."
          runbook: docs/monitoring.md#millwrightcloudcallsfailing
  - name: millwright-nothing-leaks
    rules:
      - alert: MillwrightDeletionStuck
        expr: time() - max by (namespace, name) (millwright_machine_deleted_timestamp_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The Machine {{ $labels.namespace }}/{{ $labels.name }} was deleted over an hour ago, and is still there."
          runbook: docs/monitoring.md#millwrightdeletionstuck
      - alert: MillwrightSweepHalted
        expr: max(millwright_sweep_halted) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Several instances that this cluster launched have no Machine, so none is terminated."
          runbook: docs/monitoring.md#millwrightsweephalted
      - alert: MillwrightInstanceLeaked
        expr: max(millwright_stray_instances) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Instances that this cluster launched have no Machine, and have not been terminated."
          runbook: docs/monitoring.md#millwrightinstanceleaked
  - name: millwright-processes
    rules:
      - alert: MillwrightNoLeader
        expr: |-
          (
            max by (lease) (last_over_time(millwright_leader[6h]))
            or absent(millwright_leader{lease="millwright-controller"})
          )
          unless on (lease) millwright_leader == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No copy of {{ $labels.lease }} is at work."
          runbook: docs/monitoring.md#millwrightnoleader
      - alert: MillwrightLeaderFlapping
        expr: sum by (lease) (increase(millwright_leader_terms_total[30m])) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The lease {{ $labels.lease }} is lost and won again and again."
          runbook: docs/monitoring.md#millwrightleaderflapping
      - alert: MillwrightStandingBy
        expr: max by (duty) (millwright_standing_by) == 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "millwright leaves the duty {{ $labels.duty }} to OpenShift's controller."
          runbook: docs/monitoring.md#millwrightstandingby
      - alert: MillwrightNotReady
        expr: max by (part, check) (millwright_check_failing)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "A copy of the {{ $labels.part }} cannot work: its check {{ $labels.check }} fails."
          runbook: docs/monitoring.md#millwrightnotready
      - alert: MillwrightCertificateExpiring
        expr: min by (certificate) (millwright_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "The certificate {{ $labels.certificate }} expires within 14 days, or has expired."
          runbook: docs/monitoring.md#millwrightcertificateexpiring
