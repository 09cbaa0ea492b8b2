package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// client treats its files as Kubernetes' client libraries do: it reads the CA once, and the token once a minute.
// Each answer on port 8080 has the calls that worked and those that were refused, and the longest gap in
// seconds since the last answer.
func client() error {
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	api := http.Client{Timeout: time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	url := "https://" + net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")) + "/api"

	var mu sync.Mutex
	var worked, refused int
	var gap time.Duration
	last := time.Now()
	go func() {
		var token []byte
		var read time.Time
		for range time.Tick(250 * time.Millisecond) {
			if time.Since(read) > time.Minute {
				token, _ = os.ReadFile(serviceAccount + "token") // the API then refuses
				read = time.Now()
			}
			status, err := call(&api, url, token)
			_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
			mu.Lock()
			if status == http.StatusOK {
				worked, gap, last = worked+1, max(gap, time.Since(last)), time.Now()
			} else if untrusted || status == http.StatusUnauthorized {
				refused++
				log.Print(status, err)
			}
			mu.Unlock()
		}
	}()
	return http.ListenAndServe(":8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(w, worked, refused, max(gap, time.Since(last)).Seconds())
		gap = 0
	}))
}

func call(api *http.Client, url string, token []byte) (status int, err error) {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	resp, err := api.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}
