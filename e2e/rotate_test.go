//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// rotationGap is the longest that a client may go without an answer while keys are rotated.
const rotationGap = 10 * time.Second

const legacyToken = `{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token,
  metadata: {name: legacy, annotations: {kubernetes.io/service-account.name: default}}}`

// users are a client, a writer and a pod, which all go on while keys are rotated.
type users struct {
	client *scenario.Caller
	writer *scenario.Writer
	pod    *scenario.PodClient
}

func startUsers(c *scenario.Cluster, podNode string) users {
	return users{pod: c.UseAPIFromPod(podNode), client: c.UseAPI(), writer: c.WriteEvery(200*time.Millisecond, c.ControlPlanes()...)}
}

func (u users) undisturbed(c *scenario.Cluster) {
	c.T.Helper()
	if client, pod := u.client.Gap(), c.KeptAccess(u.pod); max(client, pod) > rotationGap {
		c.T.Errorf("the client went without an answer for %s, and the pod for %s", client, pod)
	}
	c.Writing(u.writer)
	c.Intact(u.writer, c.ControlPlanes()...)
}

func startRotate(c *scenario.Cluster, args ...string) *scenario.Command {
	c.T.Helper()
	c.Logf("rotate %s", strings.Join(args, " "))
	return c.Background(append([]string{"rotate", "--yes", "--timeout", scenario.Patience.String()}, args...)...)
}

// inPhase waits until a node tries the plan of a phase, while a command runs.
func inPhase(c *scenario.Cluster, rotate *scenario.Command, phase pki.Phase, name string) {
	c.T.Helper()
	c.Within(2*scenario.Patience, fmt.Sprintf("%s is in its turn of the phase %s", name, phase), func(ctx context.Context) error {
		if rotate.Ended() {
			c.T.Fatalf("rotate has ended:\n%s", rotate.Wait())
		}
		// A node in its trial reports the keys that it would go back to.
		p, err := c.PlanOf(ctx, name)
		if err == nil && (p.Trial.IsZero() || (pki.Stage{Step: p.Versions.Keys.Step + 1}).Phase() != phase) {
			return fmt.Errorf("it has %+v", p)
		}
		return err
	})
}

// interruptEach ends the command in each phase, by Ctrl-C or by killing it, and returns its last run.
func interruptEach(c *scenario.Cluster, args []string, interrupted func(pki.Phase)) *scenario.Command {
	c.T.Helper()
	for i, phase := range pki.Phases {
		rotate := startRotate(c, args...)
		if inPhase(c, rotate, phase, c.ControlPlanes()[i]); i%2 == 0 {
			rotate.Kill()
		} else {
			c.Must(scenario.Contains(rotate.Interrupt().Stderr, "`rekindle rotate` goes on"))
		}
		c.Says("status", fmt.Sprintf("is at the phase %q", phase))
		interrupted(phase)
	}
	return startRotate(c, args...)
}

// keepFiles returns a function that puts the secrets file and the lock file back as they are now.
func keepFiles(c *scenario.Cluster) (putBack func()) {
	files := map[string][]byte{}
	for _, name := range []string{"cluster.secrets", "cluster.lock"} {
		var err error
		files[name], err = os.ReadFile(filepath.Join(c.Site.Dir, name))
		c.Must(err)
	}
	return func() {
		for name, content := range files {
			c.WriteFile(name+".kept", string(content))
			c.Must(os.Rename(filepath.Join(c.Site.Dir, name+".kept"), filepath.Join(c.Site.Dir, name)))
		}
	}
}

// A caller is whoever shows a certificate or a token. It verifies no server, as a thief would not.
type caller struct {
	cert  tls.Certificate
	token string
}

func callerOf(c *scenario.Cluster, ca pki.Chain) caller {
	cert, err := scenario.ClientOf(ca, "system:masters")
	c.Must(err)
	return caller{cert: cert}
}

var errRefused = errors.New("refused")

// get returns nil if a server knows who calls, whether or not it allows the call.
func (who caller) get(c *scenario.Cluster, node string, port uint16, path string) error {
	config := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &who.cert, nil }}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DialContext: c.Lab.Dial, TLSClientConfig: config, DisableKeepAlives: true}}
	req, err := http.NewRequestWithContext(c.T.Context(), http.MethodGet, "https://"+netip.AddrPortFrom(c.Address(node), port).String()+path, nil)
	c.Must(err)
	if who.token != "" {
		req.Header.Set("Authorization", "Bearer "+who.token)
	}
	resp, err := client.Do(req)
	if err != nil {
		if strings.Contains(err.Error(), "remote error: tls:") || strings.Contains(err.Error(), "connection reset") {
			return errRefused
		}
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized {
		return errRefused
	}
	return nil
}

