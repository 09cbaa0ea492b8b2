package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// call finds the API as client-go does in a pod. client-go itself would make the image, which
// every node pulls, five times as large.
func call(method, path string, body []byte) ([]byte, error) {
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	if err != nil {
		return nil, err
	}
	token, err := os.ReadFile(serviceAccount + "token")
	if err != nil {
		return nil, err
	}
	server := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	req, err := http.NewRequest(method, "https://"+server+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+string(token))
	req.Header.Set("Content-Type", "application/merge-patch+json")
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: pool(ca)}, DisableKeepAlives: true,
	}}
	resp, err := client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, resp.Status, answer)
	}
	return answer, err
}

func pool(pem []byte) *x509.CertPool {
	certs := x509.NewCertPool()
	certs.AppendCertsFromPEM(pem)
	return certs
}

func get[T any](path string) (object T, err error) {
	text, err := call(http.MethodGet, path, nil)
	if err == nil {
		err = json.Unmarshal(text, &object)
	}
	return object, err
}

func patch(path string, change node) error {
	body, err := json.Marshal(change)
	if err == nil {
		_, err = call(http.MethodPatch, path, body)
	}
	return err
}

type node struct {
	Metadata struct {
		Name            string            `json:"name,omitzero"`
		ResourceVersion string            `json:"resourceVersion,omitzero"`
		Annotations     map[string]string `json:"annotations,omitzero"`
	} `json:"metadata"`
	Spec struct {
		PodCIDR    netip.Prefix        `json:"podCIDR,omitzero"`
		ProviderID string              `json:"providerID,omitzero"`
		Taints     []map[string]string `json:"taints,omitzero"`
	} `json:"spec"`
	Status struct {
		Addresses []address `json:"addresses,omitzero"`
	} `json:"status"`
}

type address struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

func listNodes() ([]node, error) {
	list, err := get[struct{ Items []node }]("/api/v1/nodes")
	return list.Items, err
}
