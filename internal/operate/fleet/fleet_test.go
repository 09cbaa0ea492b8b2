package fleet_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/testkit/fleettest"
)

func TestSurveyTellsFailuresApart(t *testing.T) {
	c := fleettest.New(t, "cp-1", "off", "early", "foreign", "swapped", "broken")
	c.Machine("off").PowerOff()
	c.Machine("early").DialError = syscall.ECONNREFUSED
	c.Machine("foreign").RunForeignConfig()
	c.Machine("swapped").RunConfigOf("cp-1")
	c.Machine("broken").Before = func(nodeapi.Route) *nodeapi.Error {
		return &nodeapi.Error{Code: nodeapi.CodeFailed, Message: "disk on fire"}
	}
	answers := c.Fleet.Survey(t.Context(), c.Fleet.Nodes)
	for name, want := range map[string]struct {
		reach fleet.Reach
		says  string
	}{
		"cp-1":    {fleet.Answering, ""},
		"off":     {fleet.Off, "power it on"},
		"early":   {fleet.Refusing, "firstboot to start"},
		"foreign": {fleet.Foreign, `in cluster "other"`},
		"swapped": {fleet.Misplaced, "runs the config of cp-1"},
		"broken":  {fleet.Failing, "disk on fire"},
	} {
		got := answers.Of(c.Machine(name).Node)
		if got.Reach != want.reach || !strings.Contains(got.Wait().String(), want.says) {
			t.Errorf("%s is %s, %s; want %s and %q", name, got.Reach, got.Wait(), want.reach, want.says)
		}
	}
}

func TestSurveyDoesNotBelieveAnEarlierQuorum(t *testing.T) {
	c := fleettest.New(t, "cp-1")
	c.Machine("cp-1").Before = func(route nodeapi.Route) *nodeapi.Error {
		if route == nodeapi.RouteEtcd.Route() {
			return &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: "busy"}
		}
		return nil
	}
	if got := c.Fleet.Survey(t.Context(), c.Fleet.Nodes)[0]; got.Votes() || got.Etcd().Holds != nodeapi.HoldsData {
		t.Errorf("got %+v; want data and no quorum", got.Etcd())
	}
}

func TestWatchIsNotHeldUpByASilentMachine(t *testing.T) {
	c := fleettest.New(t, "cp-1", "w-1")
	c.Machine("w-1").Hang = true
	for answers := range c.Fleet.Watch(t.Context(), c.Fleet.Nodes) {
		if !answers[0].Answered() || answers[1].Reach != fleet.Asking {
			t.Errorf("the first news is %s and %s", answers[0].Reach, answers[1].Reach)
		}
		break
	}
}

func TestNode(t *testing.T) {
	f := fleettest.New(t, "cp-1", "w-1", "w-2").Fleet
	if node, err := f.Node("W-1"); err != nil || node.Name != "w-1" {
		t.Errorf("got %v, %v", node, err)
	}
	if _, err := f.Node("w-3"); err == nil || !strings.Contains(err.Error(), "cp-1, w-1 and w-2") {
		t.Errorf("got %v; want the names", err)
	}
}
