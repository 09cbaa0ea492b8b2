package units

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const probeTimeout = 5 * time.Second

// HTTPProbe returns a probe of a health endpoint. roots verifies one that uses TLS.
func HTTPProbe(url string, roots *x509.CertPool) func(context.Context) error {
	client := &http.Client{
		Timeout:   probeTimeout,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}},
	}
	return func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<16))
		if err != nil || resp.StatusCode == http.StatusOK {
			return err
		}
		// Kubernetes' components list their checks, and mark the failing ones.
		var failing []string
		for line := range strings.Lines(string(body)) {
			if check, failed := strings.CutPrefix(line, "[-]"); failed {
				failing = append(failing, strings.TrimSuffix(strings.TrimSpace(check), ": reason withheld"))
			}
		}
		if failing != nil {
			return errors.New(tidy(strings.Join(failing, ", ")))
		}
		return fmt.Errorf("%s answered %s", url, resp.Status)
	}
}

// DialProbe returns a probe that passes if something listens at an address.
func DialProbe(network, address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// ListenProbe returns a probe that passes if something listens on an IPv4 address and TCP port. It
// makes no connection, which a proxy would pass on, and does not read /proc/net/tcp, for which the
// kernel walks its whole table of connections. With SO_REUSEADDR only a listener refuses the bind,
// and the bind keeps nobody from listening.
func ListenProbe(address netip.AddrPort) func(context.Context) error {
	return func(context.Context) error {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
			return err
		}
		err = unix.Bind(fd, &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())})
		if errors.Is(err, unix.EADDRINUSE) {
			return nil
		}
		return cmp.Or(err, fmt.Errorf("nothing listens on %s", address))
	}
}
