package netboot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/internal/deliver/arming"
	"github.com/rekindle-k8s/rekindle/internal/deliver/pxe"
)

const defaultPort = "8080"

// Listen says where to serve.
type Listen struct {
	// HTTP is an address and a port. If empty, it is the port of artifacts.url on every address.
	HTTP string
	// PXE, if set, is the interface on which to do proxy DHCP and TFTP.
	PXE string
}

// Run serves until ctx is done. Without PXE, it prints the lines that give that job to dnsmasq.
func (s *Server) Run(ctx context.Context, on Listen, dnsmasq io.Writer) error {
	x, err := s.Folder.index()
	if err != nil {
		return err
	}
	published, err := url.Parse(x.ArtifactsURL)
	if err != nil || published.Scheme != "http" {
		published = &url.URL{}
	} else if published.Port() == "" {
		published.Host += ":80"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(on.HTTP, ":"+cmp.Or(published.Port(), defaultPort)))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()
	at, err := reachedAt(listener, on.PXE, published.Hostname())
	if err != nil {
		return err
	}
	stop, err := s.Folder.Armings.Serve()
	if err != nil {
		return err
	}
	defer stop()

	group, ctx := errgroup.WithContext(ctx)
	if on.PXE == "" {
		fmt.Fprint(dnsmasq, pxe.Dnsmasq(at))
		fmt.Fprintf(s.Log, "serving %s at http://%s; to netboot machines, add --pxe INTERFACE, or give your dnsmasq the lines above\n", s.Folder.dir, at)
	} else {
		proxy, err := pxe.Listen(on.PXE, at, s)
		if err != nil {
			return err
		}
		s.exchanges.watched = true
		s.warnOfLoaders(x)
		fmt.Fprintf(s.Log, "serving %s at http://%s, with proxy DHCP and TFTP on %s\n", s.Folder.dir, at, on.PXE)
		group.Go(func() error { return proxy.Serve(ctx) })
	}
	server := &http.Server{
		Handler: s.Handler(), ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		ErrorLog: log.New(s.Log, "", log.Ltime),
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	s.followArmings(ctx)
	return group.Wait()
}

// reachedAt returns the address that machines are told to come to.
func reachedAt(listener net.Listener, link, published string) (netip.AddrPort, error) {
	bound, err := netip.ParseAddrPort(listener.Addr().String())
	if err != nil {
		return bound, err
	}
	address := bound.Addr().Unmap()
	if address.IsUnspecified() {
		address = netip.Addr{}
	}
	if link != "" {
		address, err = pxe.AddressOf(link, address)
	} else if !address.IsValid() {
		address = ownAddress(published)
	}
	return netip.AddrPortFrom(address, bound.Port()), err
}

// ownAddress returns the published one if this host has it, and otherwise the host's first.
func ownAddress(published string) netip.Addr {
	var own []netip.Addr
	addresses, _ := net.InterfaceAddrs() // loopback is left
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			if prefix.Addr().String() == published {
				return prefix.Addr()
			} else if prefix.Addr().Is4() && prefix.Addr().IsGlobalUnicast() {
				own = append(own, prefix.Addr())
			}
		}
	}
	return append(own, netip.AddrFrom4([4]byte{127, 0, 0, 1}))[0]
}

func (s *Server) warnOfLoaders(x *index) {
	arches := map[pxe.Loader]string{pxe.BIOS: "amd64", pxe.UEFIAMD64: "amd64", pxe.UEFIARM64: "arm64"}
	for _, loader := range pxe.Loaders {
		if _, err := s.Loader(loader); err != nil && x.Firstboot[arches[loader]] != "" {
			fmt.Fprintf(s.Log, "warning: %v\n", err)
		}
	}
}

// followArmings logs what "rekindle reimage" and the clock do, until ctx is done. No request
// depends on it: each reads its own arming.
func (s *Server) followArmings(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	pending, taken := map[string]arming.Arming{}, map[string]takenArming{}
	for {
		if all, err := s.Folder.Armings.All(); err != nil {
			s.sayOnce("rekindle", "%v", err)
		} else {
			s.noteArmings(pending, all, time.Now())
			s.noteLeaks(taken, all, time.Now())
		}
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
}

func (s *Server) noteArmings(pending, all map[string]arming.Arming, now time.Time) {
	for _, node := range slices.Sorted(maps.Keys(pending)) {
		a, kept := all[node]
		switch {
		case a.Pending(now):
			continue
		case !kept:
			s.say(node, "its arming was cancelled")
		case !a.Installed:
			s.say(node, "its arming has expired")
		}
		delete(pending, node)
	}
	for _, node := range slices.Sorted(maps.Keys(all)) {
		if a := all[node]; a.Pending(now) && a.Token != pending[node].Token {
			pending[node] = a
			s.say(node, "armed until %s", a.Expires.Local().Format(time.DateTime))
		}
	}
}

// takenArming is one whose config was taken, as last seen.
type takenArming struct {
	arming.Arming
	judged bool
}

// noteLeaks follows each such arming until it is over, cancelled or replaced.
func (s *Server) noteLeaks(taken map[string]takenArming, all map[string]arming.Arming, now time.Time) {
	for node, a := range all {
		if last, known := taken[node]; len(a.Takers) > 0 && (!known || last.Token == a.Token) {
			taken[node] = takenArming{a, last.judged}
		}
	}
	for _, node := range slices.Sorted(maps.Keys(taken)) {
		last := taken[node]
		gone := all[node].Token != last.Token
		if leak := last.Leak(); leak != "" && !last.judged && (gone || last.Over(now)) {
			s.say(node, "warning: %s", leak)
			taken[node] = takenArming{last.Arming, true}
		}
		if gone {
			delete(taken, node)
		}
	}
}
