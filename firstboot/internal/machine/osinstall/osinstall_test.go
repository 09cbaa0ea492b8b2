package osinstall

import (
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/plan"
)

func gzipped(content []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(content)
	w.Close()
	return out.Bytes()
}

// writerFunc lets a test act on what the console is told.
type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) { f(string(p)); return len(p), nil }

func (b *bench) when(text string, do func()) {
	b.in.console = io.MultiWriter(&b.console, writerFunc(func(line string) {
		if strings.Contains(line, text) {
			do()
		}
	}))
}

// cutOnce has the first request for the image end after half of it, with then.
func (b *bench) cutOnce(then func(*http.Request)) (ranges *[]string) {
	ranges = new([]string)
	b.fault = func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "image") {
			return false
		}
		if *ranges = append(*ranges, r.Header.Get("Range")); len(*ranges) > 1 {
			return false
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(b.raw)))
		_, _ = w.Write(b.raw[:len(b.raw)/2])
		_ = http.NewResponseController(w).Flush()
		then(r)
		return true
	}
	return ranges
}

func TestInstall(t *testing.T) {
	for name, prepare := range map[string]func(b *bench){
		"raw, by serial": func(*bench) {},
		"by WWN":         func(b *bench) { b.job.Disk = plan.DiskSelector{WWN: "50000000000000d2"} },
		"by path":        func(b *bench) { b.job.Disk = plan.DiskSelector{Path: "/dev/disk/by-id/wwn-0x50000000000000d2"} },
		"by kernel name, with a person present": func(b *bench) {
			b.job.Disk, b.in.Present = plan.DiskSelector{Path: "/dev/sdb"}, true
		},
		"by kernel name, as the only disk of its kind": func(b *bench) {
			b.job.Disk = plan.DiskSelector{Path: "/dev/sdb"}
			b.check(os.Rename(filepath.Join(b.in.root, "sys/block/sda"), filepath.Join(b.in.root, "sys/block/nvme0n1")))
		},
		"gzipped":          func(b *bench) { b.job.Image = b.offer("image", gzipped(b.raw)) },
		"qcow2":            func(b *bench) { b.job.Image = b.offer("image", b.qcow2()) },
		"compressed qcow2": func(b *bench) { b.job.Image = b.offer("image", b.qcow2("-c")) },
		"SHA-512":          func(b *bench) { b.job.Image.Digest = fmt.Sprintf("%X", sha512.Sum512(b.raw)) },
		"local files": func(b *bench) {
			b.qcow2()
			b.put("seed", string(b.seed))
			b.job.Image, b.job.Seed = plan.Download{URL: filepath.Join(b.in.root, "qcow2")}, plan.Download{URL: filepath.Join(b.in.root, "seed")}
		},
		"a late disk": func(b *bench) {
			b.put("sys/block/sdb/size", "0\n")
			b.in.pace.disk = time.Minute
			b.when("for a late disk", func() { b.addDisk("sdb", "SYSTEM", 0xd2) })
		},
		"a server without ranges": func(b *bench) {
			b.cutOnce(func(*http.Request) {})
			cut := b.fault
			b.fault = func(w http.ResponseWriter, r *http.Request) bool { r.Header.Del("Range"); return cut(w, r) }
		},
		"a download that stalls": func(b *bench) {
			b.in.pace.stall, b.in.pace.network = 300*time.Millisecond, time.Minute
			b.cutOnce(func(r *http.Request) { <-r.Context().Done() })
		},
		"a server that is away at the end": func(b *bench) {
			refusals := 0
			b.when("installed on", func() { b.mu.Lock(); refusals = 5; b.mu.Unlock() })
			b.fault = func(w http.ResponseWriter, _ *http.Request) bool {
				if refusals--; refusals >= 0 {
					w.WriteHeader(http.StatusServiceUnavailable)
				}
				return refusals >= 0
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			prepare(b)
			b.installs("sdb")
		})
	}
}

