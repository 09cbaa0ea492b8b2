package status

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func text(t *testing.T, r Report) string {
	t.Helper()
	var out strings.Builder
	if err := r.WriteText(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTable(t *testing.T) {
	c := fleettest.New(t, "cp-1", "cp-2", "cp-3", "w-1", "w-2")
	c.Machine("cp-2").Clock = -time.Hour
	c.Machine("cp-2").Status.Warnings = []string{"the disk is slow"}
	c.Machine("cp-3").PowerOff()
	for _, name := range []string{"w-1", "w-2"} {
		c.Machine(name).WaitAt(nodeapi.StepReady, nodeapi.Wait{For: "the\tkubelet", Error: "it\x1b[2J\nexited", Remedy: "read its log"})
	}
	want := `NODE  ADDRESS    STEP    ETCD      WAITING FOR
cp-1  192.0.2.1  joined  leader    -
cp-2  192.0.2.2  joined  follower  -
cp-3  192.0.2.3  off     -         the machine to answer
w-1   192.0.2.4  ready   -         the kubelet
w-2   192.0.2.5  ready   -         the kubelet

cp-3: dial tcp 192.0.2.3:6440: no route to host; power it on, or check its address and that port 6440 is open from here
w-1 and w-2: it [2J exited; read its log
cp-2: warning: the disk is slow
cp-2: warning: its clock is 1h0m0s behind this computer's; check NTP on both
test: 2 of 5 nodes joined
`
	report := Get(t.Context(), c.Fleet)
	if got := text(t, report); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}

	var out strings.Builder
	var decoded struct {
		Format int
		Joined bool
		Nodes  []struct{ Name, Reach, EtcdRole string }
	}
	if err := errors.Join(json.NewEncoder(&out).Encode(report), json.Unmarshal([]byte(out.String()), &decoded)); err != nil {
		t.Fatal(err)
	}
	if decoded.Format != 1 || decoded.Joined || decoded.Nodes[0].EtcdRole != "leader" || decoded.Nodes[2].Reach != "off" {
		t.Errorf("got %s", &out)
	}
}

func TestWhatNoNodeSeesAlone(t *testing.T) {
	for name, test := range map[string]struct {
		arrange   func(*fleettest.Cluster)
		want, not string
	}{
		"a majority is wiped": {
			arrange: func(c *fleettest.Cluster) {
				c.Machine("cp-1").Wipe()
				c.Machine("cp-2").LoseQuorum()
				c.Machine("cp-3").Wipe()
			},
			want: "run `rekindle recover --from cp-2`",
		},
		"a member that is off may bring quorum back": {
			arrange: func(c *fleettest.Cluster) {
				c.Machine("cp-1").Wipe()
				c.Machine("cp-2").LoseQuorum()
				c.Machine("cp-3").PowerOff()
			},
			want: "no-quorum", not: "recover",
		},
		"two clusters": {
			arrange: func(c *fleettest.Cluster) { c.Machine("cp-3").Status.Etcd.Cluster = "another" },
			want:    "two etcd clusters",
		},
		"a member was only deleted from the file": {
			arrange: func(c *fleettest.Cluster) { c.Fleet.Nodes[2].Undeclared = true },
			want:    "run `rekindle remove cp-3`\ntest: 3 of 3",
		},
		"a machine runs its removed identity": {
			arrange: func(c *fleettest.Cluster) { c.Fleet.Nodes[3].Generation = 2 },
			want:    "its new config", not: "4 of 4",
		},
		"a joined node has lost its vote": {
			arrange: func(c *fleettest.Cluster) { c.Machine("cp-2").Status.Etcd.Quorum = false },
			want:    "its etcd member to vote", not: "4 of 4",
		},
		"the others have yet to notice a recovery": {
			arrange: func(c *fleettest.Cluster) {
				c.Machine("cp-1").Status.Epoch, c.Machine("cp-1").Status.Etcd.Lineage = 1, c.Lineage(1, "cp-1")
			},
			want: "1 of 4", not: "two etcd clusters",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := fleettest.New(t, "cp-1", "cp-2", "cp-3", "w-1")
			test.arrange(c)
			got := text(t, Get(t.Context(), c.Fleet))
			if !strings.Contains(got, test.want) || test.not != "" && strings.Contains(got, test.not) {
				t.Errorf("want %q and not %q in\n%s", test.want, test.not, got)
			}
		})
	}
}

// onShow is a Display that drives a test.
type onShow func(Report)

