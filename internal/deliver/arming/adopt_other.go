//go:build !unix

package arming

func adopt(string, string) error { return nil }
