package scenario

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	certificatesv1 "k8s.io/client-go/kubernetes/typed/certificates/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/rekindle-k8s/rekindle/e2e/lab"
	"github.com/rekindle-k8s/rekindle/e2e/parts"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// Kube holds clients of the Kubernetes API. Config makes those of other groups.
type Kube struct {
	Config       *rest.Config
	Core         *corev1.CoreV1Client
	Apps         *appsv1.AppsV1Client
	Certificates *certificatesv1.CertificatesV1Client
}

// Kube returns an administrator's clients. Each request goes to the first of
// these nodes, or of all control-plane nodes, that is on and accepts it.
func (c *Cluster) Kube(names ...string) Kube {
	c.T.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig())
	c.Must(err)
	return c.kube(config.TLSClientConfig, names)
}

// KubeAs is Kube for the holder of a certificate and key, in PEM.
func (c *Cluster) KubeAs(pem []byte, names ...string) Kube {
	c.T.Helper()
	return c.kube(rest.TLSClientConfig{CAData: []byte(c.Secrets().KubernetesCA.Bundle()), CertData: pem, KeyData: pem}, names)
}

func (c *Cluster) kube(credentials rest.TLSClientConfig, names []string) Kube {
	c.T.Helper()
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: credentials})
	c.Must(err)
	config := &rest.Config{
		Host: "https://127.0.0.1", // in every API server's certificate
		QPS:  -1,
		Transport: &http.Transport{
			TLSClientConfig: tlsConfig,
			// A connection that is kept could be to a machine that has lost power.
			DisableKeepAlives:     true,
			TLSHandshakeTimeout:   attemptTimeout,
			ResponseHeaderTimeout: time.Minute,
			DialContext:           func(ctx context.Context, _, _ string) (net.Conn, error) { return c.dialAPI(ctx, names) },
		},
	}
	return Kube{
		Config:       config,
		Core:         corev1.NewForConfigOrDie(config),
		Apps:         appsv1.NewForConfigOrDie(config),
		Certificates: certificatesv1.NewForConfigOrDie(config),
	}
}

// ControlPlanes returns the declared control-plane nodes.
func (c *Cluster) ControlPlanes() (names []string) {
	for _, n := range c.Site.Nodes() {
		if slices.Contains(n.Roles, string(pki.ControlPlane)) {
			names = append(names, n.Name)
		}
	}
	return names
}

func (c *Cluster) dialAPI(ctx context.Context, names []string) (net.Conn, error) {
	if len(names) == 0 {
		names = c.ControlPlanes()
	}
	errs := []error{errors.New("no API server answers")}
	for _, name := range names {
		emulated := slices.ContainsFunc(c.Lab.VMs(), func(vm *lab.VM) bool { return vm.Hardware().Name == name })
		if m := c.Site.Machine(name); !emulated && (m == nil || !m.On()) {
			continue
		}
		conn, err := c.dial(ctx, "tcp", netip.AddrPortFrom(c.Address(name), plan.APIServerPort).String())
		if err == nil {
			return conn, nil
		}
		errs = append(errs, err)
	}
	return nil, errors.Join(errs...)
}

// dial gives up soon: on the lab's network, silence means a machine that is off.
func (c *Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return c.Lab.Dial(ctx, network, address)
}

// Kubeconfig returns the path of what "rekindle kubeconfig" printed. It is issued again after a rotation of the CA.
func (c *Cluster) Kubeconfig() string {
	c.T.Helper()
	path := filepath.Join(c.Site.Dir, "kubeconfig")
	kept, err := os.ReadFile(path)
	if secrets, unreadable := c.secrets(); err != nil ||
		unreadable == nil && !bytes.Contains(kept, base64.StdEncoding.AppendEncode(nil, []byte(secrets.KubernetesCA.Bundle()))) {
		c.WriteFile("kubeconfig", c.Rekindle("kubeconfig"))
	}
	return path
}

// TryKubectl runs kubectl in the cluster file's folder, against the API server that
// Kube would use, and returns its standard output.
func (c *Cluster) TryKubectl(ctx context.Context, args ...string) (string, error) {
	c.T.Helper()
	bin, err := parts.Kubernetes(ctx, parts.KubernetesVersion)
	if err != nil {
		return "", err
	}
	conn, err := c.dialAPI(ctx, nil)
	if err != nil {
		return "", err
	}
	conn.Close()
	flags := []string{"--kubeconfig", c.Kubeconfig(), "--server", "https://" + conn.RemoteAddr().String(), "--cache-dir", ".kube"}
	cmd := c.Lab.Command(ctx, filepath.Join(bin, "kubectl"), append(flags, args...)...)
	cmd.Dir = c.Site.Dir
	r := c.result(cmd)
	if r.Exit != 0 {
		return r.Stdout, fmt.Errorf("kubectl %s: exit status %d: %s", strings.Join(args, " "), r.Exit, r)
	}
	return r.Stdout, nil
}

// Kubectl is TryKubectl for a command that must succeed.
func (c *Cluster) Kubectl(args ...string) string {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), Patience)
	defer cancel()
	out, err := c.TryKubectl(ctx, args...)
	c.Must(err)
	return out
}
