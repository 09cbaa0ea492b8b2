module github.com/rekindle-k8s/rekindle

go 1.26
