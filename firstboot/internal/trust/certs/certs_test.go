package certs

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestALifeOfAQuarterOfAnHourLeavesProgramsTheTimeToReload(t *testing.T) {
	for _, lifetime := range []time.Duration{15 * time.Minute, 30 * time.Minute, time.Hour, 8760 * time.Hour} {
		// The files are looked at once a minute, or more often.
		if got := margin(lifetime); got < ReloadWithin+time.Minute || got > lifetime/2 {
			t.Errorf("a life of %s is renewed %s before its end", lifetime, got)
		}
	}
}

func TestACertificateIsReissuedOnlyWhenItNoLongerFits(t *testing.T) {
	const lifetime = 300 * time.Hour
	start := time.Now()
	secrets, err := pki.NewSecrets("demo", start)
	if err != nil {
		t.Fatal(err)
	}
	type issue struct {
		want plan.Certificate
		ca   pki.Chain
		at   time.Time
	}
	for name, row := range map[string]struct {
		change   func(*issue)
		reissued bool
	}{
		"half of its life":  {func(i *issue) { i.at = start.Add(lifetime / 2) }, false},
		"three quarters":    {func(i *issue) { i.at = start.Add(lifetime * 3 / 4) }, true},
		"long expired":      {func(i *issue) { i.at = start.Add(9 * lifetime) }, true},
		"the clock is back": {func(i *issue) { i.at = start.Add(-3 * time.Hour) }, true},
		"another name":      {func(i *issue) { i.want.Subject.DNSNames = []string{"new.example.com"} }, true},
		"another CA":        {func(i *issue) { i.ca = secrets.EtcdCA }, true},
		"an empty file":     {func(i *issue) { _ = os.Truncate(i.want.Path, 0) }, true},
	} {
		i := issue{plan.Certificate{Path: filepath.Join(t.TempDir(), "c.pem"), Subject: pki.Subject{CommonName: "c"}}, secrets.KubernetesCA, start}
		ensure := func() []byte {
			ca, err := i.ca.Signer()
			if err == nil {
				err = Ensure(i.want, ca, i.at, lifetime)
			}
			cert, loadErr := Load(i.want.Path)
			if err != nil || loadErr != nil {
				t.Fatal(name, err, loadErr)
			}
			return cert.Leaf.Raw
		}
		before := ensure()
		row.change(&i)
		if got := !bytes.Equal(before, ensure()); got != row.reissued {
			t.Errorf("%s: reissued is %t", name, got)
		}
	}
}
