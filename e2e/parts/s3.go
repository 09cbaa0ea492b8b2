package parts

import (
	"context"
	"path/filepath"
)

const minioVersion = "2025.01.20.14.49.07"

// S3Server returns the path of MinIO's server. Only conda-forge is asked for it, so without micromamba
// it returns no path.
func S3Server(ctx context.Context) (string, error) {
	if !hasMicromamba() {
		return "", nil
	}
	dir, err := cached("minio-"+minioVersion, func(dir string) error {
		return fromCondaForge(ctx, dir, []string{"minio"}, "minio-server="+minioVersion)
	})
	return filepath.Join(dir, "minio"), err
}
