package judge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
)

const (
	prefix      = "/judge/"
	callTimeout = 3 * time.Second
)

// A Writer remembers which writes etcd has acknowledged.
type Writer struct {
	// writing is held during a write or a pause.
	writing sync.Mutex
	mu      sync.Mutex
	last    int
	acked   map[int]bool
}

// Paused calls f once the members have had time to store the last write, and makes none meanwhile.
func (w *Writer) Paused(f func()) {
	w.writing.Lock()
	defer w.writing.Unlock()
	time.Sleep(time.Second)
	f()
}

// Mark returns a number that all later acknowledgements are above.
func (w *Writer) Mark() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.last
}

// Excuse forgets the writes above a mark, as a restore does.
func (w *Writer) Excuse(mark int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	maps.DeleteFunc(w.acked, func(n int, _ bool) bool { return n > mark })
}

// Acknowledged counts the writes that must exist.
func (w *Writer) Acknowledged() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.acked)
}

func (w *Writer) put(ctx context.Context, client *clientv3.Client) error {
	w.writing.Lock()
	defer w.writing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	n := w.Mark() + 1
	_, err := client.Put(ctx, prefix+strconv.Itoa(n), "x")
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.last = n; err == nil {
		if w.acked == nil {
			w.acked = map[int]bool{}
		}
		w.acked[n] = true
	}
	return err
}

func (j *Judge) etcd(address string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: []string{"https://" + address}, TLS: j.EtcdTLS, Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, to string) (net.Conn, error) { return j.Dial(ctx, "tcp", to) })},
	})
}

// Write puts one key after another, through each control plane in turn, until ctx is done.
func (j *Judge) Write(ctx context.Context, pause time.Duration) {
	for turn := 0; ctx.Err() == nil; turn++ {
		time.Sleep(pause)
		f, _ := j.read() // it may be half written
		planes := f.controlPlanes()
		if len(planes) == 0 {
			continue
		}
		client, err := j.etcd(planes[turn%len(planes)].at(2379))
		if err != nil {
			continue
		}
		for i := 0; i < 20 && err == nil; i++ {
			err = j.Writer.put(ctx, client)
			time.Sleep(pause)
		}
		client.Close()
	}
}

func (j *Judge) ask(ctx context.Context, address string, question func(context.Context, *clientv3.Client) error) error {
	client, err := j.etcd(address)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := question(ctx, client); err != nil {
		return fmt.Errorf("etcd at %s: %w", address, err)
	}
	return nil
}

func (j *Judge) askAny(ctx context.Context, f file, question func(context.Context, *clientv3.Client) error) (err error) {
	for _, n := range f.controlPlanes() {
		failure := j.ask(ctx, n.at(2379), question)
		if failure == nil {
			return nil
		}
		err = errors.Join(err, failure)
	}
	return err
}

func (j *Judge) members(ctx context.Context, f file) (members []*etcdserverpb.Member, err error) {
	err = j.askAny(ctx, f, func(ctx context.Context, client *clientv3.Client) error {
		list, err := client.MemberList(ctx)
		if err == nil {
			members = list.Members
		}
		return err
	})
	return members, err
}

func (j *Judge) membersVote(ctx context.Context, f file) error {
	members, err := j.members(ctx, f)
	if err != nil {
		return err
	}
	for _, m := range members {
		if m.IsLearner {
			return fmt.Errorf("the member at %s is a learner", m.PeerURLs)
		}
		address := strings.TrimSuffix(strings.TrimPrefix(m.PeerURLs[0], "https://"), "2380") + "2379"
		if err := j.ask(ctx, address, func(ctx context.Context, client *clientv3.Client) error {
			got, err := client.Get(ctx, prefix)
			if err == nil && got.Header.MemberId != m.ID {
				err = errors.New("another member answers")
			}
			return err
		}); err != nil {
			return fmt.Errorf("%s counts towards the quorum, and is not alive: %w", m.Name, err)
		}
	}
	return nil
}

func (j *Judge) membersDeclared(ctx context.Context, f file) error {
	members, err := j.members(ctx, f)
	if err != nil {
		return err
	}
	var got, want []string
	for _, m := range members {
		got = append(got, m.Name+" "+strings.Join(m.PeerURLs, " "))
	}
	for _, n := range f.controlPlanes() {
		want = append(want, n.Name+" https://"+n.at(2380))
	}
	return same("etcd's members", got, want)
}

func (j *Judge) writesKept(ctx context.Context, f file) error {
	j.Writer.mu.Lock()
	missing := maps.Clone(j.Writer.acked)
	j.Writer.mu.Unlock()
	err := j.askAny(ctx, f, func(ctx context.Context, client *clientv3.Client) error {
		got, err := client.Get(ctx, prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		for _, kv := range got.Kvs {
			n, _ := strconv.Atoi(strings.TrimPrefix(string(kv.Key), prefix)) // only the writer writes there
			delete(missing, n)
		}
		return nil
	})
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("%d acknowledged writes are lost", len(missing))
	}
	return err
}