// A door is a port of some nodes, and somebody whom it lets in.
type door struct {
	what  string
	who   caller
	nodes []string
	port  uint16
	path  string
}

// require checks that each door gives this result on each of its nodes.
func require(c *scenario.Cluster, want error, doors ...door) {
	c.T.Helper()
	for _, d := range doors {
		for _, node := range d.nodes {
			if got := d.who.get(c, node, d.port, d.path); !errors.Is(got, want) {
				c.T.Errorf("%s on %s: got %v, want %v", d.what, node, got, want)
			}
		}
	}
}

func caDoors(c *scenario.Cluster, kubelets []string) []door {
	secrets, planes := c.Secrets(), c.ControlPlanes()
	return []door{
		{"a certificate at the API", callerOf(c, secrets.KubernetesCA), planes, plan.APIServerPort, "/api"},
		{"a certificate at the kubelet", callerOf(c, secrets.KubernetesCA), kubelets, plan.KubeletPort, "/pods"},
		{"a certificate at etcd", callerOf(c, secrets.EtcdCA), planes, plan.EtcdClientPort, "/version"},
		{"a certificate at etcd's peer port", callerOf(c, secrets.EtcdCA), planes, plan.EtcdPeerPort, "/version"},
	}
}

func tokenDoors(c *scenario.Cluster) []door {
	c.T.Helper()
	var stored string
	c.Eventually("the Secret has a token", func(ctx context.Context) (err error) {
		stored, err = c.TryKubectl(ctx, "get", "secret", "legacy", "-o", "go-template={{.data.token | base64decode}}")
		return errors.Join(err, scenario.Contains(stored, "eyJ"))
	})
	return []door{
		{"a bound token", caller{token: strings.TrimSpace(c.Kubectl("create", "token", "default", "--duration=24h"))}, c.ControlPlanes(), plan.APIServerPort, "/api"},
		{"a Secret's token", caller{token: stored}, c.ControlPlanes(), plan.APIServerPort, "/api"},
	}
}

// onlyKey requires that etcd's database file has Secrets under one key, and no trace of any under another.
func onlyKey(c *scenario.Cluster, name string) {
	c.T.Helper()
	const prefix = "k8s:enc:secretbox:v1:"
	for _, member := range c.ControlPlanes() {
		file, err := os.ReadFile(c.Machine(member).Path(plan.EtcdDataDir + "/member/snap/db"))
		c.Must(err)
		if all, under := bytes.Count(file, []byte(prefix)), bytes.Count(file, []byte(prefix+name+":")); under == 0 || under != all {
			c.T.Errorf("%s holds %d Secrets, of which %d are under %s", member, all, under, name)
		}
	}
}

// onlyTodaysCAs looks at whom extension API servers are told to trust.
func onlyTodaysCAs(c *scenario.Cluster) {
	c.T.Helper()
	secrets := c.Secrets()
	c.Eventually("extension API servers trust only today's CAs", func(ctx context.Context) error {
		out, err := c.TryKubectl(ctx, "-n", "kube-system", "get", "configmap", "extension-apiserver-authentication", "-o", "jsonpath={.data}")
		var data map[string]string
		if err := errors.Join(err, json.Unmarshal([]byte(out), &data)); err != nil {
			return err
		}
		if data["client-ca-file"] != secrets.KubernetesCA.Bundle()+secrets.RootCA.Bundle() || data["requestheader-client-ca-file"] != secrets.FrontProxyCA.Bundle() {
			return errors.New(out)
		}
		return nil
	})
}

func secretSays(c *scenario.Cluster, want string) {
	c.T.Helper()
	c.Eventually("the Secret says "+want, func(ctx context.Context) error {
		got, err := c.TryKubectl(ctx, "get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}")
		return errors.Join(err, scenario.Contains(got, want))
	})
}

func storeSecrets(c *scenario.Cluster) {
	c.Kubectl("create", "secret", "generic", "kept", "--from-literal=word=before")
	c.WriteFile("legacy.yaml", legacyToken)
	c.Kubectl("apply", "-f", "legacy.yaml")
}

