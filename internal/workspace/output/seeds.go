package output

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/rekindle-k8s/rekindle/generator"
	"github.com/rekindle-k8s/rekindle/internal/deliver/seed"
)

// checkSeeded makes sure of the artifacts that seed disks take from the folder, before any is copied.
func checkSeeded(dir string, out *generator.Output) error {
	checked := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(out.Seeds)) {
		for _, digest := range out.Seeds[name] {
			artifact := "artifacts/sha256/" + digest
			if checked[digest] || out.Files[artifact] != nil {
				continue
			}
			checked[digest] = true
			file := filepath.Join(dir, filepath.FromSlash(artifact))
			switch got, err := digestOf(file); {
			case errors.Is(err, fs.ErrNotExist):
				return fmt.Errorf("the seed disks need %s, which does not exist; run `rekindle fetch` with the same output folder", file)
			case err != nil:
				return err
			case got != digest:
				return fmt.Errorf("the seed disks need %s, which is damaged; run `rekindle fetch` with the same output folder", file)
			}
		}
	}
	return nil
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// stageSeeds writes a seed disk beside each staged config that has one. A seed that the last run
// wrote, and that nothing has touched since, is linked and not written again.
func stageSeeds(dir, stage string, out *generator.Output) error {
	lastRun, noLastRun := os.Stat(filepath.Join(dir, indexName))
	for name, digests := range out.Seeds {
		staged, present := filepath.Join(stage, filepath.FromSlash(name)), filepath.Join(dir, filepath.FromSlash(name))
		image, err := seed.FromFolder(filepath.Dir(staged), filepath.Join(dir, "artifacts"), digests...)
		if err == nil {
			info, absent := os.Lstat(present)
			untouched := noLastRun == nil && absent == nil && info.Mode() == 0o600 && !info.ModTime().After(lastRun.ModTime())
			if !untouched || !image.WrittenTo(present) || os.Link(present, staged) != nil {
				err = writeSeed(staged, image)
			}
		}
		if err != nil {
			return fmt.Errorf("writing the seed disk of %s: %w", path.Base(path.Dir(name)), err)
		}
	}
	return nil
}

func writeSeed(path string, image *seed.Image) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = image.WriteTo(file)
	return errors.Join(err, file.Close())
}
