apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: "@TOKEN@"}]
certificateKey: "@KEY@"
nodeRegistration: {ignorePreflightErrors: [SystemVerification]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "@VERSION@"
controlPlaneEndpoint: "@ENDPOINT@"
apiServer: {certSANs: [127.0.0.1]}
networking: {serviceSubnet: 10.96.0.0/16, podSubnet: 10.215.0.0/16}
# Without the tag, kubeadm 1.34 writes the flags of etcd 3.6.
etcd: {local: {imageTag: 3.5.16-0}}
---
# The kernel is the host's.
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
oomScoreAdj: 0
---
protectKernelDefaults: true
