package arming

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestAnInstallThatBeganInTimeCanFinish(t *testing.T) {
	expires, from := time.Now(), netip.MustParseAddr("192.0.2.100")
	a := New("its disk", expires)
	if err := a.Boot("its disk", from, expires.Add(-time.Second)); err != nil {
		t.Fatal(err)
	}
	if a.Boot("its disk", from, expires) == nil {
		t.Error("it may netboot after it has expired")
	}
	if err := a.Admit(a.Token, "its disk", from, expires.Add(grace-time.Second)); err != nil {
		t.Errorf("its config is refused: %v", err)
	}
	if a.Admit(a.Token, "its disk", from, expires.Add(grace)) == nil {
		t.Error("its config is given out for ever")
	}
	if err := a.Finish(a.Token); err != nil || !a.Installed {
		t.Errorf("its report is refused: %v", err)
	}
	if (&Arming{}).Finish("") == nil {
		t.Error("an empty token fits a node that is not armed")
	}
}

// Each store stands for a process.
func TestOnlyOneAddressIsEverBound(t *testing.T) {
	out := t.TempDir()
	if err := In(out).Put("w-1", New("its disk", time.Now().Add(time.Hour))); err != nil {
		t.Fatal(err)
	}
	var bound atomic.Int32
	var askers sync.WaitGroup
	for i := range byte(50) {
		askers.Go(func() {
			from := netip.AddrFrom4([4]byte{192, 0, 2, i})
			if _, err := In(out).Change("w-1", func(a *Arming) error { return a.Boot("its disk", from, time.Now()) }); err == nil {
				bound.Add(1)
			}
		})
	}
	if askers.Wait(); bound.Load() != 1 {
		t.Errorf("%d addresses were bound", bound.Load())
	}
}
