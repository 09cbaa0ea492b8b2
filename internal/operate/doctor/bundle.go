package doctor

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/operate/fleet"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/scrub"
	"github.com/rekindle-k8s/rekindle/pki"
)

// This file writes the archive that goes with a bug report. It leaves out whatever may hold a
// user's secrets in unknown form (the cluster file, plans, the logs of the user's units), and takes
// the known ones out of the rest.

const (
	// maxNodes bounds the nodes whose logs are taken.
	maxNodes    = 25
	logLines    = 2000
	logsTimeout = 30 * time.Second
)

// Bundle is what goes into a bundle beside the logs.
type Bundle struct {
	Version  string
	Nodes    []generator.Node
	Evidence Evidence
	Report   Report
}

// CheckBundlePath fails if WriteBundle could not make the file, before any node has been asked.
func CheckBundlePath(path string) error {
	if path == "" || path == "-" {
		return errors.New("--bundle needs a file's name")
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; name another file", path)
	}
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot write %s: %s is not a folder", path, filepath.Dir(path))
	}
	return nil
}

// WriteBundle fetches the nodes' logs and writes a new gzipped tar archive.
func WriteBundle(ctx context.Context, path string, f *fleet.Fleet, secrets *pki.Secrets, c Bundle) error {
	var text bytes.Buffer
	failed := c.Report.WriteText(&text)
	files := map[string]string{"version.txt": c.Version + "\n", "doctor.txt": text.String()}
	failed = errors.Join(failed, addJSON(files, "doctor.json", c.Report), addJSON(files, "status.json", c.Evidence.Status), addJSON(files, "nodes.json", c.Nodes))
	for _, n := range c.Evidence.Nodes {
		if n.Answered() {
			failed = errors.Join(failed, addJSON(files, "nodes/"+n.Name()+"/examination.json", n.Exam))
		}
	}
	maps.Copy(files, fetchLogs(ctx, f, interesting(c)))
	if err := errors.Join(failed, context.Cause(ctx)); err != nil {
		return err
	}
	archive, err := pack(files, scrub.New(secrets))
	if err != nil {
		return err
	}
	return durable.WriteNew(path, archive, 0o600)
}

func addJSON[T any](files map[string]string, name string, value T) error {
	text, err := json.MarshalIndent(value, "", "  ")
	files[name] = string(text) + "\n"
	return err
}

// interesting puts the nodes that the cluster rests on first, and then those with a fault.
func interesting(c Bundle) []fleet.Node {
	blamed := map[string]bool{}
	for _, cause := range c.Report.Causes {
		for _, name := range cause.Nodes {
			blamed[name] = blamed[name] || !cause.Warning
		}
	}
	var core, faulty, rest []fleet.Node
	for _, n := range c.Evidence.Nodes {
		switch {
		case n.Elsewhere.Answered():
			faulty = append(faulty, n.Elsewhere.Node)
		case !n.Answered():
		case n.Node.Has(pki.ControlPlane) || n.Node.Has(pki.Etcd):
			core = append(core, n.Node)
		case blamed[n.Name()]:
			faulty = append(faulty, n.Node)
		default:
			rest = append(rest, n.Node)
		}
	}
	all := slices.Concat(core, faulty, rest)
	return all[:min(len(all), maxNodes)]
}

func fetchLogs(ctx context.Context, f *fleet.Fleet, nodes []fleet.Node) map[string]string {
	units := []string{
		plan.FetchUnit, plan.FirstbootUnit, plan.TrialUnit, plan.BalancerUnit, plan.ContainerdUnit, plan.EtcdUnit, plan.APIServerUnit,
		plan.ControllerManagerUnit, plan.SchedulerUnit, plan.KubeletUnit, plan.KubeProxyUnit,
	}
	files := map[string]string{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for _, node := range nodes {
		calls.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, logsTimeout)
			defer cancel()
			for _, unit := range units {
				var log bytes.Buffer
				err := f.Client(node).Logs(ctx, nodeapi.LogsQuery{Unit: unit, Lines: logLines}, &log)
				if nodeapi.IsCode(err, nodeapi.CodeInvalid) {
					continue // not a unit of its roles
				} else if err != nil {
					// The half of a secret in a line that was cut would not be recognised.
					log.Truncate(bytes.LastIndexByte(log.Bytes(), '\n') + 1)
					fmt.Fprintf(&log, "-- the log could not be read to its end: %v\n", err)
				}
				mu.Lock()
				files["nodes/"+node.Name+"/"+strings.TrimSuffix(unit, ".service")+".log"] = log.String()
				mu.Unlock()
			}
		})
	}
	calls.Wait()
	return files
}

// pack is the only way into the archive, so nothing gets past the scrubber.
func pack(files map[string]string, clean func(string) string) ([]byte, error) {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := []byte(clean(files[name]))
		if err := archive.WriteHeader(&tar.Header{Name: "rekindle-bundle/" + name, Mode: 0o600, Size: int64(len(content)), ModTime: time.Now()}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
