package examine

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	// syncBytes is about what etcd adds to its log in one write.
	syncBytes  = 2300
	syncWrites = 21
	syncBudget = 2 * time.Second
	// caNotice leaves time to build a new cluster, since nothing renews a CA.
	caNotice = 365 * 24 * time.Hour
)

func machineID(path string) string {
	id, _ := os.ReadFile(path) // a machine without one shares none
	if id = bytes.TrimSpace(id); len(id) != 32 {
		return ""
	}
	sum := sha256.Sum256(append([]byte("rekindle machine ID "), id...))
	return hex.EncodeToString(sum[:8])
}

// disks lists each file system once, with those of the folders that are on it.
func disks(folders []string) []nodeapi.Disk {
	var found []nodeapi.Disk
	index := map[uint64]int{}
	for _, folder := range folders {
		var file unix.Stat_t
		var system unix.Statfs_t
		if unix.Stat(folder, &file) != nil || unix.Statfs(folder, &system) != nil || system.Blocks == 0 {
			continue
		}
		if i, known := index[file.Dev]; known {
			found[i].Paths = append(found[i].Paths, folder)
			continue
		}
		index[file.Dev] = len(found)
		found = append(found, nodeapi.Disk{
			Paths: []string{folder}, Free: system.Bavail * uint64(system.Bsize), Total: system.Blocks * uint64(system.Bsize),
			NoInodes: system.Files > 0 && system.Ffree == 0,
		})
	}
	return found
}

// syncTime returns the median of a few durable writes, or zero if the folder takes none. A disk
// that hangs gets the time for which it was waited for.
func syncTime(ctx context.Context, folder string) time.Duration {
	ctx, cancel := context.WithTimeout(ctx, syncBudget)
	defer cancel()
	times := make(chan time.Duration, syncWrites)
	go timeWrites(ctx, folder, times)
	var seen []time.Duration
	for {
		select {
		case took, more := <-times:
			if more {
				seen = append(seen, took)
				continue
			}
		case <-ctx.Done():
			seen = append(seen, syncBudget)
		}
		if seen == nil {
			return 0
		}
		slices.Sort(seen)
		return seen[len(seen)/2]
	}
}

func timeWrites(ctx context.Context, folder string, times chan<- time.Duration) {
	defer close(times)
	file, err := os.CreateTemp(folder, ".sync-probe")
	if err != nil {
		return
	}
	defer file.Close()
	// Without a name, it cannot be left behind.
	if os.Remove(file.Name()) != nil {
		return
	}
	for range syncWrites {
		began := time.Now()
		if _, err := file.Write(make([]byte, syncBytes)); err != nil || unix.Fdatasync(int(file.Fd())) != nil || ctx.Err() != nil {
			return
		}
		times <- time.Since(began)
	}
}

// Certificates says when those on the node end.
func Certificates(p *plan.Plan) []nodeapi.Certificate {
	paths := []string{
		plan.RootCAPath, plan.KubernetesCA.CertPath(), plan.FrontProxyCA.CertPath(), plan.EtcdCA.CertPath(),
		plan.KubeletCertPath, plan.KubeletServingCertPath,
	}
	for _, issued := range p.Certificates {
		paths = append(paths, issued.Path)
	}
	var found []nodeapi.Certificate
	for _, path := range paths {
		if cert, ok := certificate(path, p.Cluster.CertLifetime); ok {
			found = append(found, cert)
		}
	}
	return found
}

func certificate(path string, lifetime time.Duration) (nodeapi.Certificate, bool) {
	text, _ := os.ReadFile(path) // a step waits for one that is missing
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		// The kubelet, which renews last, does so with a tenth of the life left at the latest.
		notice := min(lifetime, cert.NotAfter.Sub(cert.NotBefore)) / 12
		if cert.IsCA {
			notice = caNotice
		}
		return nodeapi.Certificate{Path: path, NotAfter: cert.NotAfter, Overdue: cert.NotAfter.Add(-notice), CA: cert.IsCA}, true
	}
	return nodeapi.Certificate{}, false
}
