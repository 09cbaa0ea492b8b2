// Package bench measures Rekindle, beside kubeadm and Butane where they do the same job. The
// measurements are behind the build tag e2e, and "make bench" runs them.
package bench
