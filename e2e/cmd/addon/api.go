package main

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"
	"time"
)

const (
	apiPath   = "/apis/greetings.example.com/v1"
	discovery = `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "greetings.example.com/v1", "resources": []}`
)

// serveAPI learns whom to trust from the cluster, as the Kubernetes API server library does, and
// greets the user whom the aggregator names. $TLS_PEM holds its certificate and key.
func serveAPI() error {
	var settings struct{ Data map[string]string }
	for tick := time.Tick(time.Second); ; <-tick {
		var err error
		if settings, err = get[struct{ Data map[string]string }]("/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication"); err == nil {
			break
		}
		log.Print(err)
	}
	var proxies, headers []string
	pem := []byte(os.Getenv("TLS_PEM"))
	cert, err := tls.X509KeyPair(pem, pem)
	if err := errors.Join(err,
		json.Unmarshal([]byte(settings.Data["requestheader-allowed-names"]), &proxies),
		json.Unmarshal([]byte(settings.Data["requestheader-username-headers"]), &headers),
	); err != nil {
		return err
	}

	routes := http.NewServeMux()
	routes.HandleFunc(apiPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, discovery)
	})
	routes.HandleFunc(apiPath+"/hello", func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(proxies, r.TLS.PeerCertificates[0].Subject.CommonName) {
			http.Error(w, "not an allowed proxy", http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, "hello ", r.Header.Get(headers[0]))
	})
	server := http.Server{Addr: ":8443", Handler: routes, TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{cert},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    pool([]byte(settings.Data["requestheader-client-ca-file"])),
	}}
	return server.ListenAndServeTLS("", "")
}
