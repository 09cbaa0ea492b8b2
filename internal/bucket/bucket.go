// Package bucket keeps a cluster's snapshots in its folder of an S3 bucket, encrypted with age.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

const (
	suffix = ".age"
	// partSize is what an upload holds in memory. S3 takes 10,000 parts.
	partSize = 8 << 20
)

// Bucket is safe for concurrent use.
type Bucket struct {
	config    plan.Bucket
	client    *minio.Client
	transport *http.Transport
}

// Open calls nobody yet.
func Open(config plan.Bucket, sources plan.Sources) (*Bucket, error) {
	endpoint, err := url.Parse(config.Endpoint)
	if err != nil {
		return nil, err
	}
	b := &Bucket{config: config, transport: sources.Transport()}
	b.transport.TLSHandshakeTimeout, b.transport.ResponseHeaderTimeout = 10*time.Second, time.Minute
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewStaticV4(config.AccessKey, config.SecretKey, ""), Secure: endpoint.Scheme == "https",
		Region: config.Region, Transport: b.transport, MaxRetries: 3,
	})
	return b, err
}

// Close drops idle connections.
func (b *Bucket) Close() { b.transport.CloseIdleConnections() }

// String returns the folder as an s3:// URL.
func (b *Bucket) String() string { return "s3://" + b.config.Name + "/" + b.config.Folder }

func (b *Bucket) key(name string) string { return b.config.Folder + name + suffix }

// failed gives the server's own answer.
func (b *Bucket) failed(doing string, err error) error {
	if answer, ok := errors.AsType[minio.ErrorResponse](err); ok && answer.Code != "" {
		err = fmt.Errorf("%s: %w", answer.Code, err)
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s at %s: %w", doing, b, b.config.Endpoint, err)
}

// List returns the snapshots, oldest first. It passes over any other object.
func (b *Bucket) List(ctx context.Context) (kept []nodeapi.KeptSnapshot, err error) {
	for object := range b.client.ListObjectsIter(ctx, b.config.Name, minio.ListObjectsOptions{Prefix: b.config.Folder}) {
		if object.Err != nil {
			return nil, b.failed("listing", object.Err)
		}
		name, encrypted := strings.CutSuffix(strings.TrimPrefix(object.Key, b.config.Folder), suffix)
		if snapshot, ours := nodeapi.ParseSnapshotName(name); ours && encrypted {
			snapshot.Size = object.Size
			kept = append(kept, snapshot)
		}
	}
	slices.SortFunc(kept, func(x, y nodeapi.KeptSnapshot) int { return strings.Compare(x.Name, y.Name) })
	return kept, b.failed("listing", ctx.Err())
}

// Put uploads a snapshot, which appears only once it is whole.
func (b *Bucket) Put(ctx context.Context, name string, snapshot io.Reader) error {
	recipient, err := agessh.ParseRecipient(b.config.Recipient)
	if err != nil {
		return err
	}
	encrypted, err := age.EncryptReader(snapshot, recipient)
	if err != nil {
		return err
	}
	// An upload that was cut off by a power cut would otherwise be billed for good. Not every key may list those.
	for upload := range b.client.ListIncompleteUploads(ctx, b.config.Name, b.config.Folder, true) {
		if upload.Err == nil && time.Since(upload.Initiated) > 24*time.Hour {
			_ = b.client.RemoveIncompleteUpload(ctx, b.config.Name, upload.Key)
		}
	}
	_, err = b.client.PutObject(ctx, b.config.Name, b.key(name), encrypted, -1, minio.PutObjectOptions{PartSize: partSize, SendContentMd5: true})
	return b.failed("uploading to", err)
}

// Get writes a snapshot as it was before its upload.
func (b *Bucket) Get(ctx context.Context, name string, identities []age.Identity, to io.Writer) error {
	object, err := b.client.GetObject(ctx, b.config.Name, b.key(name), minio.GetObjectOptions{})
	if err != nil {
		return b.failed("reading "+name+" from", err)
	}
	defer object.Close()
	plain, err := age.Decrypt(object, identities...)
	if err == nil {
		_, err = io.Copy(to, plain)
	}
	return b.failed("reading "+name+" from", err)
}

// Remove deletes a snapshot.
func (b *Bucket) Remove(ctx context.Context, name string) error {
	return b.failed("pruning", b.client.RemoveObject(ctx, b.config.Name, b.key(name), minio.RemoveObjectOptions{}))
}
