package planner_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/generator/internal/planner"
	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

func TestCheck(t *testing.T) {
	userFile := func(path string) string { return "files: [{path: " + path + ", content: x}]" }
	for name, c := range map[string]struct {
		file
		want string // the one finding; empty for none
	}{
		"nothing added":                      {file{}, ""},
		"a flag that we set":                 {file{kubernetes: "apiServer: {args: {service-cluster-ip-range: 10.0.0.0/8}}"}, "cluster.yaml:5:.. error: Rekindle owns the flag --service-cluster-ip-range of kube-apiserver; set network.services"},
		"with underscores":                   {file{kubernetes: "apiServer: {args: {secure_port: 443}}"}, "error: Rekindle owns the flag --secure_port"},
		"a flag that we reserve":             {file{top: "etcd: {args: [force-new-cluster]}"}, "error: Rekindle owns the flag --force-new-cluster of etcd"},
		"in defaults, found once":            {file{defaults: "kubelet: {args: {node-labels: a=b}}"}, "--node-labels of kubelet; set the node's labels"},
		"kube-proxy's config":                {file{kubernetes: "kubeProxy: {args: {config: /etc/p}}"}, "makes kube-proxy ignore its flags"},
		"pod ranges, built in":               {file{kubernetes: "controllerManager: {args: {allocate-node-cidrs: false}}"}, "or set network.cni to none"},
		"pod ranges, user's own":             {file{kubernetes: "controllerManager: {args: {allocate-node-cidrs: false}}", top: "network: {cni: none}"}, ""},
		"no NodeRestriction":                 {file{kubernetes: "apiServer: {args: {disable-admission-plugins: 'A,NodeRestriction'}}"}, "error: without NodeRestriction"},
		"no authorization":                   {file{kubernetes: "apiServer: {args: {authorization-mode: AlwaysAllow}}"}, "error: with AlwaysAllow"},
		"a long argument":                    {file{kubernetes: "apiServer: {args: {api-audiences: " + strings.Repeat("x", 3000) + "}}"}, "the limit is 2040"},
		"files that fit in a plan":           {file{defaults: "files: [{path: /a, content: " + strings.Repeat("<", 4<<20-100) + "}]"}, ""},
		"and that do not, encoded":           {file{defaults: "files: [{path: /a, content: " + strings.Repeat("<", 4<<20) + "}]"}, "take 24.0 MiB in its plan, and the limit is 24 MiB"},
		"repeats of a kubelet's flag add up": {file{defaults: "kubelet: {args: [cpu-manager-policy=static, kube-reserved=cpu=1, kube-reserved=memory=1Gi]}"}, ""},
		"or the last counts":                 {file{defaults: "kubelet: {args: [cpu-manager-policy=none, cpu-manager-policy=static]}"}, "no CPU is reserved"},
		"a kubelet setting":                  {file{defaults: "kubelet: {config: {authentication: {anonymous: {enabled: true}}}}"}, "kubelet setting authentication.anonymous.enabled"},
		"its neighbour":                      {file{defaults: "kubelet: {config: {authentication: {webhook: {cacheTTL: 1s}}}}"}, ""},
		"containerd's old format":            {file{defaults: `containerd: "version = 2"`}, "has version 3, not 2"},
		"containerd's old plugin":            {file{defaults: `containerd: "[plugins.'io.containerd.grpc.v1.cri']\nsandbox_image = 'x'"`}, "set it under io.containerd.cri.v1.images"},
		"containerd's socket":                {file{defaults: `containerd: "grpc.address = '/x'"`}, "containerd setting grpc.address"},
		"no forwarding":                      {file{defaults: "sysctls: {net.ipv4.ip_forward: 0}"}, "unless net.ipv4.ip_forward is 1"},
		"forwarding, repeated":               {file{defaults: "sysctls: {net.ipv4.ip_forward: 1}"}, ""},
		"our file":                           {file{defaults: userFile("/etc/containerd/config.toml")}, "itself; put the settings in the node's containerd"},
		"our program":                        {file{defaults: userFile("/opt/bin/runc")}, "Rekindle writes /opt/bin/runc itself"},
		"our folder":                         {file{defaults: userFile("/etc/rekindle/secrets/x")}, "keeps /etc/rekindle to itself"},
		"above our file":                     {file{defaults: userFile("/etc/kubernetes")}, "/etc/kubernetes is a folder"},
		"below our file":                     {file{defaults: userFile("/opt/bin/runc/x")}, "cannot be a folder"},
		"beside our file":                    {file{defaults: userFile("/etc/kubernetes/audit.yaml")}, ""},
		"our unit":                           {file{defaults: "units: [{name: kubelet.service, enabled: false}]"}, "add a drop-in under /etc/systemd/system/kubelet.service.d/"},
		"our file, in butane":                {file{defaults: "butane: {storage: {files: [{path: /etc/rekindle/plan.json}]}}"}, "keeps /etc/rekindle to itself"},
		"our unit, in butane":                {file{defaults: "butane: {systemd: {units: [{name: kubelet.service, mask: true}]}}"}, "kubelet.service itself"},
		"a drop-in, in butane":               {file{defaults: "butane: {systemd: {units: [{name: kubelet.service, dropins: []}]}}"}, ""},
		"our file, in cloudConfig":           {file{os: "debian", defaults: "cloudConfig: {write_files: [{path: /etc//kubernetes/kubelet.conf}]}"}, "kubelet.conf itself"},
		"/usr on Flatcar":                    {file{defaults: userFile("/usr/local/bin/x")}, "/usr is read-only"},
		"/usr/local on CoreOS":               {file{os: "fedora-coreos", defaults: userFile("/usr/local/bin/x")}, ""},
		"a link into /usr":                   {file{defaults: userFile("/lib/systemd/system/x.service")}, "/lib is read-only"},
		"that link on Debian":                {file{os: "debian", defaults: userFile("/lib/systemd/system/x.service")}, ""},
		"a new folder on Flatcar":            {file{defaults: userFile("/data/x")}, ""},
		"a new folder on CoreOS":             {file{os: "fedora-coreos", defaults: userFile("/data/x")}, "where / is read-only"},
		"/opt on CoreOS":                     {file{os: "fedora-coreos", defaults: userFile("/opt/x")}, ""},
		"our pod network's file":             {file{defaults: userFile("/etc/cni/net.d/10-rekindle.conflist")}, "set network.cni to none"},
		"etcd's heartbeat alone":             {file{top: "etcd: {args: {heartbeat-interval: 250}}"}, "cluster.yaml:7:.. error: .. 250 ms .. 1000 ms"},
		"both of etcd's timeouts":            {file{top: "etcd: {args: {heartbeat-interval: 250, election-timeout: 1250}}"}, ""},
		"a timeout too long":                 {file{top: "etcd: {args: {election-timeout: 60000}}"}, "at most 50000"},
		"an unknown proxy mode":              {file{kubernetes: "kubeProxy: {args: {proxy-mode: userspace}}"}, "use nftables, iptables or ipvs"},
		"a flag's file is missing":           {file{kubernetes: "apiServer: {args: {audit-policy-file: /etc/a}}"}, "warning: kube-apiserver does not start without"},
		"a flag's file is there":             {file{kubernetes: "apiServer: {args: {audit-policy-file: /etc/a}}", defaults: userFile("/etc/a")}, ""},
		"reboots back on":                    {file{defaults: userFile("/etc/flatcar/update.conf")}, "warning: /etc/flatcar/update.conf replaces .. add the line REBOOT_STRATEGY=off"},
		"which link on Rocky":                {file{moreNodes: "  - {name: r, os: rocky, address: 192.0.2.40/24}"}, "set the node's mac or interface"},
		"packages on Flatcar":                {file{defaults: "packages: [lvm2]"}, "error: flatcar installs no packages"},
		"packages offline":                   {file{os: "debian", offline: true, defaults: "packages: [lvm2]"}, "error: with artifacts.offline, .. image or template"},
		"Debian offline":                     {file{os: "debian", offline: true}, ""},
		"and in nftables mode":               {file{os: "debian", offline: true, kubernetes: "kubeProxy: {args: {proxy-mode: nftables}}"}, "warning: the cloud images of debian lack nft"},
		"a release from tomorrow":            {file{version: "1.38.0"}, "warning: Kubernetes 1.38.0 is newer"},
	} {
		t.Run(name, func(t *testing.T) {
			found := planner.Check(c.load(t))
			if len(found) != min(len(c.want), 1) {
				t.Fatalf("found %v, want %q", found, c.want)
			}
			for _, finding := range found {
				wantIn(t, finding.String(), strings.Split(c.want, "..")...)
			}
		})
	}
}

func TestAReleasePastItsEndOfLifeIsWarnedOf(t *testing.T) {
	c := file{version: "1.34"}.load(t)
	for day, want := range map[string]string{
		"2026-10-27": "[]",
		"2026-10-28": "1.34 reached its end of life on 2026-10-27, and gets no security fixes; use 1.35 or later",
		"2027-03-01": "use 1.36 or later",
		"2040-01-01": "get a newer rekindle",
	} {
		today, err := time.Parse(time.DateOnly, day)
		if err != nil {
			t.Fatal(err)
		}
		wantIn(t, fmt.Sprint([]spec.Finding(planner.CheckSupport(c, today))), want)
	}
}
