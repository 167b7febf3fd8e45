# The templates of a small release, by path, for the tests of other crates.
common/_base/files/pull-secret.yaml: |
  path: /var/lib/kubelet/config.json
  mode: 0600
  contents:
    inline: |
      {{.PullSecret}}
common/_base/files/proxy.yaml: |
  path: /etc/mco/proxy.env
  contents:
    inline: "{{if .Proxy}}HTTP_PROXY={{.Proxy.HTTPProxy}}{{end}}"
common/_base/files/kubelet.yaml: |
  path: /etc/kubernetes/kubelet.conf
  contents:
    inline: |
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      clusterDNS: [{{.ClusterDNSIP}}]
      maxPods: 250
      nodeStatusReportFrequency: 5m
      systemCgroups: /sample.slice
common/_base/files/registries.yaml: |
  path: /etc/containers/registries.conf
  contents:
    inline: |
      unqualified-search-registries = ["sample.test"]
common/_base/files/policy.yaml: |
  path: /etc/containers/policy.json
  contents:
    inline: '{"default": [{"type": "insecureAcceptAnything"}], "transports": {}}'
common/_base/files/sandbox.yaml: |
  path: /etc/sandbox
  contents:
    inline: "{{.Images.infraImageKey}}"
master/00-master/_base/units/role.yaml: "name: master.service"
worker/00-worker/_base/units/role.yaml: "name: worker.service"
arbiter/00-arbiter/_base/units/role.yaml: "name: arbiter.service"
