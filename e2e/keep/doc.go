// Package keep runs a small cluster and keeps what it stores as a release of internal/testkit/releases. Its
// one test is behind the build tag e2e, and "make keep-release" runs it.
package keep
