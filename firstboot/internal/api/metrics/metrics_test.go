package metrics

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func sick() Facts {
	now := time.Unix(1_900_000_000, 0)
	return Facts{
		Status: nodeapi.Status{
			Time: now, Started: now.Add(-time.Hour), Steps: []nodeapi.Step{{Name: nodeapi.StepHost, Done: true}, {Name: nodeapi.StepEtcd}, {Name: nodeapi.StepReady}},
			Etcd: &nodeapi.EtcdState{Leader: true}, Backups: &nodeapi.Backups{OnDisk: now.Add(-time.Minute), Uploads: true},
		},
		Certificates: []nodeapi.Certificate{{Path: "/a.pem", NotAfter: now, Overdue: now.Add(-time.Second)}},
		Snapshots:    &plan.Snapshots{Every: time.Minute}, Rollout: nodeapi.RolloutStopped, Policy: nodeapi.PolicyNoEnforcer,
	}
}

func TestASickNodeSaysSo(t *testing.T) {
	text := sick().Text()
	for _, line := range []string{
		"joined 0", `failing_step{step="etcd"} 1`, `etcd_role{role="none"} 1`, `rollout_state{state="stopped"} 1`,
		`backup_age_seconds{place="node"} 60`, `backup_age_seconds{place="bucket"} 3600`, `certificate_expiry_timestamp_seconds{path="/a.pem"} 1900000000`,
	} {
		if !strings.Contains(text, "\nrekindle_"+line+"\n") {
			t.Errorf("%s is not in:\n%s", line, text)
		}
	}
}

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	promtool := os.Getenv("REKINDLE_PROMTOOL")
	if promtool == "" {
		t.Skip("REKINDLE_PROMTOOL is not set")
	}
	file, err := os.ReadFile("../../../../examples/addons/kube-prometheus/rules.yaml")
	var rules struct{ Spec json.RawMessage }
	if err := errors.Join(err, yaml.Unmarshal(file, &rules)); err != nil {
		t.Fatal(err)
	}
	text := sick().Text()
	for _, name := range regexp.MustCompile(`rekindle_\w+`).FindAllString(string(file), -1) {
		if !strings.Contains(text, "# TYPE "+name+" ") {
			t.Errorf("a rule uses %s, which nodes do not serve", name)
		}
	}
	dir := t.TempDir()
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "rules.yml"), rules.Spec, 0o600), os.CopyFS(dir, os.DirFS("testdata"))); err != nil {
		t.Fatal(err)
	}
	for _, command := range []string{"check metrics", "check rules rules.yml", "test rules alerts.yml"} {
		cmd := exec.CommandContext(t.Context(), promtool, strings.Fields(command)...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(text)
		if said, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", command, err, said)
		}
	}
}

func TestALoginOutlastsAnOutageButNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var verdict error
		handler := Handler(&Logins{Review: func(context.Context, string) error { return verdict }}, func(context.Context) Facts { return sick() })
		down := errors.New("connection refused")
		for i, step := range []struct {
			after   time.Duration
			header  string
			verdict error
			want    int
		}{
			{0, "", nil, http.StatusUnauthorized},
			{0, "Bearer ", down, http.StatusUnauthorized},
			{0, "Bearer a", down, http.StatusServiceUnavailable},
			{0, "Bearer a", nil, http.StatusOK},
			{0, "Bearer b", kube.ErrUnknownToken, http.StatusUnauthorized},
			{2 * loginLasts, "Bearer a", down, http.StatusOK},
			{0, "Bearer a", kube.ErrNoRight, http.StatusForbidden},
			{0, "Bearer a", down, http.StatusServiceUnavailable},
			{0, "Bearer a", nil, http.StatusOK},
			{loginOutlasts + time.Second, "Bearer a", down, http.StatusServiceUnavailable},
		} {
			time.Sleep(step.after)
			verdict = step.verdict
			req, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, Path, nil), httptest.NewRecorder()
			req.Header.Set("Authorization", step.header)
			handler.ServeHTTP(answer, req)
			if shown := strings.Contains(answer.Body.String(), "rekindle_joined"); answer.Code != step.want || shown != (step.want == http.StatusOK) {
				t.Errorf("step %d: got %d, want %d: %s", i, answer.Code, step.want, answer.Body)
			}
		}
	})
}
