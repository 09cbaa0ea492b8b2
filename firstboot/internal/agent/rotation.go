package agent

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/network/follow"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/trust/certs"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// A kubelet gets reissueWithin to replace what it holds. Each further try waits twice as long, since
// a pod that cannot end keeps its token whatever is done.
const (
	reissueWithin  = 20 * time.Second
	longestReissue = time.Hour
)

// reissue has the kubelet replace its certificates and its pods' tokens, once no control plane would
// give it old ones again. A kubelet that starts asks for every token anew.
func (w *worker) reissue(ctx context.Context) {
	if w.plan.Keys.Phase() != pki.UsePhase {
		return
	}
	behind := func(s follow.Source) bool { return s.Error == "" && s.View.KeyStep < w.plan.Keys.Step }
	for pause, patience := often, reissueWithin; live.Pause(ctx, pause, nil); {
		if pause = often; !w.board.Done(nodeapi.StepKubelet) || slices.ContainsFunc(w.follower.Picture.Get().Sources, behind) {
			continue
		}
		var err error
		switch old := certs.FindRetiring(w.plan, plan.KubeletDir); {
		case old.Certificates:
			w.enroller.Reissue()
		case old.Pods != nil:
			slog.Info("restarting the kubelet, so that pods get tokens from the new key")
			err = w.units.Restart(ctx, plan.KubeletUnit)
		default:
			pause = seldom
			continue
		}
		if err != nil {
			slog.Warn("the kubelet keeps what it has from the old keys", "error", err)
		}
		pause, patience = patience, min(2*patience, longestReissue)
	}
}
