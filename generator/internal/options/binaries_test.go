package options

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// run returns what a real program prints, and whether it succeeds.
func run(t *testing.T, program string, args ...string) (string, bool) {
	t.Helper()
	variable := "REKINDLE_KUBE_BIN"
	if program == "etcd" {
		variable = "REKINDLE_ETCD_BIN"
	}
	bin := os.Getenv(variable)
	if bin == "" && os.Getenv("CI") == "true" {
		t.Fatalf("%s is not set; run make test", variable)
	} else if bin == "" {
		t.Skipf("%s is not set; make test sets it", variable)
	}
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, program), args...)
	cmd.Env = []string{}
	out, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	return string(out), err == nil
}

func newChecker(program string) *checker {
	kubernetes, etcd := releases(&spec.Cluster{Kubernetes: spec.Kubernetes{Version: spec.Version{Major: 1, Minor: 34}}})
	if program == "etcd" {
		return &checker{release: etcd, judged: map[mention]bool{}}
	}
	return &checker{release: kubernetes, judged: map[mention]bool{}}
}

func TestFlagValuesAreJudgedAsTheProgramsDo(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		program, flag string
		values        []string
	}{
		{"kube-proxy", "masquerade-all", []string{"T", "0", "yes", ""}},
		{"kube-proxy", "conntrack-min", []string{"-1", "0x10", "2147483648", "1.0"}},
		{"kube-proxy", "kube-api-qps", []string{"1e3", "fast"}},
		{"kube-proxy", "config-sync-period", []string{"0", "1.5h", "1", "1d"}},
		{"kube-proxy", "log-text-info-buffer-size", []string{"1Mi", "1e3", "1MB"}},
		{"kube-proxy", "bind-address", []string{"::1", "localhost"}},
		{"kube-proxy", "metrics-bind-address", []string{"", "0.0.0.0", "[::]:1", ":1", "localhost:1"}},
		{"kube-apiserver", "service-node-port-range", []string{"80", "80-90", "80+10", "90-80", "1-65536", "80:90"}},
		{"etcd", "max-wals", []string{"0", "-1"}},
		{"etcd", "quota-backend-bytes", []string{"8589934592", "8e9", "8_000"}},
		{"etcd", "max-concurrent-streams", []string{"4294967295", "4294967296"}},
		{"etcd", "listen-client-http-urls", []string{"http://[::1]:1,https://a:2", "unix:///run/a", "http://a", "a:1", "http://a:1/b"}},
	} {
		for _, text := range test.values {
			ch := newChecker(test.program)
			ch.flag(test.program, spec.Arg{Name: test.flag, Value: text})
			// With --version, a program exits as soon as it has parsed its arguments.
			if out, ok := run(t, test.program, "--"+test.flag+"="+text, "--version"); ok == ch.findings.HasErrors() {
				t.Errorf("%s --%s=%s: the check finds %v, and the program says: %.200s", test.program, test.flag, text, ch.findings, out)
			}
		}
	}
}

func TestSettingValuesAreJudgedAsTheKubeletDoes(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.json")
	for _, text := range []string{
		`podsPerCore: 2.0`, `podsPerCore: 2.5`, `podsPerCore: "2"`, `podsPerCore: 2147483648`, `podsPerCore: null`,
		`failSwapOn: "false"`, `memoryThrottlingFactor: 1`, `syncFrequency: 1m`, `syncFrequency: 0`, `syncFrequency: 1d`,
		`kubeReserved: {cpu: 1}`, `kubeReserved: {cpu: "1"}`, `kubeReserved: [cpu]`, `clusterDNS: 10.0.0.1`, `memorySwap: LimitedSwap`,
		`logging: {flushFrequency: 5000}`, `logging: {flushFrequency: 5s}`, `logging: {verbosity: -1}`,
		`reservedMemory: [{limits: {memory: 1.5}}]`, `reservedMemory: [{limits: {memory: 1GB}}]`,
	} {
		config := value(t, text)
		ch := newChecker("kubelet")
		ch.fields("", config)

		plain := config.PlainMap()
		plain["apiVersion"], plain["kind"] = "kubelet.config.k8s.io/v1beta1", "KubeletConfiguration"
		data, err := json.Marshal(plain)
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		// The negative count stops the kubelet once it has read the file.
		out, _ := run(t, "kubelet", "--config="+path, "--max-pods=-1")
		if strings.Contains(out, "failed to decode") != ch.findings.HasErrors() {
			t.Errorf("%s: the check finds %v, and the kubelet says: %s", text, ch.findings, out)
		}
	}
}
