package plan

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// Transport returns the way to servers outside the cluster: through the proxy, and with the trusted CAs.
func (s Sources) Transport() *http.Transport {
	proxy := (&httpproxy.Config{HTTPProxy: s.Proxy.HTTP, HTTPSProxy: s.Proxy.HTTPS, NoProxy: s.Proxy.NoProxy}).ProxyFunc()
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.TrustedCAs != "" {
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM([]byte(s.TrustedCAs))
	}
	return &http.Transport{
		Proxy:              func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
		DialContext:        (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:    config,
		DisableCompression: true, // a digest covers an archive's compressed bytes
		ReadBufferSize:     1 << 16,
	}
}
