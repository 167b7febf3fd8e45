# Add these to the spec of the Kustomization that applies your configs, with a timeout that a rollout fits in.
spec:
  healthChecks:
    - apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfigPool
      name: worker
  healthCheckExprs:
    - apiVersion: machineconfiguration.openshift.io/v1
      kind: MachineConfigPool
      failed: status.conditions.exists(c, c.type == 'Degraded' && c.status == 'True')
      current: >-
        status.conditions.exists(c, c.type == 'Updated' &&
        (c.status == 'True' || c.reason in ['Paused', 'OutsideMaintenanceWindow', 'NodesExcluded']))
    - apiVersion: millwright.dev/v1alpha1
      kind: NodeConfig
      failed: status.conditions.exists(c, c.type == 'Failure')
      current: status.conditions.exists(c, c.type == 'Success')
