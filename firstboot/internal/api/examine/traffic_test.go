package examine

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestTraffic(t *testing.T) {
	service := netip.MustParseAddr("10.96.0.1")
	refusing := func(times int32) nodeapi.DialFunc {
		var calls atomic.Int32
		return func(context.Context, string, string) (net.Conn, error) {
			if calls.Add(1) <= times {
				return nil, syscall.ECONNREFUSED
			}
			conn, _ := net.Pipe()
			return conn, nil
		}
	}
	asPod := func(dial nodeapi.DialFunc, err error) *Examiner {
		return &Examiner{Plan: &plan.Plan{}, Dial: refusing(0), AsPod: func(_ context.Context, use func(nodeapi.DialFunc)) error {
			if err == nil {
				use(dial)
			}
			return err
		}}
	}
	synctest.Test(t, func(t *testing.T) {
		try := func(e *Examiner, address netip.Addr) (*nodeapi.TrafficReport, error) {
			exam, err := e.Examine(t.Context(), nodeapi.ExamineQuery{PathsOnly: true, Traffic: &nodeapi.Traffic{Service: address}})
			return exam.Traffic, err
		}
		if got, err := try(asPod(refusing(trafficTries-1), nil), service); err != nil || len(got.Failed) > 0 || got.FromHost {
			t.Errorf("rules that come late: %+v, %v", got, err)
		}
		if got, err := try(asPod(refusing(trafficTries), nil), service); err != nil || !strings.Contains(got.Failed[service], "refused") {
			t.Errorf("a path that only the machine has: %+v, %v", got, err)
		}
		if got, err := try(asPod(nil, errors.New("no addresses left")), service); err != nil || got.NoPod != "no addresses left" {
			t.Errorf("a full range: %+v, %v", got, err)
		}
		if _, err := try(asPod(nil, nil), netip.MustParseAddr("127.0.0.1")); !nodeapi.IsCode(err, nodeapi.CodeInvalid) {
			t.Errorf("loopback: %v", err)
		}
	})
}
