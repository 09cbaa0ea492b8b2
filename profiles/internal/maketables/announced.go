package main

import "github.com/rekindle-k8s/rekindle/profiles"

type change struct {
	added   map[string]profiles.Type
	removed []string
}

// announced holds the changes of flags that each minor release's notes name, by program. The notes
// are prose, so this is the one input that is typed in. It is not used where there are binaries.
var announced = map[int]map[string]change{
	35: {
		"kubelet": {removed: []string{"pod-infra-container-image"}},
	},
	36: {
		"kube-apiserver": {added: map[string]profiles.Type{"tls-curve-preferences": "string"}},
		"kube-scheduler": {added: map[string]profiles.Type{"tls-curve-preferences": "string"}},
		"kube-controller-manager": {added: map[string]profiles.Type{
			"concurrent-resourceclaim-syncs": "int32",
			"tls-curve-preferences":          "string",
		}},
	},
	37: {
		"kube-controller-manager": {
			added:   map[string]profiles.Type{"concurrent-disruption-syncs": "int32"},
			removed: []string{"concurrent-service-syncs"},
		},
		"kubelet": {removed: []string{
			"application-metrics-count-limit", "boot-id-file", "container-hints", "containerd",
			"containerd-namespace", "enable-load-reader", "event-storage-age-limit",
			"event-storage-event-limit", "global-housekeeping-interval", "log-cadvisor-usage",
			"machine-id-file", "storage-driver-buffer-duration", "storage-driver-db",
			"storage-driver-host", "storage-driver-password", "storage-driver-secure",
			"storage-driver-table", "storage-driver-user",
		}},
	},
}
