apiVersion: millwright.dev/v1alpha1
kind: NodeConfig
metadata:
  name: motd
spec:
  pools: [worker]
  files:
    - path: /etc/motd
      template: true
      contents: |
        This is {{ node.name }}. Edits by hand are undone.
      onChange: {action: None}
