package host

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Booted returns when the machine's first process started, or zero if the kernel does not say.
func Booted() time.Time {
	const (
		tick      = 10 * time.Millisecond // of /proc, on every architecture that we run on
		startTime = 19                    // the field's place after the program's name
	)
	stat, err := os.ReadFile("/proc/1/stat")
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var up unix.Timespec
	if err != nil || len(fields) <= startTime || unix.ClockGettime(unix.CLOCK_BOOTTIME, &up) != nil {
		return time.Time{}
	}
	ticks, err := strconv.ParseInt(fields[startTime], 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(up.Nano()))
}
