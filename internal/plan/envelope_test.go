package plan_test

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/pki"
)

func newRoot() *pki.Root { return must.Get(must.Get(pki.NewSecrets("test", time.Now())).Root()) }

func sample() *plan.Plan {
	return &plan.Plan{
		Format: plan.Format,
		Node:   plan.Record{Identity: pki.Identity{Name: "w-1", Generation: 1}, Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.21")}},
		Files:  []plan.File{{Path: "/etc/text", Content: plan.Content("<a> & é\n")}, {Path: "/etc/bytes", Content: plan.Content("\xff\x00")}},
	}
}

func TestAPlanArrivesEvenIfItsEnvelopeWasIndented(t *testing.T) {
	root, want := newRoot(), sample()
	var indented bytes.Buffer
	if err := json.Indent(&indented, must.Get(plan.Seal(root, want, 7, "digest")), "", "  "); err != nil {
		t.Fatal(err)
	}
	envelope, got, err := plan.Unseal(root.Trust, indented.Bytes())
	if err != nil {
		t.Fatal(err)
	}
	if envelope.Serial != 7 || !reflect.DeepEqual(got.Node, want.Node) || !reflect.DeepEqual(got.Files, want.Files) {
		t.Errorf("serial %d, plan %+v", envelope.Serial, got)
	}
}

func TestAnEnvelopeThatIsNotAsSealedIsRefused(t *testing.T) {
	root := newRoot()
	sealed := must.Get(plan.Seal(root, sample(), 7, "digest"))
	for name, data := range map[string][]byte{
		"empty":             nil,
		"cut short":         sealed[:len(sealed)/2],
		"another serial":    bytes.Replace(sealed, []byte(`"serial":7`), []byte(`"serial":8`), 1),
		"another cluster's": must.Get(plan.Seal(newRoot(), sample(), 7, "digest")),
		"another document":  must.Get(json.Marshal(must.Get(plan.Sign(root, plan.Epoch{Count: 1})))),
	} {
		if envelope, p, err := plan.Unseal(root.Trust, data); err == nil || p != nil || envelope.Firstboot != "" {
			t.Errorf("%s: got %+v, %v", name, envelope, err)
		}
	}
}

func TestAPlanTooNewToReadStillNamesItsFirstboot(t *testing.T) {
	root := newRoot()
	newer := plan.Envelope{Format: plan.Format + 1, Serial: 7, Firstboot: "digest", Body: must.Get(json.Marshal(sample()))}
	envelope, p, err := plan.Unseal(root.Trust, must.Get(json.Marshal(must.Get(plan.Sign(root, newer)))))
	if err == nil || !strings.Contains(err.Error(), "format") || p != nil || envelope.Firstboot != "digest" {
		t.Errorf("got %+v, %v", envelope, err)
	}
}

// FuzzUnseal tries its input as an envelope, and as the body of one that is well signed.
func FuzzUnseal(f *testing.F) {
	root := newRoot()
	sealed := must.Get(plan.Seal(root, sample(), 7, "digest"))
	want, _, err := plan.Unseal(root.Trust, sealed)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(sealed)
	f.Add([]byte(want.Body))
	f.Add([]byte("null"))
	f.Add(must.Get(json.Marshal(format1())))
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, _, err := plan.Unseal(root.Trust, data); err == nil && !reflect.DeepEqual(got, want) {
			t.Fatalf("accepted an envelope that was never sealed: %+v", got)
		}
		if !json.Valid(data) {
			return
		}
		signed, err := plan.Sign(root, plan.Envelope{Format: plan.Format, Body: data})
		if err != nil {
			return // nested too deeply
		}
		if _, p, err := plan.Unseal(root.Trust, must.Get(json.Marshal(signed))); err == nil && len(p.Node.Addresses) == 0 {
			t.Fatal("accepted a plan without an address")
		}
	})
}
