module github.com/rekindle-k8s/rekindle/e2e/tools/workload

go 1.26
