package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	writerPrefix = "/scenario/writes/"
	writePause   = 20 * time.Millisecond
	writeTimeout = time.Second
)

// A Writer puts one new key after another into etcd, and remembers which were
// acknowledged. It ignores failures: those writes may or may not exist.
type Writer struct {
	// Hurry leaves out the pause between writes, so that one is always under way.
	Hurry atomic.Bool

	mu      sync.Mutex // held during a write
	clients []*clientv3.Client
	member  int
	paused  bool
	next    int
	acked   []int
}

// Write starts a writer that lasts until the test ends. It uses whichever of these
// nodes' members takes its writes; they must be declared, and need not be on.
func (c *Cluster) Write(names ...string) *Writer {
	c.T.Helper()
	return c.WriteEvery(writePause, names...)
}

// WriteEvery is Write at another pace. Each write costs every member some work.
func (c *Cluster) WriteEvery(pause time.Duration, names ...string) *Writer {
	c.T.Helper()
	w := &Writer{}
	for _, name := range names {
		w.clients = append(w.clients, c.Etcd(name))
	}
	var running sync.WaitGroup
	ctx := c.T.Context()
	running.Go(func() {
		for tick := time.Tick(pause); ctx.Err() == nil; {
			if acked := w.write(ctx); !acked || !w.Hurry.Load() {
				<-tick
			}
		}
	})
	c.T.Cleanup(running.Wait)
	return w
}

func (w *Writer) write(ctx context.Context) (acked bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paused {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	w.next++
	_, err := w.clients[w.member].Put(ctx, writerPrefix+strconv.Itoa(w.next), "x")
	if err == nil {
		w.acked = append(w.acked, w.next)
	}
	// Changing members now and then also finds one that serves another history.
	if err != nil || w.next%100 == 0 {
		w.member = (w.member + 1) % len(w.clients)
	}
	return err == nil
}

// Add has the writer use another member too.
func (w *Writer) Add(client *clientv3.Client) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.clients = append(w.clients, client)
}

// Pause returns once no write is under way.
func (w *Writer) Pause() { w.setPaused(true) }

// Resume undoes Pause.
func (w *Writer) Resume() { w.setPaused(false) }

func (w *Writer) setPaused(paused bool) (was bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	was, w.paused = w.paused, paused
	return was
}

// Acknowledged returns the numbers of the writes that must exist, in order.
func (w *Writer) Acknowledged() []int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.acked)
}

// Forget excuses writes whose loss the scenario has accounted for.
func (w *Writer) Forget(lost []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acked = slices.DeleteFunc(w.acked, func(n int) bool { return slices.Contains(lost, n) })
}

// Writing waits until some more writes have been acknowledged.
func (c *Cluster) Writing(w *Writer) {
	c.T.Helper()
	want := len(w.Acknowledged()) + 10
	c.Eventually("etcd takes writes", func(context.Context) error {
		if got := len(w.Acknowledged()); got < want {
			return fmt.Errorf("%d are acknowledged, not %d", got, want)
		}
		return nil
	})
}

// Intact requires these nodes' members to agree, and to hold every acknowledged write.
func (c *Cluster) Intact(w *Writer, members ...string) {
	c.T.Helper()
	acked, lost := len(w.Acknowledged()), c.Lost(w, members...)
	if acked == 0 || len(lost) > 0 {
		c.T.Fatalf("of %d acknowledged writes, %d are lost: %v", acked, len(lost), lost)
	}
	c.Logf("all %d acknowledged writes are present", acked)
}

// Lost waits until these nodes' members agree, and returns the acknowledged writes
// that they lack.
func (c *Cluster) Lost(w *Writer, members ...string) (lost []int) {
	c.T.Helper()
	defer w.setPaused(w.setPaused(true))
	c.Agree(members...)
	client := c.Etcd(members...)
	defer client.Close()
	present := map[string]bool{}
	c.Eventually("the writes are read back", func(ctx context.Context) error {
		got, err := client.Get(ctx, writerPrefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err == nil {
			for _, kv := range got.Kvs {
				present[strings.TrimPrefix(string(kv.Key), writerPrefix)] = true
			}
		}
		return err
	})
	return slices.DeleteFunc(w.Acknowledged(), func(n int) bool { return present[strconv.Itoa(n)] })
}

// Agree waits until these nodes' members are of one cluster, and each has applied
// all that was written before the call. It fails at once if their keys then differ.
func (c *Cluster) Agree(members ...string) {
	c.T.Helper()
	var clients []*clientv3.Client
	for _, name := range members {
		client := c.Etcd(name)
		defer client.Close()
		clients = append(clients, client)
	}
	c.Eventually(fmt.Sprintf("the key hashes of %v agree", members), func(ctx context.Context) error {
		// Kubernetes goes on writing, so all hash up to one revision.
		var first *clientv3.HashKVResponse
		var revision int64
		for i, client := range clients {
			// A linearizable read returns once the member has caught up.
			read, err := client.Get(ctx, writerPrefix)
			if err != nil {
				return fmt.Errorf("%s: %w", members[i], err)
			}
			if i == 0 {
				revision = read.Header.Revision
			}
			hash, err := client.HashKV(ctx, c.EtcdURL(members[i]), revision)
			switch {
			case err != nil:
				return fmt.Errorf("%s: %w", members[i], err)
			case i == 0:
				first = hash
			case hash.Header.ClusterId != first.Header.ClusterId:
				return fmt.Errorf("%s and %s are in different clusters", members[0], members[i])
			case hash.CompactRevision != first.CompactRevision:
				return errors.New("a compaction is under way")
			case hash.Hash != first.Hash:
				c.T.Fatalf("at revision %d, %s has the key hash %d and %s has %d", revision, members[0], first.Hash, members[i], hash.Hash)
			}
		}
		return nil
	})
}
