package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/osinstall"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/enrol"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
)

// This file carries out what the operator orders a node to do.

// rebootLockTTL lasts until the node is seen to be down, which then holds the others back.
const rebootLockTTL = 10 * time.Second

func (a *agent) reboot(ctx context.Context, request nodeapi.Reboot) (answer nodeapi.Rebooting, err error) {
	if current, err := host.BootID(); err != nil || current != request.BootID || a.units.ShuttingDown(ctx) {
		return answer, err
	}
	if a.member != nil {
		absence := quorum.Restart
		if request.LosesEtcd {
			absence = quorum.Reimage
		}
		if err := a.member.Spare(ctx, absence); err != nil {
			return answer, nodeapi.Errorf(nodeapi.CodeNotYet, "%v", err)
		}
	}
	err = a.lockRestarts(ctx)
	if _, taken := errors.AsType[*store.TakenError](err); taken {
		return answer, nodeapi.Errorf(nodeapi.CodeNotYet, "%v", err)
	} else if err != nil {
		// That must not keep a broken node from the reboot that may mend it.
		slog.Warn("rebooting without the restart lock", "error", err)
	}
	if err := ctx.Err(); err != nil {
		return answer, err // the operator has given up, and puts the node back in service
	}
	if len(request.NetbootFrom) > 0 {
		if err := host.Firmware.NetbootOnce(request.NetbootFrom); err != nil {
			answer.NetbootError = err.Error()
		}
	}
	slog.Info("shutting down", "powerOff", request.PowerOff)
	return answer, a.units.ShutDown(context.WithoutCancel(ctx), request.PowerOff)
}

func (a *agent) reset(ctx context.Context) (aside nodeapi.Aside, err error) {
	if a.member != nil {
		if err := a.member.Spare(ctx, quorum.Reset); err != nil {
			return aside, nodeapi.Errorf(nodeapi.CodeRefused, "%v", err)
		}
		if aside, err = a.member.Reset(ctx); err != nil {
			return aside, err
		}
	}
	a.follower.Forget()
	return aside, enrol.Forget()
}

func installDisk(job plan.Installation) nodeapi.InstallDisk {
	disk, err := osinstall.Check(job)
	if err != nil {
		return nodeapi.InstallDisk{Refusal: err.Error()}
	}
	return nodeapi.InstallDisk{Disk: disk.AtStake()}
}

func (a *agent) lockRestarts(ctx context.Context) error {
	if a.etcd == nil || !a.board.Done(nodeapi.StepEtcd) {
		return nil
	}
	holder := store.Holder{Job: store.Reboot, Node: a.plan.Node.Name}
	return store.Lock{Etcd: a.etcd.Client, Key: store.RestartKey, Holder: holder, TTL: rebootLockTTL}.Take(ctx)
}