func TestDownloadResumes(t *testing.T) {
	b := newBench(t)
	ranges := b.cutOnce(func(*http.Request) {})
	b.installs("sdb")
	if want := []string{"", fmt.Sprintf("bytes=%d-", len(b.raw)/2)}; !slices.Equal(*ranges, want) {
		t.Errorf("the ranges asked for are %q, want %q", *ranges, want)
	}
}

func TestRefusalsWriteNothing(t *testing.T) {
	otherDigest := strings.Repeat("0", 64)
	for want, prepare := range map[string]func(b *bench){
		"no disk is named":                       func(b *bench) { b.job.Disk = plan.DiskSelector{} },
		"the machine has /dev/sda":               func(b *bench) { b.job.Disk.Serial = "OTHER" },
		"more than one disk has":                 func(b *bench) { b.addDisk("sda", "SYSTEM", 0xd1) },
		"can swap names between boots":           func(b *bench) { b.job.Disk = plan.DiskSelector{Path: "/dev/sdb"} },
		"is also the disk for /var/lib/data":     func(b *bench) { b.job.Disk = plan.DiskSelector{WWN: "50000000000000d1"} },
		"cannot be told from the install disk":   func(b *bench) { b.addDisk("sdc", "DATA", 0xd3) },
		"read-only":                              func(b *bench) { b.put("sys/block/sdb/ro", "1\n") },
		"in use by bcache0":                      func(b *bench) { b.put("sys/block/sdb/holders/bcache0", ""); b.put("sys/block/bcache0/size", "8") },
		"sectors of 4096 bytes":                  func(b *bench) { b.put("sys/block/sdb/queue/logical_block_size", "4096\n") },
		"has 6 MiB, and the image and the seed":  func(b *bench) { b.put("sys/block/sdb/size", "12288\n") },
		"declined":                               func(b *bench) { b.in.Confirm = func(string) error { return errors.New("declined") } },
		"digest must be given":                   func(b *bench) { b.job.Image.Digest = "" },
		"neither SHA-256 nor SHA-512":            func(b *bench) { b.job.Image.Digest = "abcd" },
		"the seed has the digest":                func(b *bench) { b.job.Seed.Digest = otherDigest },
		"not an ISO 9660 image":                  func(b *bench) { b.job.Seed = b.offer("seed", []byte("#cloud-config\n")) },
		"404 Not Found":                          func(b *bench) { b.job.Image.URL += "-gone" },
		"not a disk with a GPT":                  func(b *bench) { b.job.Image = b.offer("image", oldData) },
		"it must be qcow2, raw or gzipped raw":   func(b *bench) { b.job.Image = b.offer("image", nil) },
		"reading the image as qcow2":             func(b *bench) { b.job.Image = b.offer("image", b.qcow2()[:50]) },
		"the image's partition table is damaged": func(b *bench) { b.raw[2*sectorSize+40]++; b.job.Image = b.offer("image", b.raw) },
		"the image has the digest":               func(b *bench) { b.offer("image", b.qcow2()) },
		"SYSTEM, WWN 0x50000000000000d3":         func(b *bench) { b.when("installing on", func() { b.addDisk("sdc", "SYSTEM", 0xd3) }) },
		"backing file": func(b *bench) {
			b.qcow2()
			overlay := filepath.Join(b.in.root, "overlay")
			b.run("", "qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", "qcow2", overlay)
			b.job.Image = b.offer("image", b.read(overlay))
		},
		"503 Service Unavailable (not now)": func(b *bench) {
			b.fault = func(w http.ResponseWriter, r *http.Request) bool {
				if r.Method == http.MethodGet {
					http.Error(w, "not now", http.StatusServiceUnavailable)
				}
				return r.Method == http.MethodGet
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			prepare(b)
			b.fails(want)
			b.untouched("sda", "sdb")
		})
	}
}

