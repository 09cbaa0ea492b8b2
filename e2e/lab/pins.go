package lab

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// mirroredHosts are those of the programs' URLs.
var mirroredHosts = []string{"dl.k8s.io", "github.com"}

// digests holds the SHA-256 of each file that has been read, by path.
var digests sync.Map

func digestOf(path string) (string, error) {
	if known, found := digests.Load(path); found {
		return known.(string), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, file); err != nil {
		return "", err
	}
	known, _ := digests.LoadOrStore(path, hex.EncodeToString(sum.Sum(nil)))
	return known.(string), nil
}

// pin writes the digest of every program on the mirror into the lock file, as a user may by hand. The
// mirror speaks plain HTTP, from which nodes take no checksum, and "rekindle fetch" would copy it all.
func (c *Cluster) pin() error {
	served := map[string]string{}
	for _, folder := range c.lab.Artifacts.all() {
		if strings.HasPrefix(folder, c.lab.dir) {
			continue // an output folder, which has only what was pinned
		}
		for _, host := range mirroredHosts {
			_ = fs.WalkDir(os.DirFS(folder), host, func(name string, entry fs.DirEntry, err error) error { // most have one host only
				if err == nil && !entry.IsDir() && !strings.Contains(strings.ToLower(entry.Name()), "sha256") {
					served["https://"+name] = filepath.Join(folder, name)
				}
				return nil
			})
		}
	}
	path := filepath.Join(c.Dir, "cluster.lock")
	lock, pins := map[string]json.RawMessage{"format": json.RawMessage("1")}, map[string]string{}
	if text, err := os.ReadFile(path); err == nil {
		if err := errors.Join(json.Unmarshal(text, &lock), json.Unmarshal(lock["artifacts"], &pins)); err != nil {
			return err
		}
	}
	before := len(pins)
	for url, file := range served {
		if pins[url] != "" {
			continue
		}
		var err error
		if pins[url], err = digestOf(file); err != nil {
			return err
		}
	}
	if len(pins) == before {
		return nil
	}
	lock["artifacts"], _ = json.Marshal(pins) // texts always encode
	text, err := json.MarshalIndent(lock, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
