package artifacts

import (
	"path/filepath"
	"testing"

	"github.com/rekindle-k8s/rekindle/internal/durable"
	"github.com/rekindle-k8s/rekindle/internal/plan"
	"github.com/rekindle-k8s/rekindle/internal/testkit/releases"
)

func TestStateOfEveryReleaseOpensWhole(t *testing.T) {
	releases.State(t, releases.First, plan.ReceiptsDir+"/*.json", durable.Load[receipt])
	releases.State(t, releases.First, plan.ReceiptsDir+"/"+shelfDir+"/*.json", durable.Load[receipt])
	releases.State(t, releases.First, containerdRoot+"/"+importedName, func(path string) (map[string]string, error) {
		return (&imageStore{root: filepath.Dir(path)}).imported(), nil
	})
}
