package firstboot

import (
	"context"
	"io"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/machine/artifacts"
)

// Template says what Preload bakes, and where.
type Template struct {
	// From are the paths or URLs of artifacts folders, in the order to try.
	From []string
	// Root is where the template's file system is, such as "/".
	Root string
	// OS and Arch are named as in a cluster file. Without an OS, the template's os-release names it.
	OS, Arch string
}

// Preload puts a cluster's programs and images into a machine image. It writes no identity or secret,
// and refuses an image that holds one.
func Preload(ctx context.Context, t Template, progress io.Writer) error {
	return artifacts.Preload{From: t.From, Root: t.Root, OS: t.OS, Arch: t.Arch, Progress: progress}.Run(ctx)
}
