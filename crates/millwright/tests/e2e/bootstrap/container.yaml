# What a node that is a container needs beside the base configs.
apiVersion: machineconfiguration.openshift.io/v1
kind: KubeletConfig
metadata:
  name: container
spec:
  machineConfigPoolSelector:
    matchLabels:
      pools.operator.machineconfiguration.openshift.io/worker: ""
  kubeletConfig:
    cgroupsPerQOS: false
    enforceNodeAllocatable: []
    evictionHard: {imagefs.available: 0%, memory.available: 0%, nodefs.available: 0%}
    failSwapOn: false
    imageGCHighThresholdPercent: 100
    localStorageCapacityIsolation: false
    makeIPTablesUtilChains: false
    maxOpenFiles: 16384
    oomScoreAdj: 0
    resolvConf: ""
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-container
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.4.0
    systemd:
      units:
        - name: kubelet.service
          dropins:
            - name: container.conf
              contents: |
                [Unit]
                Wants=node-sysctls.service
                After=node-sysctls.service
                [Service]
                Environment="KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs"
