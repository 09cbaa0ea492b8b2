package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rekindle-k8s/rekindle/firstboot"
)

func installCommand(command func(use, short string, do func(context.Context) error) *cobra.Command) *cobra.Command {
	var (
		options                        = firstboot.InstallOptions{Progress: os.Stderr}
		printDisk, wipe, addEntry, yes bool
	)
	cmd := command("install", "Erase a disk and write a cloud image and a node's seed to it", func(ctx context.Context) error {
		if !yes {
			options.Confirm = func(disk string) error { return confirmErase(ctx, disk) }
		}
		var device string
		var err error
		switch {
		case printDisk:
			device, err = firstboot.FindInstallDisk(ctx, options)
		case wipe:
			device, err = firstboot.WipeInstallDisk(ctx, options)
		case addEntry:
			return firstboot.AddBootEntry(ctx, options)
		default:
			return firstboot.Install(ctx, options)
		}
		if err == nil {
			_, err = fmt.Println(device)
		}
		return err
	})
	cmd.Example = "  firstboot install --disk /dev/nvme0n1 --image debian-13-generic-amd64.qcow2 --seed seed.iso"
	flags := cmd.Flags()
	flags.StringVar(&options.Disk, "disk", "", "`PATH` of the whole disk")
	flags.StringVar(&options.Image, "image", "", "`FILE` or URL of the image: qcow2, raw or gzipped raw")
	flags.StringVar(&options.Digest, "digest", "", "the image's SHA-256 or SHA-512 in `HEX`, which a URL needs")
	flags.StringVar(&options.Seed, "seed", "", "the node's seed.iso `FILE`")
	flags.StringVar(&options.From, "from", "", "`URL` or file of the instructions from rekindle serve, in place of the other four")
	flags.BoolVar(&printDisk, "print-disk", false, "print the disk's device and write nothing")
	flags.BoolVar(&wipe, "wipe", false, "only stop the disk's RAID and LVM, erase its partitions and print its device")
	flags.BoolVar(&addEntry, "add-boot-entry", false, "only tell this machine's UEFI of the disk, once that is written")
	flags.BoolVar(&yes, "yes", false, "do not ask")
	cmd.MarkFlagsOneRequired("from", "disk")
	cmd.MarkFlagsRequiredTogether("disk", "image", "seed")
	cmd.MarkFlagsMutuallyExclusive("from", "disk")
	cmd.MarkFlagsMutuallyExclusive("from", "digest")
	cmd.MarkFlagsMutuallyExclusive("print-disk", "wipe", "add-boot-entry")
	return cmd
}

func confirmErase(ctx context.Context, disk string) error {
	fmt.Fprintf(os.Stderr, "This erases %s. Go on? [y/N] ", disk)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	}
	return errors.New("nothing was written; answer y, or pass --yes")
}
