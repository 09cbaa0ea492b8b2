package agent

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/wipe"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// podsSlice holds every container.
const podsSlice = "kubepods.slice"

// wiping is a node's last act. This run of firstboot goes on answering, and the next boot starts none.
type wiping struct {
	mu sync.Mutex
	// asked ends the last of the node's work, and idle is closed once that has ended.
	asked context.CancelFunc
	idle  chan struct{}
}

func (a *agent) wipe(ctx context.Context) (nodeapi.Wiped, error) {
	if !a.removed() {
		return nodeapi.Wiped{}, nodeapi.Errorf(nodeapi.CodeRefused, "%s has not been removed", a.plan.Node.Name)
	}
	a.wiping.mu.Lock()
	defer a.wiping.mu.Unlock()
	a.wiping.asked()
	<-a.wiping.idle
	// A removed node mounts nothing when it boots, and the folders below the disks would pass for empty.
	if len(a.plan.Machine.DataDisks()) > 0 {
		if err := a.disks.Ready(ctx); err != nil {
			return nodeapi.Wiped{}, nodeapi.Errorf(nodeapi.CodeNotYet, "nothing is erased before every disk is mounted: %v", err)
		}
	}
	slog.Warn("erasing this node's keys and data, as the operator asks")
	if err := a.units.Kill(ctx, append([]string{plan.EtcdUnit, plan.ContainerdUnit}, kubernetesUnits...)...); err != nil {
		return nodeapi.Wiped{}, err
	}
	// This fails where no pod has ever run.
	_, _ = host.Run(ctx, "systemctl", "kill", "--signal=KILL", podsSlice)
	_, _ = host.Run(ctx, "systemctl", "stop", podsSlice)
	left, err := wipe.Wiper{
		Plan: a.plan, Mounts: func() ([]*mountinfo.Info, error) { return mountinfo.GetMounts(nil) },
		Detach: func(point string) error { return unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) },
	}.Wipe()
	if err != nil {
		return nodeapi.Wiped{}, err
	}
	_, err = host.Run(ctx, "systemctl", "disable", "--no-reload", plan.FirstbootUnit, plan.FetchUnit)
	_, synced := host.Run(ctx, "sync")
	return nodeapi.Wiped{Left: left}, errors.Join(err, synced)
}