func (show onShow) Show(r Report) { show(r) }
func (onShow) Close()             {}

func TestWaitDoesNotReturnOnAnswersOfDifferentAges(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1")
	cp, worker := c.Machine("cp-1"), c.Machine("w-1")
	worker.WaitAt(nodeapi.StepReady, nodeapi.Wait{For: "the kubelet"})
	sawOff := false
	report, err := WaitJoined(t.Context(), c.Fleet, 0, onShow(func(r Report) {
		c.Change(func() {
			switch {
			case r.Nodes[0].Joined && !worker.Status.Joined:
				cp.PowerOff() // just after its answer, and before the worker's
				worker.Join()
			case r.Nodes[0].State() == "off":
				sawOff, cp.DialError = true, nil
			}
		})
	}))
	if err != nil || !report.Joined || !sawOff {
		t.Errorf("got %v, joined %t; saw the control plane off: %t", err, report.Joined, sawOff)
	}
}

func TestWaitThatGivesUpNamesTheCause(t *testing.T) {
	c := fleettest.New(t, "w-1", "cp-1", "cp-2")
	c.Machine("w-1").PowerOff()
	c.Machine("cp-1").LoseQuorum()
	c.Machine("cp-2").PowerOff()
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	var log strings.Builder
	display := NewDisplay(&log)
	report, err := WaitJoined(ctx, c.Fleet, 0, onShow(func(r Report) {
		display.Show(r)
		if r.Complete() {
			display.Show(r)
			cancel(errors.New("timed out"))
		}
	}))
	if err == nil || !strings.HasPrefix(err.Error(), "timed out; cp-2 is waiting for the machine to answer") {
		t.Errorf("got %v", err)
	}
	if report.Nodes[1].Wait.For != "quorum" {
		t.Errorf("got\n%s", text(t, report))
	}
	if got := log.String(); strings.Count(got, "\n") != 3 || !strings.Contains(got, "cp-1: etcd: waiting for quorum") {
		t.Errorf("want one line for each node in\n%s", got)
	}
}

func TestWaitForAPI(t *testing.T) {
	c := fleettest.New(t, "cp-1", "cp-2", "w-1")
	c.Machine("cp-1").PowerOff()
	c.Machine("w-1").Hang = true
	c.Kubernetes.Down = true // whatever cp-2 says
	tries := 0
	_, err := WaitAPI(t.Context(), c.Fleet, onShow(func(r Report) {
		if r.Nodes[1].Joined {
			tries++
			c.Change(func() { c.Kubernetes.Down = tries < 3 })
		}
	}))
	if err != nil || tries != 3 {
		t.Errorf("got %v after %d tries; want success at the third", err, tries)
	}
}

func TestScreenErasesWhatItDrew(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1", "w-2", "w-3", "w-4", "w-5", "w-6")
	c.Machine("w-6").PowerOff()
	report := Get(t.Context(), c.Fleet)
	var out strings.Builder
	s := &screen{w: &out, size: func() (int, int) { return 60, 9 }}
	s.Show(report)
	s.Show(report)
	frame := out.String()
	if strings.Contains(frame, "w-5") || !strings.Contains(frame, "power it on") || strings.Count(frame, "\n") != 6 {
		t.Errorf("want one frame with only the waiting node; got\n%s", frame)
	}
	s.Close()
	if got := strings.TrimPrefix(out.String(), frame); got != "\r\x1b[6A\x1b[J" {
		t.Errorf("closed with %q", got)
	}
}

func TestAWideTableSaysWhatANodeRuns(t *testing.T) {
	c := fleettest.New(t, "w-1", "w-2")
	status := &c.Machine("w-1").Status
	status.System = &nodeapi.System{OS: "Debian 13", Kernel: "6.12.1", RebootDue: "a kernel"}
	status.Plan.Versions = plan.Versions{Kubelet: plan.Version{Major: 1, Minor: 37, Patch: 2}, Containerd: plan.Version{Major: 2, Minor: 3, Patch: 7}}
	c.Machine("w-2").PowerOff()
	report := Get(t.Context(), c.Fleet)
	report.Wide = true
	want := `NODE  ADDRESS    STEP    ETCD  OS         KERNEL  KUBERNETES  CONTAINERD  REBOOT  WAITING FOR
w-1   192.0.2.1  joined  -     Debian 13  6.12.1  1.37.2      2.3.7       due     -
w-2   192.0.2.2  off     -     -          -       -           -           -       the machine to answer
`
	if got := text(t, report); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}
