# The settings of a cluster behind a proxy. From these, millwright generates the base configs.
apiVersion: config.openshift.io/v1
kind: Infrastructure
metadata:
  name: cluster
spec: {}
status:
  apiServerInternalURI: https://api-int.lab.example.com:6443
  platformStatus:
    type: None
---
apiVersion: config.openshift.io/v1
kind: Network
metadata:
  name: cluster
spec:
  serviceNetwork: [172.30.0.0/16]
  clusterNetwork:
    - cidr: 10.128.0.0/14
      hostPrefix: 23
---
apiVersion: config.openshift.io/v1
kind: Proxy
metadata:
  name: cluster
spec:
  httpsProxy: http://proxy.example.com:3128
  noProxy: .example.com
