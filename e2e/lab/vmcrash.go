package lab

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"regexp"
)

// crashed matches what a kernel prints when it hangs or dies, on a quiet console too.
var crashed = regexp.MustCompile(`(?m)^.*(BUG: soft lockup|hard LOCKUP|Kernel panic - |detected stalls? on CPU|Oops: ).*$`)

// Crash returns an error once the guest's kernel has reported a lockup or a panic, or QEMU has
// failed. Nothing that a scenario waits for will happen then.
func (v *VM) Crash() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	console, err := os.Open(v.file("console.log"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it never had power
	} else if err != nil {
		return err
	}
	defer console.Close()
	fresh, err := io.ReadAll(io.NewSectionReader(console, v.examined, math.MaxInt64-v.examined))
	if err != nil {
		return err
	}
	if line := crashed.Find(fresh); line != nil {
		return fmt.Errorf("the kernel of %s has crashed: %s", v.hardware.Name, bytes.TrimSpace(line))
	}
	if q := v.qemu; q != nil && q.exited() && !q.cmd.ProcessState.Success() {
		return fmt.Errorf("the QEMU of %s has ended: %s", v.hardware.Name, fresh[max(0, len(fresh)-500):])
	}
	v.examined += int64(bytes.LastIndexByte(fresh, '\n') + 1)
	return nil
}
