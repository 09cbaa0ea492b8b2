package server

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestWhichLogANameSelects(t *testing.T) {
	units := []plan.Unit{{Name: plan.KubeProxyUnit}}
	for _, c := range []struct {
		name       string
		hasSecrets bool
		want       string
	}{
		{"", false, "--unit=kube-proxy.service --unit=rekindle-fetch.service --unit=rekindle-firstboot.service --unit=rekindle-trial.service"},
		{"trial", false, "--unit=rekindle-trial.service"},
		{"proxy", false, "--unit=kube-proxy.service"},
		{"kernel", false, "_TRANSPORT=kernel"},
		{"NetworkManager", false, "--unit=NetworkManager"},
		{`systemd-fsck@dev-disk-by\x2dlabel-a.service`, false, `--unit=systemd-fsck@dev-disk-by\x2dlabel-a.service`},
		{"cloud-final", true, "--unit=cloud-final"},
		{"cloud-final", false, "needs the secrets file"},
		{"ignition-files.service", false, "needs the secrets file"},
		{"system.slice", false, "needs the secrets file"},
		{"cl*", true, "is not the name of a unit"},
		{"--rotate", true, "is not the name of a unit"},
		{"a b", true, "is not the name of a unit"},
	} {
		matches, _, err := selectLog(units, c.name, c.hasSecrets)
		if got := strings.Join(matches, " "); err == nil && got != c.want || err != nil && !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("%q selects %q (%v); want %q", c.name, got, err, c.want)
		}
	}
}
