package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekindle-k8s/rekindle/profiles"
)

// stoppers gives each program arguments with which it applies its gates, logs its flags and then
// exits, before it opens a port or touches the host. scratch is an empty folder.
func stoppers(scratch string) map[string][]string {
	missing := filepath.Join(scratch, "missing")
	return map[string][]string{
		"kube-apiserver":          {"--service-cluster-ip-range=none", "--cert-dir=" + scratch},
		"kube-controller-manager": {"--controllers=none", "--kubeconfig=" + missing},
		"kube-scheduler":          {"--config=" + missing, "--secure-port=0"},
		"kube-proxy":              {"--write-config-to=" + filepath.Join(scratch, "proxy.yaml"), "--kubeconfig=" + missing},
		"kubelet":                 {"--max-pods=-1", "--root-dir=" + scratch, "--kubeconfig=" + missing},
	}
}

// kubernetesOptions asks a release's real binaries for their flags and gates.
func kubernetesOptions(ctx context.Context, bin string) (*profiles.Options, error) {
	scratch, err := os.MkdirTemp("", "maketables")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	scheduler := program(filepath.Join(bin, "kube-scheduler"))
	version, err := scheduler.version(ctx)
	if err != nil {
		return nil, err
	}
	options := &profiles.Options{Version: version, Flags: map[string]profiles.Table[profiles.Type]{}}
	for name, stop := range stoppers(scratch) {
		flags, err := binaryFlags(ctx, program(filepath.Join(bin, name)), stop)
		if err != nil {
			return nil, err
		}
		options.Flags[name] = profiles.Table[profiles.Type]{Source: "the " + name + " " + version + " binary", Complete: true, Entries: flags}
	}
	gates, err := binaryGates(ctx, scheduler, scratch)
	if err == nil {
		err = addUnscheduled(ctx, program(filepath.Join(bin, "kube-controller-manager")), gates)
	}
	options.Gates = profiles.Table[profiles.Gate]{Source: "the kube-scheduler " + version + " binary", Complete: true, Entries: gates}
	return options, err
}

var (
	loggedFlag = regexp.MustCompile(`\] FLAG: --([^=]+)=`)
	helpFlag   = regexp.MustCompile(`(?m)^(?:  -\w, |      )--([a-z0-9_-]+)(?: (\S+))?(?:  |$)`)
)

// pflagType turns a type as help and the reference print it into ours.
func pflagType(printed string) profiles.Type {
	switch printed {
	case "":
		return "bool"
	case "int32", "uint32", "duration", "quantity", "ip", "portRange":
		return profiles.Type(printed)
	case "int", "uint":
		return profiles.Type(printed + "64")
	case "float", "float32":
		return "float"
	case "Level":
		return "uint32"
	case "ipport":
		return "ipPort"
	}
	return "string"
}

// binaryFlags takes the names from the program's log, which unlike its help has the hidden ones.
func binaryFlags(ctx context.Context, p program, stop []string) (map[string]profiles.Type, error) {
	log, _, err := p.run(ctx, append([]string{"-v=1"}, stop...)...)
	if err != nil {
		return nil, err
	}
	help, _, err := p.run(ctx, "--help")
	if err != nil {
		return nil, err
	}
	listed := map[string]profiles.Type{}
	for _, m := range helpFlag.FindAllStringSubmatch(help, -1) {
		listed[m[1]] = pflagType(m[2])
	}
	flags := map[string]profiles.Type{}
	for _, name := range matches(loggedFlag, log) {
		if flags[name] = listed[name]; flags[name] == "" {
			if flags[name], err = p.flagType(ctx, name, "--help"); err != nil {
				return nil, fmt.Errorf("%s --%s: %w", p, name, err)
			}
		}
	}
	if len(flags) == 0 {
		return nil, fmt.Errorf("%s logged no flags:\n%s", p, log)
	}
	return flags, nil
}

var (
	gateMetric = regexp.MustCompile(`(?m)^kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} ([01])$`)
	lockedGate = regexp.MustCompile(`cannot set feature gate (\w+) to`)
)

// binaryGates takes the gates from a metric, since help leaves out the stable and deprecated ones.
// It then sets each against its default, and the locked ones complain.
func binaryGates(ctx context.Context, scheduler program, scratch string) (map[string]profiles.Gate, error) {
	metrics, err := schedulerMetrics(ctx, scheduler, scratch)
	if err != nil {
		return nil, err
	}
	gates := map[string]profiles.Gate{}
	for _, m := range gateMetric.FindAllStringSubmatch(metrics, -1) {
		gates[m[1]] = profiles.Gate{Stage: stage(m[2]), Default: m[3] == "1"}
	}
	flipped := gatesArg(gates, func(g profiles.Gate) bool { return !g.Default })
	out, _, err := scheduler.run(ctx, append(stoppers(scratch)["kube-scheduler"], flipped)...)
	if err != nil {
		return nil, err
	}
	locked := matches(lockedGate, out)
	if len(locked) == 0 {
		return nil, fmt.Errorf("%s named no locked gate among %d:\n%s", scheduler, len(gates), out)
	}
	for _, name := range locked {
		gate := gates[name]
		gate.Locked = true
		gates[name] = gate
	}
	return gates, nil
}

var helpGate = regexp.MustCompile(`(\w+)=true\|false \((\w+) - default=(true|false)\)`)

// addUnscheduled adds the gates that another program's help lists, and that the scheduler lacks.
func addUnscheduled(ctx context.Context, other program, gates map[string]profiles.Gate) error {
	help, _, err := other.run(ctx, "--help")
	for _, m := range helpGate.FindAllStringSubmatch(help, -1) {
		if _, known := gates[m[1]]; !known {
			gates[m[1]] = profiles.Gate{Stage: stage(m[2]), Default: m[3] == "true", NotInScheduler: true}
		}
	}
	return err
}

// gatesArg returns an argument that sets every gate.
func gatesArg(gates map[string]profiles.Gate, value func(profiles.Gate) bool) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		pairs = append(pairs, name+"="+strconv.FormatBool(value(gates[name])))
	}
	return "--feature-gates=" + strings.Join(pairs, ",")
}

// schedulerMetrics runs the one component that serves metrics with neither etcd nor root. It stays
// on loopback, and its API server is a stand-in that has nothing.
func schedulerMetrics(ctx context.Context, scheduler program, scratch string) (string, error) {
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := free.Addr().(*net.TCPAddr)
	if err := free.Close(); err != nil {
		return "", err
	}

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var log strings.Builder
	cmd := scheduler.command(ctx, "--master="+api.URL, "--leader-elect=false", "--cert-dir="+scratch,
		"--bind-address=127.0.0.1", "--secure-port="+strconv.Itoa(address.Port), "--authorization-always-allow-paths=/metrics")
	cmd.Stderr = &log
	if err := cmd.Start(); err != nil {
		return "", err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		metrics, err := scrape(ctx, "https://"+address.String()+"/metrics", filepath.Join(scratch, "kube-scheduler.crt"))
		if err == nil {
			cancel()
			<-exited
			return metrics, nil
		}
		select {
		case exit := <-exited:
			return "", fmt.Errorf("reading the metrics of %s: %w\n%s", scheduler, errors.Join(err, exit), &log)
		case <-time.After(50 * time.Millisecond):
		}
	}
}

func scrape(ctx context.Context, url, certFile string) (string, error) {
	cert, err := os.ReadFile(certFile)
	if err != nil {
		return "", err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && !gateMetric.Match(body) {
		err = fmt.Errorf("%s: no gates in the answer (%s)", url, response.Status)
	}
	return string(body), err
}
