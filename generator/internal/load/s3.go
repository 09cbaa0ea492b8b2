package load

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/rekindle-k8s/rekindle/generator/internal/spec"
)

// The bucket's keys among the references to passwords. No registry has such a name.
const (
	s3AccessKey = "s3 accessKey"
	s3SecretKey = "s3 secretKey"
)

var bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)

func (l *loader) s3(v *spec.Value) *spec.S3 {
	s := &spec.S3{
		Endpoint: l.baseURL(v.Get("endpoint"), "the bucket's endpoint"), Bucket: textOr(v.Get("bucket"), ""),
		Region: textOr(v.Get("region"), ""), Prefix: strings.Trim(textOr(v.Get("prefix"), ""), "/"),
	}
	if u, err := url.Parse(s.Endpoint); err == nil && u.Path != "" {
		l.Error(v.Get("endpoint").Pos, "the bucket's endpoint has a path", "give only the server, and the rest as bucket and prefix")
	}
	if given(v.Get("bucket")) && !bucketName.MatchString(s.Bucket) {
		l.Error(v.Get("bucket").Pos, "this is not the name of a bucket", "give the name alone, without s3:// or a folder")
	}
	if s.Prefix != "" && (len(s.Prefix) > 800 || slices.ContainsFunc(strings.Split(s.Prefix, "/"), func(part string) bool { return strings.Trim(part, ".") == "" })) {
		l.Error(v.Get("prefix").Pos, "the prefix has an empty folder or one of dots, or is longer than 800 bytes", "write it as backups/etcd")
	}
	for name, ref := range map[string]*spec.Value{s3AccessKey: v.Get("accessKey"), s3SecretKey: v.Get("secretKey")} {
		if given(ref) && !passwordRef.MatchString(ref.Text) {
			l.Error(ref.Pos, "a key does not belong in the cluster file", "write env:VARIABLE or file:PATH, and keep the key there")
		} else if given(ref) {
			l.passwords[name] = ref
		}
	}
	return s
}

// S3 returns the bucket with its keys, or nil.
func (f *File) S3() (*spec.S3, spec.Findings) {
	if f.Cluster.Etcd.Snapshots.S3 == nil {
		return nil, nil
	}
	l, s := &loader{dir: f.dir, read: map[string][]byte{}}, *f.Cluster.Etcd.Snapshots.S3
	// No key has a space in it, and a header could not carry one at its end.
	key := func(name string) spec.Secret {
		return spec.Secret(strings.TrimSpace(string(l.password(f.passwords[name]))))
	}
	s.AccessKey, s.SecretKey = key(s3AccessKey), key(s3SecretKey)
	return &s, l.Findings
}
