package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// Contents is what a snapshot would bring back.
type Contents struct {
	Format int `json:"format"`
	Info
	// From is the node or the bucket that it came from, unless it is a file.
	From string `json:"from,omitempty"`
	// Objects counts Kubernetes' objects by their resource, such as secrets.
	Objects map[string]int `json:"objects"`
}

// resources are those that Kubernetes stores under another name.
var resources = map[string]string{"minions": "nodes", "services/specs": "services", "services/endpoints": "endpoints"}

// Read is Inspect, and goes through every key.
func Read(path string) (Contents, error) {
	info, err := Inspect(path)
	if err != nil {
		return Contents{}, err
	}
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return Contents{}, err
	}
	present := map[string]bool{}
	err = db.View(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("key")).ForEach(func(revision, value []byte) error {
			var entry mvccpb.KeyValue
			err := entry.Unmarshal(value)
			present[string(entry.Key)] = len(revision) == revisionSize
			return err
		})
	})
	if err := errors.Join(err, db.Close()); err != nil {
		return Contents{}, fmt.Errorf("it is not an etcd database: %w", err)
	}
	contents := Contents{Format: Format, Info: info, Objects: map[string]int{}}
	for key, exists := range present {
		parts := strings.Split(key, "/")
		if !exists || len(parts) < 4 || parts[1] != "registry" {
			continue
		}
		resource := parts[2]
		if resource == "services" {
			resource += "/" + parts[3]
		} else if strings.Contains(resource, ".") { // a group
			resource = parts[3] + "." + resource
		}
		contents.Objects[cmp.Or(resources[resource], resource)]++
	}
	return contents, nil
}
