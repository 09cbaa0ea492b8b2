package agent

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/etcd/store"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/kube"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/osinstall"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/quorum"
	"github.com/rekindle-k8s/rekindle/pki"
)

// rebootTurn lasts until the node is seen to be down, which then holds the others back.
const rebootTurn = 10 * time.Second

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
	// Any other failure must not keep a broken node from the reboot that may mend it.
	if taken, ok := errors.AsType[*store.TakenError](a.takeRebootTurn(ctx)); ok {
		return answer, &nodeapi.Error{Code: nodeapi.CodeNotYet, Message: taken.Error()}
	}
	if err := ctx.Err(); err != nil {
		return answer, err // the operator has given up, and puts the node back in service
	}
	if len(request.NetbootFrom) > 0 {
		if err := host.Firmware.NetbootOnce(request.NetbootFrom); err != nil {
			answer.NetbootError = err.Error()
		}
	}
	slog.Info("rebooting, as the operator asks")
	return answer, a.units.Reboot(context.WithoutCancel(ctx))
}

func installDisk(job plan.Installation) nodeapi.InstallDisk {
	disk, err := osinstall.Check(job)
	if err != nil {
		return nodeapi.InstallDisk{Refusal: err.Error()}
	}
	return nodeapi.InstallDisk{Disk: disk.AtStake()}
}

func (a *agent) takeRebootTurn(ctx context.Context) error {
	if !a.plan.Node.Has(pki.Etcd) && !a.plan.Node.Has(pki.ControlPlane) || !a.board.Done(nodeapi.StepEtcd) {
		return nil
	}
	etcd, err := dialEtcd(a.plan, a.plan.Cluster.Etcd)
	if err != nil {
		return err
	}
	defer etcd.Close()
	return store.Lock{Etcd: etcd, Key: store.RestartKey, Holder: store.Holder{Job: store.Reboot, Node: a.plan.Node.Name}, TTL: rebootTurn}.Take(ctx)
}

// liftRebootCordon puts the Node back in service after a reboot or a reimage, whether or not the
// operator is still watching.
func liftRebootCordon(ctx context.Context, node *corev1.Node, bootID string) error {
	if ended := node.Annotations[nodeapi.RebootAnnotation]; ended == "" || ended == bootID {
		return nil
	}
	patch := nodeapi.RebootCordon(nil)
	patch.Metadata.ResourceVersion = node.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	api, err := kube.FromFile(kube.BalancerURL, plan.KubeletCertPath)
	if err != nil {
		return err
	}
	defer api.Close()
	ctx, cancel := context.WithTimeout(ctx, kube.CallTimeout)
	defer cancel()
	_, err = api.Nodes.Patch(ctx, node.Name, types.MergePatchType, body, metav1.PatchOptions{})
	// Even after success: the step is done once the mirror shows it.
	return steps.Wait("the cordon of its reboot to be lifted", err, "if this lasts, uncordon it and delete its annotation "+nodeapi.RebootAnnotation)
}
