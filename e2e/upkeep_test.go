//go:build e2e || vm

package e2e

import (
	"fmt"
	"time"

	"github.com/rekindle-k8s/rekindle/e2e/scenario"
)

const labSources = `{path: /etc/apt/sources.list, content: "deb [trusted=yes] http://` + scenario.RepositoryAddress + ` ./"}`

// windowFromNow is an edit that opens a maintenance window for two hours.
func windowFromNow() string {
	now := time.Now().UTC()
	return fmt.Sprintf(`maintenance: {window: "%s-%s"}`, now.Format("Mon 15:04"), now.Add(2*time.Hour).Format("15:04"))
}
