# A mistake: no kubelet starts with this file. The first worker to get it goes back by itself.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-worker-broken-kubelet
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/kubernetes/kubelet.conf
          mode: 0644
          overwrite: true
          contents:
            # maxPods: [500
            source: "data:,maxPods:%20%5B500%0A"
