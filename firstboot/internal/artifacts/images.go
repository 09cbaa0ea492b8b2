package artifacts

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rekindle-k8s/rekindle/firstboot/internal/durable"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/host"
	"github.com/rekindle-k8s/rekindle/firstboot/internal/steps"
	"github.com/rekindle-k8s/rekindle/internal/plan"
)

// importedPath is among containerd's own data, so that the note and the images are lost together.
const importedPath = "/var/lib/containerd/rekindle-imported.json"

// ImportImages gives containerd each archive in plan.ImagesDir once. The images are pinned: they
// may exist in no registry, so the kubelet must not collect them as garbage.
func ImportImages(ctx context.Context, binDir string) error {
	archives, err := filepath.Glob(filepath.Join(plan.ImagesDir, "*.tar"))
	if err != nil {
		return err
	}
	imported, _ := durable.Load[map[string]string](importedPath) // if unreadable, import again
	if imported == nil {
		imported = map[string]string{}
	}
	for _, archive := range archives {
		info, err := os.Stat(archive)
		if err != nil {
			return err
		}
		version := fmt.Sprint(info.Size(), info.ModTime().Unix())
		if imported[archive] == version {
			continue
		}
		// The kubelet waits for this, so unpacking is left to each image's first use.
		if _, err := host.Run(ctx, filepath.Join(binDir, "ctr"), "--namespace=k8s.io", "images", "import",
			"--local", "--no-unpack", "--label=io.cri-containerd.pinned=pinned", archive); err != nil {
			return steps.Wait("the import of "+archive, err, "it must be an OCI or Docker image archive")
		}
		imported[archive] = version
		if err := durable.Save(importedPath, imported); err != nil {
			return err
		}
	}
	return nil
}
