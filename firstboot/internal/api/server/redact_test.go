package server

import (
	"strings"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func TestLogsLoseThePlansPasswords(t *testing.T) {
	p := &plan.Plan{
		Passwords: []string{"correct horse", `it's "me"`},
		Sources:   plan.Sources{Proxy: plan.Proxy{HTTPS: "http://me:p%40ssword@proxy:3128"}},
	}
	var got strings.Builder
	w := newRedactor(&got, p)
	for _, piece := range []string{"1 correct h", "orse\n2 it's \"me\" p@ss", "word p%40ssword\n3 stays\n"} {
		if n, err := w.Write([]byte(piece)); err != nil || n != len(piece) {
			t.Fatal(n, err)
		}
	}
	if want := "1 [removed]\n2 [removed] [removed] [removed]\n3 stays\n"; got.String() != want {
		t.Errorf("got %q, want %q", got.String(), want)
	}
}
