package plan_test

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestCheckSkew(t *testing.T) {
	kubernetes := func(minor int) plan.Version { return plan.Version{Major: 1, Minor: minor} }
	plane := func(minor, etcd int) plan.Versions {
		return plan.Versions{APIServer: kubernetes(minor), Kubelet: kubernetes(minor), Etcd: plan.Version{Major: 3, Minor: etcd}}
	}
	worker := func(minor int) plan.Versions { return plan.Versions{Kubelet: kubernetes(minor)} }
	for name, row := range map[string]struct {
		other, target plan.Versions
		refusal       string
	}{
		"no change":                         {worker(36), plane(36, 6), ""},
		"the next of both":                  {worker(36), plane(37, 7), ""},
		"Kubernetes skips one":              {worker(36), plane(38, 6), "upgrade to 1.37 first"},
		"a worker does":                     {worker(36), worker(38), "upgrade to 1.37 first"},
		"etcd does":                         {worker(36), plane(36, 8), "upgrade to 3.7 first"},
		"Kubernetes goes back":              {worker(36), plane(35, 6), "cannot go back to 1.35"},
		"etcd goes back":                    {worker(36), plane(36, 5), "cannot go back to 3.5"},
		"back, after half an upgrade":       {plane(37, 7), plane(36, 6), ""},
		"onward, after half an upgrade":     {plane(37, 7), plane(38, 7), "cp-1 runs Kubernetes 1.36.0"},
		"a kubelet would be three behind":   {worker(34), plane(37, 6), ""},
		"a kubelet would be further behind": {worker(33), plane(37, 6), "the kubelet of other runs 1.33.0"},
	} {
		err := plan.CheckSkew(map[string]plan.Versions{"cp-1": plane(36, 6), "other": row.other}, row.target)
		if (err == nil) != (row.refusal == "") || err != nil && !strings.Contains(err.Error(), row.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, row.refusal)
		}
	}
	if err := plan.CheckSkew(nil, plane(40, 9)); err != nil {
		t.Errorf("with no node running: %v", err)
	}
}
