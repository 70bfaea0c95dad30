apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /run/node/ca.crt
cgroupDriver: cgroupfs
clusterDomain: cluster.local
volumePluginDir: /run/node/volume-plugins

# The host's resolver is out of reach, and kube-proxy uses nftables.
resolvConf: ""
makeIPTablesUtilChains: false

# Swap, OOM scores and the disk are the host's business. A full disk must not evict pods, nor
# collect images that could never be pulled again.
failSwapOn: false
oomScoreAdj: 0
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard:
  memory.available: 100Mi
