//go:build ignore

// This program prints the feature gates that a Kubernetes release registers. maketables builds it
// in a module of its own against that release.
package main

import (
	"encoding/json"
	"errors"
	"log"
	"os"

	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	logs "k8s.io/component-base/logs/api/v1"
	metrics "k8s.io/component-base/metrics/features"
	_ "k8s.io/kubernetes/pkg/features"
)

type gate struct {
	Stage   string                `json:"stage"`
	Default bool                  `json:"default"`
	Locked  bool                  `json:"locked"`
	Needs   []featuregate.Feature `json:"needs"`
}

// dependent is a gate set of Kubernetes 1.35 or later.
type dependent interface {
	Dependencies() map[featuregate.Feature][]featuregate.Feature
}

func main() {
	all := feature.DefaultMutableFeatureGate
	// Each component adds these itself.
	if err := errors.Join(logs.AddFeatureGates(all), metrics.AddFeatureGates(all)); err != nil {
		log.Fatal(err)
	}
	var needs map[featuregate.Feature][]featuregate.Feature
	if d, ok := all.(dependent); ok {
		needs = d.Dependencies()
	}
	gates := map[featuregate.Feature]gate{}
	for name, spec := range all.GetAll() {
		if spec.PreRelease != featuregate.PreAlpha {
			gates[name] = gate{string(spec.PreRelease), spec.Default, spec.LockToDefault, needs[name]}
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(gates); err != nil {
		log.Fatal(err)
	}
}
