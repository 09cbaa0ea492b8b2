package examine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

const (
	// A new Service's rules take a moment, and one packet may be lost.
	trafficTries = 4
	trafficTry   = 1200 * time.Millisecond
)

func checkTraffic(t *nodeapi.Traffic) error {
	if t == nil {
		return nil
	}
	all := append([]netip.Addr{t.Service, cmp.Or(t.DNS, t.Service)}, t.Pods...)
	if len(t.Pods) > nodeapi.MaxTrafficPods || slices.ContainsFunc(all, func(a netip.Addr) bool { return !a.IsGlobalUnicast() }) {
		return fmt.Errorf("%s cannot be two Services and up to %d pods", all, nodeapi.MaxTrafficPods)
	}
	return nil
}

func (e *Examiner) traffic(ctx context.Context, t nodeapi.Traffic) *nodeapi.TrafficReport {
	report := &nodeapi.TrafficReport{FromHost: e.AsPod == nil}
	try := func(dial nodeapi.DialFunc) { report.Failed = tryTraffic(ctx, dial, t, e.Plan.Cluster.DNSDomain) }
	if report.FromHost {
		try(e.Dial)
	} else if err := e.AsPod(ctx, try); err != nil {
		report.NoPod = nodeapi.OneLine(err.Error())
	}
	return report
}

func tryTraffic(ctx context.Context, dial nodeapi.DialFunc, t nodeapi.Traffic, domain string) map[netip.Addr]string {
	var probes sync.WaitGroup
	var mu sync.Mutex
	failed := map[netip.Addr]string{}
	probe := func(address netip.Addr, once func(context.Context) error) {
		probes.Go(func() {
			if err := persist(ctx, once); err != nil {
				mu.Lock()
				defer mu.Unlock()
				failed[address] = err.Error()
			}
		})
	}
	probe(t.Service, func(ctx context.Context) error {
		conn, err := dial(ctx, "tcp", netip.AddrPortFrom(t.Service, 443).String())
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if t.DNS.IsValid() {
		for _, server := range append([]netip.Addr{t.DNS}, t.Pods...) {
			probe(server, func(ctx context.Context) error {
				return resolves(ctx, dial, server, "kubernetes.default.svc."+domain+".", t.Service)
			})
		}
	}
	probes.Wait()
	return failed
}

func persist(ctx context.Context, once func(context.Context) error) error {
	for left := trafficTries; ; left-- {
		try, cancel := context.WithTimeout(ctx, trafficTry)
		err := once(try)
		if err == nil || left == 1 {
			cancel()
			return err
		}
		<-try.Done()
		cancel()
	}
}

func resolves(ctx context.Context, dial nodeapi.DialFunc, server netip.Addr, name string, want netip.Addr) error {
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return dial(ctx, network, netip.AddrPortFrom(server, 53).String())
	}}
	got, err := resolver.LookupNetIP(ctx, "ip", name)
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		// Its own text names a server of the host's, which was not asked.
		if failure.IsTimeout {
			return errors.New("no answer")
		}
		return fmt.Errorf("looking up %s: %s", name, failure.Err)
	}
	if err == nil && !slices.ContainsFunc(got, func(a netip.Addr) bool { return a.Unmap() == want }) {
		return fmt.Errorf("it resolves %s to %s, and not to %s", name, got, want)
	}
	return err
}
