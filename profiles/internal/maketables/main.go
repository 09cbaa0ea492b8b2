// Command maketables makes the tables of flags, feature gates and kubelet settings in
// profiles/options. It keeps names, types, stages, defaults and locks, and no text.
//
//	maketables -etcd DIR
//	maketables -kubernetes VERSION [-bin DIR] [-docs CHECKOUT -commit COMMIT]
//
// Each run compares a release with the table before it, so make them from oldest to newest.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/rekindle-k8s/rekindle/profiles"
)

func main() {
	log.SetFlags(0)
	out := flag.String("out", "profiles/options", "folder of the tables")
	etcd := flag.String("etcd", "", "folder that holds an etcd binary")
	kubernetes := flag.String("kubernetes", "", "Kubernetes release, such as 1.34.3")
	bin := flag.String("bin", "", "folder that holds that release's binaries")
	var docs reference
	flag.StringVar(&docs.checkout, "docs", "", "git checkout of Kubernetes' website")
	flag.StringVar(&docs.commit, "commit", "", "the website's commit that updated the component reference for that release")
	flag.Parse()
	if (*etcd == "") == (*kubernetes == "") || (docs.checkout == "") != (docs.commit == "") || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *etcd != "" {
		err = makeEtcd(ctx, store(*out), *etcd)
	} else {
		err = makeKubernetes(ctx, store(*out), *kubernetes, *bin, docs)
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func makeEtcd(ctx context.Context, tables store, bin string) error {
	options, err := etcdOptions(ctx, bin)
	if err != nil {
		return err
	}
	previous, err := tables.before("etcd", options.Version)
	if err != nil {
		return err
	}
	noteRemoved(options, previous)
	return tables.write("etcd", options)
}

func makeKubernetes(ctx context.Context, tables store, version, bin string, docs reference) error {
	previous, err := tables.before("kubernetes", version)
	if err != nil {
		return err
	}
	options := &profiles.Options{Version: version}
	switch {
	case bin != "":
		if options, err = kubernetesOptions(ctx, bin); err == nil && options.Version != version {
			err = fmt.Errorf("%s holds Kubernetes %s, not %s", bin, options.Version, version)
		}
		if err == nil {
			err = addNeeds(ctx, version, options.Gates.Entries)
		}
	case previous == nil:
		err = errors.New("without -bin, flags are derived from the release before, which has no table; make that first")
	default:
		if options.Flags, err = derivedFlags(ctx, version, previous, docs); err == nil {
			options.Gates, err = compiledGates(ctx, version)
		}
	}
	if err != nil {
		return err
	}
	if options.Settings, err = compiledSettings(ctx, version); err != nil {
		return err
	}
	if previous == nil && docs.checkout != "" {
		if previous, err = docs.everListed(ctx); err != nil {
			return err
		}
	}
	noteRemoved(options, previous)
	return tables.write("kubernetes", options)
}
