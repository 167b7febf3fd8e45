# Gives every worker its time servers. Each is drained, changed and rebooted in turn.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-worker-chrony
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.2.0
    storage:
      files:
        - path: /etc/chrony.conf
          mode: 0644
          overwrite: true
          contents:
            # A data URL: %20 is a space, and %0A ends a line.
            source: "data:,\
              server%20time1.example.com%20iburst%0A\
              server%20time2.example.com%20iburst%0A\
              driftfile%20/var/lib/chrony/drift%0A\
              makestep%201.0%203%0A"
