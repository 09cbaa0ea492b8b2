package kubespray

import (
	"github.com/rekindle-k8s/rekindle/internal/importer/ansible"
	"github.com/rekindle-k8s/rekindle/internal/importer/draft"
)

// This file has the variables that Kubespray's guide to hardening sets.

func setHardening(c *draft.Cluster, hosts ansible.Hosts) {
	for _, component := range []*draft.Args{&c.APIServer, &c.ControllerManager, &c.Scheduler} {
		component.Set("tls-min-version", hosts.Var("tls_min_version"))
		component.SetList("tls-cipher-suites", hosts.Var("tls_cipher_suites"))
		component.Set("profiling", hosts.Var("kube_profiling"))
	}
	c.APIServer.SetList("enable-admission-plugins", hosts.Var("kube_apiserver_enable_admission_plugins"))
	c.APIServer.SetList("disable-admission-plugins", hosts.Var("kube_apiserver_disable_admission_plugins"))
	c.APIServer.Set("request-timeout", hosts.Var("kube_apiserver_request_timeout"))
	c.APIServer.Set("service-account-lookup", hosts.Var("kube_apiserver_service_account_lookup"))
	c.APIServer.Set("audit-log-maxage", hosts.Var("audit_log_maxage"))
	c.APIServer.Set("audit-log-maxbackup", hosts.Var("audit_log_maxbackups"))
	c.APIServer.Set("audit-log-maxsize", hosts.Var("audit_log_maxsize"))
	c.ControllerManager.Set("terminated-pod-gc-threshold", hosts.Var("kube_controller_terminated_pod_gc_threshold"))
}

func hardenKubelet(n *draft.Node, h *ansible.Host) {
	n.SetKubeletConfig("tlsMinVersion", h.Var("tls_min_version"))
	n.SetKubeletConfig("tlsCipherSuites", h.Var("tls_cipher_suites"))
	n.SetKubeletConfig("streamingConnectionIdleTimeout", h.Var("kubelet_streaming_connection_idle_timeout"))
	n.SetKubeletFlag("seccompDefault", h.Var("kubelet_seccomp_default"))
	n.SetKubeletFlag("makeIPTablesUtilChains", h.Var("kubelet_make_iptables_util_chains"))
	n.SetKubeletNumber("eventRecordQPS", h.Var("kubelet_event_record_qps"))
	n.SetKubeletNumber("readOnlyPort", h.Var("kube_read_only_port"))
	h.Var("kubelet_protect_kernel_defaults").Skip("the kubelet sets the sysctls that it needs; to keep this, set them under sysctls, and protectKernelDefaults")
}
