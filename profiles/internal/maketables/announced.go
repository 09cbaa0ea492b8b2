package main

import "github.com/rekindle-k8s/rekindle/profiles"

type change struct {
	added   map[string]profiles.Type
	removed []string
}

// announced holds the changes of flags that each minor release's notes name, by program. The notes
// are prose, so this is the one input that is typed in. It is not used where there are binaries.
var announced = map[int]map[string]change{
	35: {
		"kubelet": {removed: []string{"pod-infra-container-image"}},
	},
}
