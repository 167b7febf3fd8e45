apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/kubelet-ca.crt
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# The rest suits a container: no cgroup controllers, and the host's kernel, memory and disk.
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard:
  imagefs.available: 0%
  memory.available: 0%
  nodefs.available: 0%
failSwapOn: false
imageGCHighThresholdPercent: 100
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
maxOpenFiles: 16384
oomScoreAdj: 0
protectKernelDefaults: true
resolvConf: ""
