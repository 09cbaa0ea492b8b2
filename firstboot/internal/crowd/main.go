//go:build e2e

// Crowd simulates many nodes for the benchmark TestFleet. It is here, and not in e2e, because it runs firstboot's own code
// for following the control plane, taking a plan, enrolling, following routes and serving the node API. It stands in
// for the kubelet, and for the kernel, which gets no routes.
//
// Each folder in /nodes holds one node's files. It prints "joined" once all have, and the name of a Node
// whose name begins with "late" once all have its route.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// atOnce is how many nodes join at a time. They share the processors with the control plane.
const atOnce = 16

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	ctx := context.Background()
	roots, _ := filepath.Glob("/nodes/*") // the pattern is sound
	nodes := make([]*node, len(roots))
	each := func(do func(i int) error) {
		var all errgroup.Group
		all.SetLimit(atOnce)
		for i := range nodes {
			all.Go(func() error { return do(i) })
		}
		if err := all.Wait(); err != nil {
			log.Fatal(err)
		}
	}
	each(func(i int) (err error) {
		if nodes[i], err = boot(ctx, roots[i]); err == nil {
			err = nodes[i].join(ctx, os.Args[1])
		}
		return err
	})
	var mu sync.Mutex
	have := map[string]int{}
	each(func(i int) error {
		known := map[string]bool{}
		nodes[i].followRoutes(ctx, func(site nodeapi.Site) {
			if !strings.HasPrefix(site.Name, "late") || known[site.Name] {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			known[site.Name] = true
			if have[site.Name]++; have[site.Name] == len(nodes) {
				fmt.Println(site.Name)
			}
		})
		return nil
	})
	fmt.Println("joined")
	select {}
}
