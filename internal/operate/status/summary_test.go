package status

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestALargeClusterShowsItsExceptions(t *testing.T) {
	r := Report{Cluster: "big", Nodes: []Row{{Name: "cp-1", Roles: []pki.Role{pki.ControlPlane}, Reach: fleet.Answering, Joined: true}}}
	for i := range 4999 {
		row := Row{Name: fmt.Sprint("w-", i), Reach: fleet.Answering, Joined: i >= 1000}
		if !row.Joined {
			row.Step, row.Wait = nodeapi.StepInstall, nodeapi.Wait{For: "a download", Error: fmt.Sprint("port ", i, " refused")}
		}
		r.Nodes = append(r.Nodes, row)
	}
	r.Nodes[4000].Joined, r.Nodes[4000].Step, r.Nodes[4000].Wait = false, nodeapi.StepClock, nodeapi.Wait{For: "its clock", Error: "it is 1970"}
	var text, log strings.Builder
	must.Do(r.WriteText(&text))
	for _, want := range []string{"cp-1 ", "w-3999 ", "w-3999: it is 1970", "and 4979 more workers, which --wide lists: 3998 joined, 981 install", "3999 of 5000 nodes joined"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%q is missing from\n%s", want, &text)
		}
	}
	NewDisplay(&log).Show(r)
	if lines := strings.Count(text.String(), "\n"); lines > 50 || strings.Count(log.String(), "\n") != 2 {
		t.Errorf("the table has %d lines, and a wait says\n%.1000s", lines, &log)
	}
	r.Wide = true
	if lines := len(r.lines(r.Nodes)); lines < 6000 {
		t.Errorf("the wide table has %d lines", lines)
	}
}
