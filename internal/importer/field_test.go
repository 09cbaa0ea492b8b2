package importer_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
)

func TestInventoriesAsPeopleKeepThem(t *testing.T) {
	const hosts = "-- hosts.ini --\n[kube_control_plane]\nalpha ip=192.0.2.11\n[etcd]\nalpha\n[kube_node]\nbeta ip=192.0.2.21\n-- group_vars/all.yml --\n"
	for name, row := range map[string]struct {
		files string
		want  []string
	}{
		"a template among partners": {
			hosts + "kube_oidc_auth: true\nkube_oidc_url: 'https://login.{{ domain }}'\nkube_oidc_client_id: shop\n",
			[]string{"oidc-issuer-url: FILL-IN", "oidc-client-id: shop"},
		},
		"one among extra arguments": {
			hosts + "kube_kubeadm_apiserver_extra_args: {oidc-issuer-url: 'https://login.{{ domain }}', oidc-client-id: shop}\n",
			[]string{"oidc-issuer-url: FILL-IN", "oidc-client-id: shop"},
		},
		"hardening": {
			hosts + "tls_min_version: VersionTLS13\nkube_apiserver_enable_admission_plugins: [AlwaysPullImages, PodNodeSelector]\nkubelet_seccomp_default: yes\n",
			[]string{"tls-min-version: VersionTLS13", "tlsMinVersion: VersionTLS13", "AlwaysPullImages,PodNodeSelector", "seccompDefault: true"},
		},
		"an inventory in a text file": {
			"-- inventory.txt --\n[OSEv3:children]\nmasters\nnodes\n[masters]\na.example.com\n[nodes]\nb.example.com\n-- requirements.txt --\nansible==9\n",
			[]string{"a.example.com", "b.example.com"},
		},
		"the groups of Rancher's playbook": {
			"-- hosts.yml --\nrke2_cluster:\n  children:\n    rke2_servers: {hosts: {a: {ansible_host: 192.0.2.11}}}\n    rke2_agents: {hosts: {b: {ansible_host: 192.0.2.21}}}\n",
			[]string{"control-plane", "192.0.2.11", "192.0.2.21"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, txtar.Parse([]byte(row.files)).Files)
			text := string(mustImport(t, ".").Text)
			for _, want := range row.want {
				if !strings.Contains(text, want) {
					t.Errorf("no %q in\n%s", want, text)
				}
			}
		})
	}
}
