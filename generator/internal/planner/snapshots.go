package planner

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/pki"
)

// snapshots returns nil if they are turned off.
func (n node) snapshots(secrets *pki.Secrets) (*plan.Snapshots, error) {
	s, dir := n.cluster.Etcd.Snapshots, plan.SnapshotsDir
	if s.Every == 0 {
		return nil, nil
	}
	if n.EtcdDisk != nil {
		dir = plan.SnapshotsOnEtcdDisk
	}
	bucket, err := Bucket(n.cluster.Name, s.S3, secrets)
	return &plan.Snapshots{Every: s.Every, Keep: s.Keep, Dir: cmp.Or(s.Dir, dir), Bucket: bucket}, err
}

// Bucket returns nil without one. The folder is named after the CA too, so that a namesake cannot prune it.
func Bucket(cluster string, s3 *spec.S3, secrets *pki.Secrets) (*plan.Bucket, error) {
	if s3 == nil {
		return nil, nil
	}
	trust, err := secrets.Trust()
	if err != nil {
		return nil, err
	}
	recipient, err := secrets.BackupRecipient()
	return &plan.Bucket{
		Endpoint: s3.Endpoint, Region: s3.Region, Name: s3.Bucket, AccessKey: string(s3.AccessKey), SecretKey: string(s3.SecretKey), Recipient: recipient,
		Folder: path.Join(s3.Prefix, cluster+"-"+strings.TrimPrefix(trust.Fingerprint(), "sha256:")[:12]) + "/",
	}, err
}

// eviction returns the highest of the kubelet's thresholds for free disk space.
func (n node) eviction() (highest plan.Threshold) {
	for key, flag := range map[string]string{"evictionHard": "eviction-hard", "evictionSoft": "eviction-soft"} {
		flagged, _ := lastValue(n.KubeletArgs, flag)
		for signal, amount := range map[string]string{"nodefs.available": "10%", "imagefs.available": "15%"} {
			if set := n.KubeletConfig.Get(key).Get(signal); set != nil {
				amount = set.Text
			} else if key == "evictionSoft" {
				amount = ""
			}
			for _, rule := range splitList(flagged) {
				if rest, found := strings.CutPrefix(rule, signal+"<"); found {
					amount = rest
				}
			}
			// The kubelet takes 100% for "off".
			if number, isShare := strings.CutSuffix(amount, "%"); isShare && number != "100" {
				percent, _ := strconv.ParseFloat(number, 64) // the kubelet refuses any other
				highest.Percent = max(highest.Percent, percent)
			} else if size, err := resource.ParseQuantity(amount); err == nil && size.Sign() > 0 {
				highest.Bytes = max(highest.Bytes, uint64(size.Value()))
			}
		}
	}
	return highest
}
