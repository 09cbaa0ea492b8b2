//go:build !linux

package durable

import (
	"errors"
	"os"
)

func createUnnamed(string) (file *os.File, made bool) { return nil, false }

func linkUnnamed(*os.File, string) error { return errors.ErrUnsupported }
