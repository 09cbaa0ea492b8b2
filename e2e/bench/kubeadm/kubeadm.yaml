{{- $token := "abcdef.0123456789abcdef"}}
{{- $key := "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}}
{{- if .First}}
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v{{.Version}}
controlPlaneEndpoint: {{.Endpoint}}
encryptionAlgorithm: ECDSA-P256
etcd: {local: {imageTag: v{{.Version}}}}
controllerManager:
  extraArgs: [{name: flex-volume-plugin-dir, value: /var/lib/kubelet/volumeplugins}]
dns: {disabled: true}
proxy: {disabled: true}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
volumePluginDir: /var/lib/kubelet/volumeplugins
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: {{$token}}}]
certificateKey: "{{$key}}"
localAPIEndpoint: {advertiseAddress: {{.Address}}}
{{- else}}
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  bootstrapToken: {token: {{$token}}, apiServerEndpoint: "{{.Endpoint}}", unsafeSkipCAVerification: true}
{{- if .ControlPlane}}
controlPlane: {certificateKey: "{{$key}}", localAPIEndpoint: {advertiseAddress: {{.Address}}}}
{{- end}}
{{- end}}
nodeRegistration:
  name: {{.Name}}
  imagePullPolicy: Never
  ignorePreflightErrors: [all]
  kubeletExtraArgs: [{name: node-ip, value: {{.Address}}}]