// TestRotate replaces each kind of key in a cluster that the last release has founded.
func TestRotate(t *testing.T) {
	c, upgradeRekindle := startWithLastRelease(t, threePlanesOneWorker)
	lastReleases := c.KeepConfig("cp-3")
	storeSecrets(c)
	c.Rekindle("snapshot", "before.db")
	upgradeRekindle()
	c.Refuses("rotate ca --yes", "more than the keys", "rekindle apply")
	c.Apply(0, "rollout 1 is done")
	c.Generate()
	var firstDay []scenario.Config
	for _, name := range c.Names() {
		firstDay = append(firstDay, c.KeepConfig(name))
	}
	u := startUsers(c, "cp-1")
	oldTokens, oldCerts := tokenDoors(c), caDoors(c, c.Names())
	require(c, nil, append(oldTokens, oldCerts...)...)

	c.Step("the encryption key, with a node off", func(c *scenario.Cluster) {
		c.PowerOff("w-1")
		c.Must(scenario.Contains(c.Rekindle("rotate", "encryption-key", "--dry-run"), "cp-1, cp-2, cp-3: restarts kube-apiserver", "w-1 is not running"))
		c.Ends(interruptEach(c, []string{"encryption-key", "--without", "w-1"}, func(phase pki.Phase) {
			if phase == pki.TrustPhase {
				c.Rekindle("wait", "--for", "rollout")
				c.Refuses("rotate --yes --timeout 10s", "w-1 holds up the rotation", "--without w-1")
				c.Refuses("rotate ca --yes", "the encryption key is not done")
			}
		}), 0, "The rotation of the encryption key is done", "Left out: w-1")
		onlyKey(c, "key2")
		secretSays(c, "before")
		u.undisturbed(c)
		c.Boot("w-1")
		c.RunPlan(5, "w-1")
	})

	c.Step("the service-account key, finished from an older clone", func(c *scenario.Cluster) {
		var colleague func()
		c.Ends(interruptEach(c, []string{"service-account"}, func(phase pki.Phase) {
			if phase == pki.TrustPhase {
				colleague = keepFiles(c)
			} else {
				colleague()
			}
		}), 0, "The rotation of the service-account key is done")
		require(c, errRefused, oldTokens...)
		require(c, nil, tokenDoors(c)...)
		u.undisturbed(c)
	})

	c.Step("the CAs, with a power cut", func(c *scenario.Cluster) {
		c.Ends(interruptEach(c, []string{"ca"}, func(phase pki.Phase) {
			if phase == pki.UsePhase {
				c.PowerOff("cp-2")
				c.Boot("cp-2")
			}
		}), 0, "The rotation of the CAs is done", "default/client")
		require(c, errRefused, oldCerts...)
		require(c, nil, caDoors(c, c.Names())...)
		onlyTodaysCAs(c)
		u.undisturbed(c)
		c.Deploy("web", 1, "w-1")
		c.Reaches("web", "web")
		c.Says("doctor", "no faults")
	})

	c.Step("first-day configs rejoin", func(c *scenario.Cluster) {
		c.ReimageFrom(lastReleases)
		c.ReimageFrom(firstDay[3])
		c.RunPlan(11, "cp-3", "w-1")
		c.Voters(c.ControlPlanes()...)
		require(c, errRefused, append(oldTokens, oldCerts...)...)
		c.Intact(u.writer, c.ControlPlanes()...)
		c.Kubectl("patch", "secret", "kept", "-p", `{"stringData": {"word": "after"}}`)
		c.Rekindle("snapshot", "after.db")
	})

	u.writer.Pause()
	for _, word := range []string{"before", "after"} {
		c.Check("every machine is lost, and the snapshot from "+word+" restores", func(c *scenario.Cluster) {
			c.PowerOff(c.Names()...)
			for _, config := range firstDay {
				c.ReimageFrom(config)
			}
			c.Joined()
			c.Refuses("doctor", "keys that were retired", "rekindle recover")
			c.Refuses("apply --yes", "keys that were retired")
			c.Recover("--snapshot", word+".db")
			c.Wait()
			secretSays(c, word)
			require(c, nil, tokenDoors(c)...)
			require(c, errRefused, append(oldTokens, oldCerts...)...)
			onlyKey(c, "key2")
			onlyTodaysCAs(c)
			c.Apply(0)
			c.Says("doctor", "no faults")
		})
	}
}
