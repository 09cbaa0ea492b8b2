package member

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekindle-k8s/rekindle/internal/bucket"
	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
	"github.com/rekindle-k8s/rekindle/internal/testkit/s3test"
	"github.com/rekindle-k8s/rekindle/pki"
)

func TestUploadsAreEncryptedAndPruneOnlyTheirOwnSeries(t *testing.T) {
	program := os.Getenv("REKINDLE_MINIO")
	if program == "" {
		t.Skip("REKINDLE_MINIO is not set; make unit sets it")
	}
	free := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	address := free.Addr().String()
	must.Do(free.Close())
	server := s3test.New(t, address, func(args ...string) *exec.Cmd { return exec.Command(program, args...) }, new(net.Dialer).DialContext)
	secrets := must.Get(pki.NewSecrets("demo", time.Now()))
	config := plan.Bucket{
		Endpoint: "http://" + address, Name: s3test.Bucket, Folder: "a b+c/demo/", AccessKey: s3test.AccessKey, SecretKey: s3test.SecretKey,
		Recipient: must.Get(secrets.BackupRecipient()),
	}
	schedule := plan.Snapshots{Every: time.Hour, Keep: 2, Dir: t.TempDir(), Bucket: &config}
	start := time.Now().Add(-100 * time.Hour).Truncate(time.Second)
	content := bytes.Repeat([]byte("a Secret's name "), 9<<16) // more than one part
	send := func(after time.Duration) (string, error) {
		kept, _ := nodeapi.ParseSnapshotName(nodeapi.SnapshotName(start.Add(after), "ours"))
		must.Do(os.WriteFile(filepath.Join(schedule.Dir, kept.Name), content, 0o600))
		_, err := upload(t.Context(), schedule, plan.Sources{}, "ours", kept)
		return kept.Name, err
	}

	// Those of an earlier series fill more than one page of a list, and come before ours.
	want := []string{config.Folder + "notes.txt", "a b+c/other/" + nodeapi.SnapshotName(start, "ours") + ".age", config.Folder + nodeapi.SnapshotName(start.AddDate(9, 0, 0), "ours") + ".age"}
	for i := range 1001 {
		want = append(want, config.Folder+nodeapi.SnapshotName(start.Add(-time.Duration(i+1)*time.Hour), "earlier")+".age")
	}
	for _, key := range want {
		server.Put(key, "x")
	}
	must.Get(send(0))
	second, third := must.Get(send(time.Hour)), must.Get(send(2*time.Hour))
	must.Get(send(2*time.Hour + time.Minute)) // as after a change of leader
	want = append(want, config.Folder+second+".age", config.Folder+third+".age")
	if got := server.Keys(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the bucket has %d objects, and not %d: %q", len(got), len(want), got[max(0, len(got)-6):])
	}

	if bytes.Contains(server.Get(config.Folder+third+".age"), content[:16]) {
		t.Error("it is stored in the clear")
	}
	b := must.Get(bucket.Open(config, plan.Sources{}))
	var got bytes.Buffer
	if err := b.Get(t.Context(), third, must.Get(secrets.BackupIdentities()), &got); err != nil || !bytes.Equal(got.Bytes(), content) {
		t.Errorf("it comes back with %d bytes: %v", got.Len(), err)
	}
	if b.Get(t.Context(), third, must.Get(must.Get(pki.NewSecrets("other", time.Now())).BackupIdentities()), &got) == nil {
		t.Error("other secrets open it")
	}
	config.SecretKey = "wrong one"
	if _, err := send(3 * time.Hour); err == nil || !strings.Contains(err.Error(), "SignatureDoesNotMatch") || strings.Contains(err.Error(), "wrong one") {
		t.Errorf("with a wrong key: %v", err)
	}
}
