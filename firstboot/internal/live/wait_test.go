package live

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkLastsWhileItsConditionHolds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var number Value[int]
		var ended atomic.Bool
		go number.While(t.Context(), func() bool { return number.Get() < 2 }, func(ctx context.Context) {
			<-ctx.Done()
			ended.Store(true)
		})
		for next := range 3 {
			number.Set(next)
			if synctest.Wait(); ended.Load() != (next == 2) {
				t.Errorf("at %d, ended is %t", next, ended.Load())
			}
		}
	})
}

func TestOnlyAFailureThatLastsIsAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var streak Streak
		failed := errors.New("no")
		var got []string
		for _, err := range []error{failed, failed, nil, failed, failed, failed, nil} {
			got = append(got, streak.Warning("it", err, 2*time.Second))
			time.Sleep(time.Second)
		}
		if want := []string{"", "", "", "", "", "it: no", ""}; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}
