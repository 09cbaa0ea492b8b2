package options

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/load"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/profiles"
)

// file is a cluster file. Each field holds keys in YAML's flow style.
type file struct{ version, kubernetes, etcd, kubelet string }

func (f file) load(t *testing.T) *spec.Cluster {
	t.Helper()
	return parse(t, fmt.Sprintf(`apiVersion: rekindle/v1
kind: Cluster
name: test
kubernetes: {version: %s, %s}
etcd: {%s}
defaults: {os: debian, kubelet: {%s}}
nodes:
  - {name: cp-1, roles: [control-plane], address: 192.0.2.11}
  - {name: worker-1, address: 192.0.2.21}
artifacts: {url: "http://192.0.2.1"}
`, f.version, f.kubernetes, f.etcd, f.kubelet))
}

func parse(t *testing.T, text string) *spec.Cluster {
	t.Helper()
	loaded, found := load.Parse("c.yaml", []byte(text))
	if found.HasErrors() {
		t.Fatalf("loading: %v\n%s", found, text)
	}
	return loaded.Cluster
}

func TestCheck(t *testing.T) {
	// want holds the findings, one a line, each after the number of its line in the file.
	for name, test := range map[string]struct {
		file
		want string
	}{
		"good settings": {file{
			version: "1.34.3",
			kubernetes: `featureGates: {UserNamespacesSupport: true, SidecarContainers: true},
              apiServer: {args: [audit-log-maxage=30, --profiling, v=2, service-node-port-range=80-32767]}`,
			etcd:    `args: {quota-backend-bytes: 8589934592, feature-gates: InitialCorruptCheck=true, cors: "*"}`,
			kubelet: `config: {maxPods: 200, syncFrequency: 1m, evictionHard: {memory.available: 5%}, clusterDNS: [10.0.0.1], logging: null}`,
		}, ""},
		"hidden and deprecated flags": {file{version: "1.34", kubernetes: "apiServer: {args: {kubelet-port: 1}}", kubelet: "args: {max-pods: 9}"}, ""},
		"underscores in Kubernetes":   {file{version: "1.34", kubernetes: "apiServer: {args: {audit_log_maxage: 1, feature_gates: AllBeta=true}}"}, ""},
		"underscores in etcd": {file{version: "1.34", etcd: "args: {max_wals: 1}"},
			`5 error: etcd 3.6 has no flag "--max_wals"; did you mean "--max-wals"?`},
		"misspelt flag": {file{version: "1.34", kubernetes: "apiServer: {args: {audit-log-maxag: 30}}"},
			`4 error: kube-apiserver 1.34 has no flag "--audit-log-maxag"; did you mean "--audit-log-maxage"?`},
		"flag like no other": {file{version: "1.33", kubernetes: "scheduler: {args: [zzzzzz]}"},
			`4 error: kube-scheduler 1.33 has no flag "--zzzzzz"; correct or remove it`},
		"flag of another program": {file{version: "1.34", kubernetes: "apiServer: {args: {node-monitor-period: 2s}}"},
			`4 error: kube-apiserver 1.34 has no flag "--node-monitor-period"; move it to the arguments of kube-controller-manager, which has it`},
		"unknown flag, incomplete table": {file{version: "1.35", kubernetes: "kubeProxy: {args: {masquerade-al: true}}"},
			`4 warning: kube-proxy 1.35 is not known to have the flag "--masquerade-al", and its table may be incomplete; did you mean "--masquerade-all"?`},
		"flag before its removal": {file{version: "1.34", kubelet: "args: {pod-infra-container-image: pause}"}, ""},
		"removed flag, incomplete table": {file{version: "1.35", kubelet: "args: {pod-infra-container-image: pause}"},
			`6 error: kubelet 1.35 has no flag "--pod-infra-container-image": it was removed in 1.35; remove it`},
		"flag removed long ago": {file{version: "1.37", kubelet: "args: {network-plugin: cni}"},
			`6 error: kubelet 1.37 has no flag "--network-plugin": it was removed in 1.33 or earlier; remove it`},
		"flag of a later release": {file{version: "1.34", kubernetes: "scheduler: {args: {tls-curve-preferences: 23}}"},
			`4 error: kube-scheduler 1.34 has no flag "--tls-curve-preferences": it first appears in 1.36; remove it, or choose a later kubernetes.version`},
		"etcd 3.6 up to 1.36": {file{version: "1.36", etcd: "args: {experimental-corrupt-check-time: 1h}"}, ""},
		"etcd 3.7 from 1.37": {file{version: "1.37", etcd: "args: {experimental-corrupt-check-time: 1h}"},
			`5 error: etcd 3.7 has no flag "--experimental-corrupt-check-time": it was removed in 3.7; did you mean "--corrupt-check-time"?`},
		"wrong types": {file{version: "1.34", kubernetes: "apiServer: {args: [event-ttl=60, profiling=yes, audit-log-path]}", etcd: "args: {quota-backend-bytes: 8GiB}"},
			`4 error: --event-ttl of kube-apiserver 1.34 cannot be "60"; give a duration with a unit of h, m, s or ms, such as 1h30m
			4 error: --profiling of kube-apiserver 1.34 cannot be "yes"; give true or false
			4 error: --audit-log-path of kube-apiserver 1.34 needs a value; write audit-log-path=VALUE, with text
			5 error: --quota-backend-bytes of etcd 3.6 cannot be "8GiB"; give a whole number, without a unit`},

		"misspelt gate": {file{version: "1.36", kubernetes: "featureGates: {UserNamespaceSupport: true}"},
			`4 error: Kubernetes 1.36 has no feature gate "UserNamespaceSupport"; did you mean "UserNamespacesSupport"?`},
		"locked gate": {file{version: "1.34", kubelet: "config: {featureGates: {SidecarContainers: false}}"},
			`6 error: feature gate "SidecarContainers" is locked to true in Kubernetes 1.34; remove it`},
		"locked gate under emulation": {file{version: "1.34", kubernetes: "apiServer: {args: [emulated-version=1.32, feature-gates=SidecarContainers=false]}"},
			`4 warning: feature gate "SidecarContainers" is locked to true in Kubernetes 1.34; remove it`},
		"removed gates": {file{version: "1.37", kubernetes: "featureGates: {SidecarContainers: true, TTLAfterFinished: true}"},
			`4 error: Kubernetes 1.37 has no feature gate "SidecarContainers": it was removed in 1.37; remove it
			4 error: Kubernetes 1.37 has no feature gate "TTLAfterFinished": it was removed in 1.33 or earlier; remove it`},
		"later gate in a later patch": {file{version: "1.35.99", kubernetes: "featureGates: {NativeHistograms: true}"},
			`4 warning: Kubernetes 1.35 is not known to have the feature gate "NativeHistograms", and its table may be incomplete: it is known from 1.36 on; make sure that your patch release has it, or choose a later kubernetes.version`},
		"repeated gates that agree": {file{version: "1.34", kubernetes: `featureGates: {MemoryQoS: true}, apiServer: {args: ["feature-gates=MemoryQoS=true, ImageVolume=true,", feature-gates=MemoryQoS=1]}`}, ""},
		"repeated gates in conflict": {file{version: "1.34", kubernetes: "apiServer: {args: [feature-gates=MemoryQoS=true, feature-gates=MemoryQoS=false]}"},
			`4 error: feature gate "MemoryQoS" is set to false here and to true at c.yaml:4:48; keep one of the two`},
		"conflict with featureGates": {file{version: "1.34", kubernetes: "featureGates: {MemoryQoS: true}", kubelet: "args: {feature-gates: MemoryQoS=false}"},
			`6 error: feature gate "MemoryQoS" is set to false here and to true at c.yaml:4:44; keep one of the two`},
		"a gate that the scheduler lacks": {file{version: "1.37", kubernetes: "featureGates: {ControllerManagerReleaseLeaderElectionLockOnExit: true}"},
			`4 error: the scheduler of Kubernetes 1.37 has no feature gate "ControllerManagerReleaseLeaderElectionLockOnExit", and would not start; set it in the feature-gates argument of the program that it is for`},
		"that gate where it belongs": {file{version: "1.37", kubernetes: "controllerManager: {args: {feature-gates: ControllerManagerReleaseLeaderElectionLockOnExit=true}}"}, ""},
		"programs may differ":        {file{version: "1.34", kubernetes: "apiServer: {args: {feature-gates: MemoryQoS=true}}", kubelet: "args: {feature-gates: MemoryQoS=false}"}, ""},
		"malformed gates": {file{version: "1.34", kubernetes: `scheduler: {args: [feature-gates=MemoryQoS, feature-gates, "feature-gates=kube:ImageVolume=true"]}`},
			`4 error: "MemoryQoS" does not set a feature gate to true or false; write feature-gates=NAME=true,NAME=false
			4 error: --feature-gates needs a value; write feature-gates=NAME=true,NAME=false
			4 error: feature gate "kube:ImageVolume" has a prefix, so it cannot be merged with the others; write "ImageVolume"`},
		"etcd has gates of its own": {file{version: "1.34", etcd: "args: {feature-gates: MemoryQoS=true}"},
			`5 error: etcd 3.6 has no feature gate "MemoryQoS"; correct or remove it`},
		"gate without the one it needs": {file{version: "1.35", kubernetes: "featureGates: {ClusterTrustBundleProjection: true}"},
			`4 error: in Kubernetes 1.35, feature gate "ClusterTrustBundleProjection" is on and needs "ClusterTrustBundle", which is off; set ClusterTrustBundle to true too`},
		"needed gate set by its stage": {file{version: "1.35", kubernetes: "featureGates: {ClusterTrustBundleProjection: true, AllBeta: true}"}, ""},
		"needed gate turned off": {file{version: "1.36", kubernetes: "featureGates: {DRADeviceTaintRules: true, DRADeviceTaints: false}"},
			`4 error: in Kubernetes 1.36, feature gate "DRADeviceTaintRules" is on and needs "DRADeviceTaints", which is off; set DRADeviceTaintRules to false too, or DRADeviceTaints to true`},
		"gate without a value": {file{version: "1.34", kubelet: "config: {featureGates: {SidecarContainers: null}}"},
			`6 error: feature gate "SidecarContainers" is locked to true in Kubernetes 1.34; remove it`},

		"misspelt settings": {file{version: "1.37", kubelet: "config: {max-pods: 1, authentication: {webhook: {cacheTtl: 1s}}, logging.format: json}"},
			`6 error: kubelet 1.37 has no setting "max-pods"; did you mean "maxPods"?
			6 error: kubelet 1.37 has no setting "authentication.webhook.cacheTtl"; did you mean "authentication.webhook.cacheTTL"?
			6 error: kubelet 1.37 has no setting "logging.format"; write it as maps within maps`},
		"pasted header": {file{version: "1.34", kubelet: "config: {kind: KubeletConfiguration, apiVersion: kubelet.config.k8s.io/v1}"},
			`6 error: the apiVersion of the kubelet's config must be kubelet.config.k8s.io/v1beta1; remove it`},
		"setting of a later release": {file{version: "1.35", kubelet: "config: {memoryReservationPolicy: None}"},
			`6 error: kubelet 1.35 has no setting "memoryReservationPolicy": it first appears in 1.36; remove it, or choose a later kubernetes.version`},
		"settings of the wrong type": {file{version: "1.34", kubelet: `config: {maxPods: "200", kubeReserved: {cpu: 1}, clusterDNS: 10.0.0.1, syncFrequency: 60, reservedMemory: [{numaNode: 0.5}]}`},
			`6 error: the setting maxPods of kubelet 1.34 cannot be the text "200"; give a whole number of at most 2147483647
			6 error: an entry of kubeReserved of kubelet 1.34 cannot be 1; put it in quotes, since the kubelet wants text
			6 error: the setting clusterDNS of kubelet 1.34 cannot be the text "10.0.0.1"; give a list
			6 error: the setting syncFrequency of kubelet 1.34 cannot be 60; give a duration with a unit of h, m, s or ms, such as 1h30m
			6 error: the setting reservedMemory.numaNode of kubelet 1.34 cannot be 0.5; give a whole number of at most 2147483647`},

		"release newer than the tables": {file{version: "1.99.0", kubernetes: "featureGates: {Zzzzzz: true}", kubelet: "args: {containerd: x}"},
			`4 warning: Kubernetes 1.99 is not known to have the feature gate "Zzzzzz", and its table may be incomplete; check it against that release
			6 error: kubelet 1.99 has no flag "--containerd": it was removed in 1.37; remove it`},
	} {
		t.Run(name, func(t *testing.T) {
			var lines []string
			for _, f := range Check(test.load(t)) {
				lines = append(lines, fmt.Sprintf("%d %s: %s; %s", f.Line, f.Severity, f.Cause, f.Remedy))
			}
			if got, want := strings.Join(lines, "\n"), strings.ReplaceAll(test.want, "\t", ""); got != want {
				t.Errorf("got:\n%s\nwant:\n%s", got, want)
			}
		})
	}
}

