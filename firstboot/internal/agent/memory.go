package agent

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/live"
)

const (
	// collectHarderAt keeps the garbage from opening a large plan from doubling what the node needs.
	collectHarderAt = 320 << 20
	// perGoroutine makes room for the streams that a control plane holds, two for each node. Past the limit,
	// the collector would run without pause.
	perGoroutine = 48 << 10
)

func limitGarbage(ctx context.Context) {
	for again := true; again; again = live.Pause(ctx, steady, nil) {
		debug.SetMemoryLimit(collectHarderAt + int64(runtime.NumGoroutine())*perGoroutine)
	}
}
