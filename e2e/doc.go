// Package e2e holds the scenarios, which boot real clusters in the lab. They are
// behind the build tag e2e and need root: run them with "make e2e".
package e2e
