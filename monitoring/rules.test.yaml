# For `promtool test rules`: each alert fires on its fault, and stays silent on what only resembles it.
rule_files: [rules.yaml]
tests:
  - name: MillwrightNotQuiet fires
    interval: 1m
    input_series:
      - series: 'millwright_api_requests_total{verb="update",resource="controllerconfigs",code="200"}'
        values: 0x34 1x34 2x34 3x34 4x34 5x34 6x34 7x34 8x34 9x34 10x34 11x34 12x34 13x34
    alert_rule_test:
      - alertname: MillwrightNotQuiet
        eval_time: 7h
        exp_alerts:
          - exp_labels: {resource: "controllerconfigs", severity: "warning"}
            exp_annotations:
              summary: "millwright keeps writing controllerconfigs, though nothing is under way."
              runbook: docs/monitoring.md#millwrightnotquiet
  - name: MillwrightNotQuiet is silent
    interval: 1m
    input_series:
      - series: 'millwright_api_requests_total{verb="update",resource="leases",code="200"}'
        values: 0+12x480
      - series: 'millwright_api_requests_total{verb="watch",resource="nodes",code="200"}'
        values: 0+1x480
      - series: 'millwright_api_requests_total{verb="patch",resource="nodes",code="200"}'
        values: 0+5x60 300x420
    alert_rule_test:
      - alertname: MillwrightNotQuiet
        eval_time: 7h
        exp_alerts: []
  - name: MillwrightNotQuiet is silent
    interval: 1m
    input_series:
      - series: 'millwright_api_requests_total{verb="patch",resource="nodes",code="200"}'
        values: 0+5x480
      - series: 'mco_state{pool="worker",state="Updating",reason="RollingOut"}'
        values: 1x480
    alert_rule_test:
      - alertname: MillwrightNotQuiet
        eval_time: 7h
        exp_alerts: []
  - name: MillwrightConfigMissing fires
    interval: 1m
    input_series:
      - series: 'millwright_nodes_missing_config{pool="master"}'
        values: 3x20
    alert_rule_test:
      - alertname: MillwrightConfigMissing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {pool: "master", severity: "critical"}
            exp_annotations:
              summary: "Nodes of the pool master have a desiredConfig that does not exist."
              runbook: docs/monitoring.md#millwrightconfigmissing
  - name: MillwrightConfigMissing is silent
    interval: 1m
    input_series:
      - series: 'millwright_nodes_missing_config{pool="master"}'
        values: 3x2 0x20
    alert_rule_test:
      - alertname: MillwrightConfigMissing
        eval_time: 6m
        exp_alerts: []
  - name: MillwrightPoolDegraded fires
    interval: 1m
    input_series:
      - series: 'mco_state{pool="worker",state="Degraded",reason="RenderFailed"}'
        values: 1x20
    alert_rule_test:
      - alertname: MillwrightPoolDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {pool: "worker", reason: "RenderFailed", severity: "warning"}
            exp_annotations:
              summary: "The pool worker is degraded: RenderFailed."
              runbook: docs/monitoring.md#millwrightpooldegraded
  - name: MillwrightPoolDegraded is silent
    interval: 1m
    input_series:
      - series: 'mco_state{pool="worker",state="Degraded",reason="NodeFailed"}'
        values: 1x20
      - series: 'millwright_node_degraded{node="a",pool="worker",reason="NodeFailed"}'
        values: 1x20
    alert_rule_test:
      - alertname: MillwrightPoolDegraded
        eval_time: 6m
        exp_alerts: []
  - name: MillwrightConfigDrift fires
    interval: 1m
    input_series:
      - series: 'millwright_nodes_drifted{pool="worker"}'
        values: 1x90
    alert_rule_test:
      - alertname: MillwrightConfigDrift
        eval_time: 61m
        exp_alerts:
          - exp_labels: {pool: "worker", severity: "info"}
            exp_annotations:
              summary: "Nodes of the pool worker differ from their config."
              runbook: docs/monitoring.md#millwrightconfigdrift
  - name: MillwrightConfigDrift is silent
    interval: 1m
    input_series:
      - series: 'millwright_nodes_drifted{pool="worker"}'
        values: 1x30 0x60
    alert_rule_test:
      - alertname: MillwrightConfigDrift
        eval_time: 61m
        exp_alerts: []
  - name: MillwrightNodeUnverified fires
    interval: 1m
    input_series:
      - series: 'millwright_node_unverified{node="a",pool="worker",reason="AgentOverdue"}'
        values: 1x20
    alert_rule_test:
      - alertname: MillwrightNodeUnverified
        eval_time: 16m
        exp_alerts:
          - exp_labels: {node: "a", pool: "worker", reason: "AgentOverdue", severity: "warning"}
            exp_annotations:
              summary: "The node a may not run what is declared: AgentOverdue."
              runbook: docs/monitoring.md#millwrightnodeunverified
  - name: MillwrightNodeUnverified is silent
    interval: 1m
    input_series:
      - series: 'millwright_node_unverified{node="a",pool="worker",reason="ConfigDrift"}'
        values: 1x5 stale
    alert_rule_test:
      - alertname: MillwrightNodeUnverified
        eval_time: 16m
        exp_alerts: []
  - name: MillwrightNodeStatusFlood fires
    interval: 1m
    input_series:
      - series: 'millwright_node_updates_total'
        values: 0+60x100
      - series: 'millwright_nodes{pool="worker",state="Done"}'
        values: 10x100
    alert_rule_test:
      - alertname: MillwrightNodeStatusFlood
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: "Nodes are written many times as often as the usual once in 5 minutes."
              runbook: docs/monitoring.md#millwrightnodestatusflood
  - name: MillwrightNodeStatusFlood is silent
    interval: 1m
    input_series:
      - series: 'millwright_node_updates_total'
        values: 0+2x100
      - series: 'millwright_nodes{pool="worker",state="Done"}'
        values: 10x100
    alert_rule_test:
      - alertname: MillwrightNodeStatusFlood
        eval_time: 90m
        exp_alerts: []
  - name: MillwrightSettingRefused fires
    interval: 1m
    input_series:
      - series: 'millwright_setting_faults{kind="KubeletConfig",code="invalid"}'
        values: 1x30
    alert_rule_test:
      - alertname: MillwrightSettingRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {kind: "KubeletConfig", code: "invalid", severity: "warning"}
            exp_annotations:
              summary: "A setting in a KubeletConfig does not reach the nodes: invalid."
              runbook: docs/monitoring.md#millwrightsettingrefused
  - name: MillwrightSettingRefused is silent
    interval: 1m
    input_series:
      - series: 'millwright_setting_faults{kind="KubeletConfig",code="invalid"}'
        values: 1x5 stale
    alert_rule_test:
      - alertname: MillwrightSettingRefused
        eval_time: 16m
        exp_alerts: []
  - name: MillwrightLongWait fires
    interval: 1m
    input_series:
      - series: 'millwright_wait_age_seconds{kind="Machine",scope="ns",reason="QuotaExceeded"}'
        values: 0+60x90
    alert_rule_test:
      - alertname: MillwrightLongWait
        eval_time: 70m
        exp_alerts:
          - exp_labels: {kind: "Machine", scope: "ns", reason: "QuotaExceeded", severity: "warning"}
            exp_annotations:
              summary: "A Machine in ns has waited for over an hour: QuotaExceeded."
              runbook: docs/monitoring.md#millwrightlongwait
  - name: MillwrightLongWait is silent
    interval: 1m
    input_series:
      - series: 'millwright_wait_age_seconds{kind="Node",scope="worker",reason="Draining"}'
        values: 0+60x50 0+60x50
    alert_rule_test:
      - alertname: MillwrightLongWait
        eval_time: 70m
        exp_alerts: []
  - name: MillwrightNodeDegraded fires
    interval: 1m
    input_series:
      - series: 'millwright_node_degraded{node="a",pool="worker",reason="DrainBlocked"}'
        values: 1x20
    alert_rule_test:
      - alertname: MillwrightNodeDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {node: "a", pool: "worker", reason: "DrainBlocked", severity: "warning"}
            exp_annotations:
              summary: "The node a has failed or is overdue: DrainBlocked."
              runbook: docs/monitoring.md#millwrightnodedegraded
  - name: MillwrightNodeDegraded is silent
    interval: 1m
    input_series:
      - series: 'millwright_node_degraded{node="a",pool="worker",reason="NodeFailed"}'
        values: 1x2 stale
    alert_rule_test:
      - alertname: MillwrightNodeDegraded
        eval_time: 6m
        exp_alerts: []
  - name: MillwrightRolloutStalled fires
    interval: 1m
    input_series:
      - series: 'mco_machine_count{pool="worker"}'
        values: 9x150
      - series: 'mco_updated_machine_count{pool="worker"}'
        values: 2x150
      - series: 'mco_state{pool="worker",state="Updating",reason="NodeUnavailable"}'
        values: 1x150
    alert_rule_test:
      - alertname: MillwrightRolloutStalled
        eval_time: 2h
        exp_alerts:
          - exp_labels: {pool: "worker", severity: "warning"}
            exp_annotations:
              summary: "The rollout of the pool worker has stopped making progress."
              runbook: docs/monitoring.md#millwrightrolloutstalled
  - name: MillwrightRolloutStalled is silent
    interval: 1m
    input_series:
      - series: 'mco_machine_count{pool="worker"}'
        values: 9x150
      - series: 'mco_updated_machine_count{pool="worker"}'
        values: 1x44 2x44 3x60
      - series: 'mco_state{pool="worker",state="Updating",reason="Draining"}'
        values: 1x150
    alert_rule_test:
      - alertname: MillwrightRolloutStalled
        eval_time: 2h
        exp_alerts: []
  - name: MillwrightRolloutStalled is silent
    interval: 1m
    input_series:
      - series: 'mco_machine_count{pool="worker"}'
        values: 9x150
      - series: 'mco_updated_machine_count{pool="worker"}'
        values: 2x150
      - series: 'mco_state{pool="worker",state="Updating",reason="OutsideMaintenanceWindow"}'
        values: 1x150
    alert_rule_test:
      - alertname: MillwrightRolloutStalled
        eval_time: 2h
        exp_alerts: []
  - name: MillwrightMachineFailed fires
    interval: 1m
    input_series:
      - series: 'mapi_machine_created_timestamp_seconds{namespace="ns",name="m",phase="Failed"}'
        values: 1x30
    alert_rule_test:
      - alertname: MillwrightMachineFailed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: "ns", name: "m", severity: "warning"}
            exp_annotations:
              summary: "The Machine ns/m has failed."
              runbook: docs/monitoring.md#millwrightmachinefailed
  - name: MillwrightMachineFailed is silent
    interval: 1m
    input_series:
      - series: 'mapi_machine_created_timestamp_seconds{namespace="ns",name="m",phase="Running"}'
        values: 1x30
    alert_rule_test:
      - alertname: MillwrightMachineFailed
        eval_time: 16m
        exp_alerts: []
  - name: MillwrightRemediationHalted fires
    interval: 1m
    input_series:
      - series: 'mapi_machinehealthcheck_short_circuit{namespace="ns",name="h"}'
        values: 1x40
    alert_rule_test:
      - alertname: MillwrightRemediationHalted
        eval_time: 31m
        exp_alerts:
          - exp_labels: {namespace: "ns", name: "h", severity: "warning"}
            exp_annotations:
              summary: "The health check ns/h replaces nothing, as too many Machines are unhealthy."
              runbook: docs/monitoring.md#millwrightremediationhalted
  - name: MillwrightRemediationHalted is silent
    interval: 1m
    input_series:
      - series: 'mapi_machinehealthcheck_short_circuit{namespace="ns",name="h"}'
        values: 0x40
    alert_rule_test:
      - alertname: MillwrightRemediationHalted
        eval_time: 31m
        exp_alerts: []
  - name: MillwrightWritesRefused fires
    interval: 1m
    input_series:
      - series: 'millwright_api_requests_total{verb="patch",resource="nodes",code="403"}'
        values: 0+12x30
    alert_rule_test:
      - alertname: MillwrightWritesRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {resource: "nodes", code: "403", severity: "warning"}
            exp_annotations:
              summary: "Writes of nodes keep failing, with the status 403."
              runbook: docs/monitoring.md#millwrightwritesrefused
  - name: MillwrightWritesRefused is silent
    interval: 1m
    input_series:
      - series: 'millwright_api_requests_total{verb="create",resource="pods/eviction",code="429"}'
        values: 0+12x30
      - series: 'millwright_api_requests_total{verb="patch",resource="nodes",code="409"}'
        values: 0+12x30
    alert_rule_test:
      - alertname: MillwrightWritesRefused
        eval_time: 20m
        exp_alerts: []
  - name: MillwrightCloudCallsFailing fires
    interval: 1m
    input_series:
      - series: 'millwright_cloud_calls_total{call="find",result="credentials"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: MillwrightCloudCallsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {call: "find", result: "credentials", severity: "warning"}
            exp_annotations:
              summary: "The cloud call find keeps failing: credentials."
              runbook: docs/monitoring.md#millwrightcloudcallsfailing
  - name: MillwrightCloudCallsFailing is silent
    interval: 1m
    input_series:
      - series: 'millwright_cloud_calls_total{call="find",result="ok"}'
        values: 0+1x30
      - series: 'millwright_cloud_calls_total{call="find",result="throttled"}'
        values: 0 1x30
    alert_rule_test:
      - alertname: MillwrightCloudCallsFailing
        eval_time: 20m
        exp_alerts: []
  - name: MillwrightDeletionStuck fires
    interval: 1m
    input_series:
      - series: 'millwright_machine_deleted_timestamp_seconds{namespace="ns",name="m"}'
        values: 0x90
    alert_rule_test:
      - alertname: MillwrightDeletionStuck
        eval_time: 70m
        exp_alerts:
          - exp_labels: {namespace: "ns", name: "m", severity: "warning"}
            exp_annotations:
              summary: "The Machine ns/m was deleted over an hour ago, and is still there."
              runbook: docs/monitoring.md#millwrightdeletionstuck
  - name: MillwrightDeletionStuck is silent
    interval: 1m
    input_series:
      - series: 'millwright_machine_deleted_timestamp_seconds{namespace="ns",name="m"}'
        values: _x29 1800x60
    alert_rule_test:
      - alertname: MillwrightDeletionStuck
        eval_time: 70m
        exp_alerts: []
  - name: MillwrightSweepHalted fires
    interval: 1m
    input_series:
      - series: 'millwright_sweep_halted'
        values: 1x10
    alert_rule_test:
      - alertname: MillwrightSweepHalted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: "Several instances that this cluster launched have no Machine, so none is terminated."
              runbook: docs/monitoring.md#millwrightsweephalted
  - name: MillwrightSweepHalted is silent
    interval: 1m
    input_series:
      - series: 'millwright_sweep_halted'
        values: 1x2 0x8
    alert_rule_test:
      - alertname: MillwrightSweepHalted
        eval_time: 6m
        exp_alerts: []
  - name: MillwrightInstanceLeaked fires
    interval: 1m
    input_series:
      - series: 'millwright_stray_instances'
        values: 1x40
    alert_rule_test:
      - alertname: MillwrightInstanceLeaked
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: "Instances that this cluster launched have no Machine, and have not been terminated."
              runbook: docs/monitoring.md#millwrightinstanceleaked
  - name: MillwrightInstanceLeaked is silent
    interval: 1m
    input_series:
      - series: 'millwright_stray_instances'
        values: 1x11 0x30
    alert_rule_test:
      - alertname: MillwrightInstanceLeaked
        eval_time: 31m
        exp_alerts: []
  - name: MillwrightNoLeader fires
    interval: 1m
    input_series:
      - series: 'millwright_leader{lease="millwright-aws",instance="a"}'
        values: 1x3 stale
      - series: 'millwright_leader{lease="millwright-controller",instance="a"}'
        values: 1x30
    alert_rule_test:
      - alertname: MillwrightNoLeader
        eval_time: 15m
        exp_alerts:
          - exp_labels: {lease: "millwright-aws", severity: "critical"}
            exp_annotations:
              summary: "No copy of millwright-aws is at work."
              runbook: docs/monitoring.md#millwrightnoleader
  - name: MillwrightNoLeader fires when nothing is scraped
    interval: 1m
    input_series: []
    alert_rule_test:
      - alertname: MillwrightNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {lease: "millwright-controller", severity: "critical"}
            exp_annotations:
              summary: "No copy of millwright-controller is at work."
              runbook: docs/monitoring.md#millwrightnoleader
  - name: MillwrightNoLeader fires when all stand by
    interval: 1m
    input_series:
      - series: 'millwright_leader{lease="millwright-controller"}'
        values: 0x20
    alert_rule_test:
      - alertname: MillwrightNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {lease: "millwright-controller", severity: "critical"}
            exp_annotations:
              summary: "No copy of millwright-controller is at work."
              runbook: docs/monitoring.md#millwrightnoleader
  - name: MillwrightNoLeader is silent
    interval: 1m
    input_series:
      - series: 'millwright_leader{lease="millwright-controller",instance="a"}'
        values: 1x3 stale
      - series: 'millwright_leader{lease="millwright-controller",instance="b"}'
        values: 0x4 1x30
    alert_rule_test:
      - alertname: MillwrightNoLeader
        eval_time: 15m
        exp_alerts: []
  - name: MillwrightLeaderFlapping fires
    interval: 1m
    input_series:
      - series: 'millwright_leader_terms_total{lease="millwright-controller"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: MillwrightLeaderFlapping
        eval_time: 20m
        exp_alerts:
          - exp_labels: {lease: "millwright-controller", severity: "warning"}
            exp_annotations:
              summary: "The lease millwright-controller is lost and won again and again."
              runbook: docs/monitoring.md#millwrightleaderflapping
  - name: MillwrightLeaderFlapping is silent
    interval: 1m
    input_series:
      - series: 'millwright_leader_terms_total{lease="millwright-controller"}'
        values: 0 1x5 2x30
    alert_rule_test:
      - alertname: MillwrightLeaderFlapping
        eval_time: 20m
        exp_alerts: []
  - name: MillwrightStandingBy fires
    interval: 1m
    input_series:
      - series: 'millwright_standing_by{duty="configs"}'
        values: 1x40
      - series: 'millwright_standing_by{duty="fleet"}'
        values: 0x40
    alert_rule_test:
      - alertname: MillwrightStandingBy
        eval_time: 31m
        exp_alerts:
          - exp_labels: {duty: "configs", severity: "info"}
            exp_annotations:
              summary: "millwright leaves the duty configs to OpenShift's controller."
              runbook: docs/monitoring.md#millwrightstandingby
  - name: MillwrightStandingBy is silent
    interval: 1m
    input_series:
      - series: 'millwright_standing_by{duty="configs"}'
        values: 1x3 0x40
    alert_rule_test:
      - alertname: MillwrightStandingBy
        eval_time: 31m
        exp_alerts: []
  - name: MillwrightNotReady fires
    interval: 1m
    input_series:
      - series: 'millwright_check_failing{part="controller",check="watch-nodes"}'
        values: 1x20
    alert_rule_test:
      - alertname: MillwrightNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {part: "controller", check: "watch-nodes", severity: "critical"}
            exp_annotations:
              summary: "A copy of the controller cannot work: its check watch-nodes fails."
              runbook: docs/monitoring.md#millwrightnotready
  - name: MillwrightNotReady is silent
    interval: 1m
    input_series:
      - series: 'millwright_check_failing{part="controller",check="api-server"}'
        values: 1x3 stale
    alert_rule_test:
      - alertname: MillwrightNotReady
        eval_time: 11m
        exp_alerts: []
  - name: MillwrightCertificateExpiring fires
    interval: 1m
    input_series:
      - series: 'millwright_certificate_expiry_timestamp_seconds{certificate="config-server"}'
        values: 86400x30
    alert_rule_test:
      - alertname: MillwrightCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {certificate: "config-server", severity: "critical"}
            exp_annotations:
              summary: "The certificate config-server expires within 14 days, or has expired."
              runbook: docs/monitoring.md#millwrightcertificateexpiring
  - name: MillwrightCertificateExpiring is silent
    interval: 1m
    input_series:
      - series: 'millwright_certificate_expiry_timestamp_seconds{certificate="config-server"}'
        values: 2592000x30
    alert_rule_test:
      - alertname: MillwrightCertificateExpiring
        eval_time: 16m
        exp_alerts: []
