//go:build !unix

package workspace

// exclude does nothing on a system that cannot lock a folder.
func exclude(string) (release func()) { return func() {} }
