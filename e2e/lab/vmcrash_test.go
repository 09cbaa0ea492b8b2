package lab

import "testing"

func TestOnlyAKernelsLastWordsAreACrash(t *testing.T) {
	for line, want := range map[string]bool{
		"[  244.1] watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [kworker/1:2:88]":      true,
		"[    2.3] Kernel panic - not syncing: Attempted to kill init! exitcode=0x00000100": true,
		"[   61.0] rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:":                   true,
		"[   61.0] rcu: INFO: rcu_sched self-detected stall on CPU":                         true,
		"[    0.0] Command line: console=ttyS0 panic=10 softlockup_panic=1":                 false,
		"[    0.2] NMI watchdog: Perf NMI watchdog permanently disabled":                    false,
	} {
		if crashed.MatchString("before\n"+line+"\r\nafter") != want {
			t.Errorf("%q is a crash: %t", line, !want)
		}
	}
}
