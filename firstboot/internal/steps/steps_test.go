package steps

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

func TestAWaitKeepsTheRemedyOfItsCause(t *testing.T) {
	cause := fmt.Errorf("joining: %w", Wait("a config", errors.New("it is old"), "reimage it"))
	got, _ := errors.AsType[*Waiting](Wait("etcd", cause, "it keeps trying"))
	if want := (nodeapi.Wait{For: "etcd", Error: "joining: waiting for a config: it is old", Remedy: "reimage it"}); got.Wait != want {
		t.Errorf("got %+v, want %+v", got.Wait, want)
	}
}
