//go:build !unix

package durable

import (
	"errors"
	"os"
)

// Lock fails on this system.
func Lock(*os.File) error { return errors.ErrUnsupported }

// LockShared fails on this system.
func LockShared(*os.File) error { return errors.ErrUnsupported }

// Locked is false on this system.
func Locked(*os.File) bool { return false }
