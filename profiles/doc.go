// Package profiles holds data about operating systems and Kubernetes releases, and its look-up.
package profiles
