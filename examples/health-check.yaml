# Replaces a Machine of the set `worker` once its Node has stopped answering.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: worker
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machineset: worker
  unhealthyConditions:
    # Kubernetes itself waits about 50 s before it says Unknown. Outside a trial, allow minutes more,
    # or a slow reboot will cost a machine.
    - type: Ready
      status: Unknown
      timeout: 1s
