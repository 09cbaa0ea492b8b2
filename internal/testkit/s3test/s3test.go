// Package s3test runs a real S3 server, MinIO, for a test.
package s3test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/rekindle-k8s/rekindle/internal/testkit/must"
)

// The one bucket, and the keys for it.
const (
	Bucket    = "backups"
	AccessKey = "uploader"
	SecretKey = "a/b+c secret"
)

// Server can be stopped and started, and keeps its objects meanwhile.
type Server struct {
	*minio.Client
	t       *testing.T
	command func() *exec.Cmd
	running *exec.Cmd
}

// New starts one that lasts until the test ends. command runs the program with some arguments, and dial reaches the address.
func New(t *testing.T, address string, command func(args ...string) *exec.Cmd, dial func(ctx context.Context, network, address string) (net.Conn, error)) *Server {
	t.Helper()
	dir := t.TempDir()
	s := &Server{t: t, command: func() *exec.Cmd {
		cmd := command("server", "--quiet", "--address", address, "--certs-dir", dir+"/certs", dir+"/data")
		// It would otherwise ask its maker for updates.
		cmd.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on"}
		return cmd
	}}
	s.Client = must.Get(minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), Transport: &http.Transport{DialContext: dial}, MaxRetries: 1}))
	t.Cleanup(s.Stop)
	s.Start()
	must.Do(s.MakeBucket(t.Context(), Bucket, minio.MakeBucketOptions{}))
	return s
}

// Start returns once it answers.
func (s *Server) Start() {
	s.t.Helper()
	s.running = s.command()
	must.Do(s.running.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if _, err := s.ListBuckets(s.t.Context()); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.t.Fatal("the S3 server does not answer: ", err)
		}
	}
}

// Stop kills it.
func (s *Server) Stop() {
	if s.running != nil {
		_ = s.running.Process.Kill() // it may have ended
		_ = s.running.Wait()
		s.running = nil
	}
}

// Keys returns those of all objects.
func (s *Server) Keys() (keys []string) {
	for object := range s.ListObjectsIter(s.t.Context(), Bucket, minio.ListObjectsOptions{Recursive: true}) {
		must.Do(object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

// Put stores an object.
func (s *Server) Put(key, content string) {
	must.Get(s.PutObject(s.t.Context(), Bucket, key, strings.NewReader(content), int64(len(content)), minio.PutObjectOptions{}))
}

// Get reads one.
func (s *Server) Get(key string) []byte {
	object := must.Get(s.GetObject(s.t.Context(), Bucket, key, minio.GetObjectOptions{}))
	defer object.Close()
	return must.Get(io.ReadAll(object))
}
