package kube

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

func TestAWatchThatMovesToAYoungerServerIsNoFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lists, watches := 0, make(chan *watch.FakeWatcher, 1)
		client, err := newClient("https://127.0.0.1", &http.Transport{})
		if err != nil {
			t.Fatal(err)
		}
		m := client.MirrorNodes()
		m.list = func(context.Context, metav1.ListOptions) (runtime.Object, error) {
			lists++
			return &corev1.NodeList{}, nil
		}
		m.watch = func(ctx context.Context, _ metav1.ListOptions) (watch.Interface, error) {
			events := watch.NewFake()
			context.AfterFunc(ctx, events.Stop)
			watches <- events
			return events, ctx.Err()
		}
		go m.Run(t.Context())
		tooOld := &apierrors.NewResourceExpired("too old resource version").ErrStatus

		first := <-watches
		time.Sleep(time.Minute)
		first.Stop()
		(<-watches).Error(tooOld)
		synctest.Wait()
		if m.Err() != nil || lists != 2 {
			t.Errorf("after %d lists, got %v", lists, m.Err())
		}

		(<-watches).Error(tooOld)
		synctest.Wait()
		if m.Err() == nil {
			t.Error("a server that refuses the version of its own list is asked again without a pause")
		}
	})
}

func TestAMirrorOfOneNodeAsksForNoOther(t *testing.T) {
	selectors := make(chan string)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case selectors <- r.URL.Query().Get("fieldSelector"):
		case <-r.Context().Done():
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "NodeList"}`)
	}))
	t.Cleanup(server.Close)
	client, err := newClient(server.URL, &http.Transport{})
	if err != nil {
		t.Fatal(err)
	}
	m := client.MirrorNodes()
	m.Only("w-1")
	go m.Run(t.Context())
	for _, call := range []string{"list", "watch"} {
		if got := <-selectors; got != "metadata.name=w-1" {
			t.Errorf("the %s selects %q", call, got)
		}
	}
}
