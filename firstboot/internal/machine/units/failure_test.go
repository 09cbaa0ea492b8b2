package units

import "testing"

func TestLastWords(t *testing.T) {
	const exited = "x.service: Main process exited, code=exited, status=1/FAILURE\nx.service: Failed with result 'exit-code'.\nx.service: Scheduled restart job, restart counter is at 1.\n"
	for name, row := range map[string]struct{ journal, want string }{
		"still on its first run": {"E0101 10:00:00.0   7 a.go:1] slow\n", ""},
		"a bad flag":             {"Started x.\nError: unknown flag: --nope\n" + exited + "Started x.\nI0101 10:00:00.0 7 a.go:1] hello\n", "Error: unknown flag: --nope"},
		"klog's fatal, before its stack": {
			"E0101 10:00:00.0 7 a.go:1] noise\nF0101 10:00:00.0 7 a.go:2] no storage\ngoroutine 1 [running]:\nmain.main()\n" + exited, "no storage",
		},
		"a command's error": {`E0101 10:00:00.0 7 run.go:72] "command failed" err="level: Unsupported value: \"All\""` + "\n" + exited, `level: Unsupported value: "All"`},
		"zap":               {`{"level":"fatal","msg":"discovery failed","error":"wal: crc mismatch"}` + "\n" + exited, "discovery failed: wal: crc mismatch"},
		"the last run only": {"Error: first\n" + exited + "Error: second\n" + exited, "Error: second"},
		"killed": {
			"E0101 10:00:00.0 7 a.go:1] noise\nx.service: Main process exited, code=killed, status=9/KILL\nx.service: Failed with result 'oom-kill'.\n",
			"Main process exited, code=killed, status=9/KILL",
		},
		"plain text": {"no such file\n" + exited, "no such file (Main process exited, code=exited, status=1/FAILURE)"},
	} {
		if got := lastWords("x.service", row.journal); got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestTheFirstErrorIsKept(t *testing.T) {
	if got := (Failure{First: "bad policy", Latest: "port in use"}).String(); got != "bad policy (and most recently: port in use)" {
		t.Error(got)
	}
	if got := (Failure{First: "pid 1 failed", Latest: "pid 22 failed"}).String(); got != "pid 1 failed" {
		t.Error(got)
	}
}
