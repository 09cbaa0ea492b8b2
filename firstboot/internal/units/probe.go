package units

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"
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

// ListenProbe returns a probe that passes if a TCP port is taken. It makes no connection, which a
// proxy would pass on.
func ListenProbe(address netip.AddrPort) func(context.Context) error {
	return func(context.Context) error {
		sockets, err := os.ReadFile("/proc/net/tcp")
		if err != nil {
			return err
		}
		ip := address.Addr().As4()
		if !strings.Contains(string(sockets), fmt.Sprintf(" %08X:%04X 00000000:0000 0A ", binary.NativeEndian.Uint32(ip[:]), address.Port())) {
			return fmt.Errorf("nothing listens on %s", address)
		}
		return nil
	}
}