func TestADataDiskThatInheritsADeadDisksNameIsNotWritten(t *testing.T) {
	b := newBench(t)
	b.check(os.RemoveAll(filepath.Join(b.in.root, "sys/block/sdb")))
	b.job.Disk, b.job.DataDisks[0].DiskSelector = plan.DiskSelector{Path: "/dev/sda"}, plan.DiskSelector{Path: "/dev/sdb"}
	b.fails("/dev/sda may be the disk for /var/lib/data")
	b.untouched("sda")

	for _, other := range []plan.DiskSelector{{Path: "/dev/nvme0n1"}, {Serial: "OTHER"}} {
		b.job.DataDisks[0].DiskSelector = other
		if _, err := b.in.FindDisk(t.Context(), b.job); err != nil {
			t.Errorf("a missing disk with the %s is not /dev/sda, but got %v", other, err)
		}
	}
}

// A raw image is written as it comes, so its faults show late.
func TestBadStreamLeavesNoTable(t *testing.T) {
	for want, prepare := range map[string]func(b *bench){
		"the image has the digest": func(b *bench) { b.raw[3*mib]++; b.offer("image", b.raw) },
		"cut off after 3 of 5 MiB": func(b *bench) { b.job.Image = b.offer("image", b.raw[:3*mib+1]) },
	} {
		t.Run(want, func(t *testing.T) {
			b := newBench(t)
			b.installs("sdb")
			prepare(b)
			b.fails(want)
			if disk := b.read(b.device("sdb")); !bytes.Equal(disk[:mib], zeros[:]) || !bytes.Equal(disk[diskSize-mib:], zeros[:]) {
				t.Error("a partition table is left")
			}
			b.untouched("sda")
		})
	}
}

func TestFindDiskWritesNothing(t *testing.T) {
	b := newBench(t)
	if device, err := b.in.FindDisk(t.Context(), b.job); err != nil || device != b.device("sdb") {
		t.Errorf("got %q, %v", device, err)
	}
	b.job.Disk.Serial = "DATA"
	if device, err := b.in.FindDisk(t.Context(), b.job); err == nil || device != "" || b.lastReport().State != plan.InstallFailed {
		t.Errorf("for the data disk, got %q, %v and the report %+v", device, err, b.lastReport())
	}
	b.untouched("sda", "sdb")
}

func TestLoad(t *testing.T) {
	b := newBench(t)
	text, err := json.Marshal(b.job)
	b.check(err)
	if job, err := b.in.Load(t.Context(), b.offer("job", text).URL); err != nil || fmt.Sprint(job) != fmt.Sprint(b.job) {
		t.Errorf("got %+v, %v", job, err)
	}
	for text, want := range map[string]string{"": "not the JSON", "<html>": "not the JSON", `{"format": 2}`: "have format 2"} {
		if _, err := b.in.Load(t.Context(), b.offer("job", []byte(text)).URL); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("for %q, got %v, want an error with %q", text, err, want)
		}
	}
}

func TestParseParameters(t *testing.T) {
	const line = "initrd=a rekindle.install=http://192.0.2.1/x?a=b rekindle.mac=52:54:00:00:00:01 rekindle.ip=192.0.2.7 "
	for more, want := range map[string]string{
		"rekindle.netmask=255.255.254.0 rekindle.gateway=192.0.2.1 rekindle.dns=192.0.2.2\n": "http://192.0.2.1/x?a=b 52:54:00:00:00:01 192.0.2.7/23 192.0.2.1 192.0.2.2",
		"rekindle.netmask= rekindle.gateway=0.0.0.0 rekindle.dns=":                           "192.0.2.7/32 invalid IP invalid IP",
		"rekindle.netmask=255.0.255.0":                                                       "must be a netmask",
		"rekindle.install=":                                                                  "must be a URL",
		"rekindle.mac=${netX/mac}":                                                           "must be a MAC address",
		"rekindle.ip=":                                                                       "must be an IPv4 address",
		"rekindle.gateway=router":                                                            "must be an IP address",
	} {
		p, err := parseParameters(line + more)
		got := fmt.Sprintf("%s %s %s %s %s", p.installation, p.mac, p.address, p.gateway, p.dns)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("for %q, got %q, want %q", more, got, want)
		}
	}
}
