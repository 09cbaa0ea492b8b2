package podnet

import (
	"context"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/vishvananda/netns"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// probeSandbox is always the same, so that a firstboot which is killed loses no more than one address.
const probeSandbox = "rekindle-probe"

var probing sync.Mutex

// AsPod gives use the connections of a pod on this node: for that long, a network namespace of its own
// is on the bridge, with an address of the node's range. Only addresses can be dialled, not names.
func AsPod(ctx context.Context, use func(nodeapi.DialFunc)) error {
	probing.Lock()
	defer probing.Unlock()
	config, err := os.ReadFile(plan.CNIConfPath)
	if err != nil {
		return err
	}
	var pod netns.NsHandle
	if err := visiting(func() (err error) { pod, err = netns.New(); return err }); err != nil {
		return fmt.Errorf("making a network namespace: %w", err)
	}
	defer pod.Close()
	call, err := newCall(config, "bridge", probeSandbox, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), int(pod)))
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = call.run(ctx, "DEL") // else the next probe frees the address
	}()
	if err := call.add(ctx); err != nil {
		return err
	}
	use(func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = visiting(func() (err error) {
			if err = netns.Set(pod); err == nil {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
			}
			return err
		})
		return conn, err
	})
	return nil
}

// visiting lets visit take a thread into another network namespace, and brings the thread back.
func visiting(visit func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err == nil {
			defer home.Close()
			err = visit()
			// A thread that cannot return stays locked, and ends with this goroutine.
			if netns.Set(home) == nil {
				runtime.UnlockOSThread()
			}
		}
		done <- err
	}()
	return <-done
}
