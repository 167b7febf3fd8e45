# Gives an updated worker 15 s to become healthy before it goes back. That suits a local cluster; the
# default, for real machines, is 10 minutes.
apiVersion: millwright.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: worker
spec:
  rollbackDeadline: 15s