func TestTooManyUnknownNamesEndInAnError(t *testing.T) {
	// Each alone is only a warning in this release, and must not hide an error that comes later.
	var args []string
	for i := range 2 * maxUnknown {
		args = append(args, fmt.Sprintf("unknown-%d", i))
	}
	found := Check(file{version: "1.37", kubernetes: "scheduler: {args: [" + strings.Join(args, ", ") + "]}"}.load(t))
	if len(found) != maxUnknown+1 || !found.HasErrors() {
		t.Errorf("got %d findings, with errors: %t; want %d warnings and an error", len(found), found.HasErrors(), maxUnknown)
	}
}

func TestEveryReleaseHasUsableTables(t *testing.T) {
	for minor := profiles.OldestMinor; minor <= profiles.NewestMinor; minor++ {
		kubernetes, etcd := releases(&spec.Cluster{Kubernetes: spec.Kubernetes{Version: spec.Version{Major: 1, Minor: minor}}})
		if etcd.Options == nil {
			t.Fatalf("there are no tables for %s", etcd)
		}
		tables := map[string]profiles.Table[profiles.Type]{"settings": kubernetes.Settings, "etcd": etcd.Flags["etcd"]}
		for _, program := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"} {
			tables[program] = kubernetes.Flags[program]
		}
		for what, table := range tables {
			if table.Source == "" || len(table.Entries) == 0 {
				t.Errorf("%s: the table of %s has no source or no entries", kubernetes, what)
			}
			for name, kind := range table.Entries {
				if known, ok := types[kind]; !ok || what != "settings" && known.parses == nil {
					t.Errorf("%s: %s of %s has the unknown type %q", kubernetes, name, what, kind)
				}
			}
		}
		for name, gate := range kubernetes.Gates.Entries {
			for _, need := range gate.Needs {
				if needed, ok := kubernetes.Gates.Entries[need]; !ok || gate.Default && !needed.Default {
					t.Errorf("%s: %s needs %s, which is unknown or off by default", kubernetes, name, need)
				}
			}
		}
	}
}
