package nodeapi

import "context"

// The routes by which an etcd node helps to finish a rotation.
const (
	RouteSecretKeys Call[Nothing, SecretKeys] = "GET /v1/etcd/secret-keys"
	RoutePurge      Call[Nothing, Nothing]    = "POST /v1/etcd/purge"
)

// KeySecrets is followed by the namespace and the name of one of Kubernetes' Secrets.
const KeySecrets = "/registry/secrets/"

// SecretboxPrefix starts a Secret that is stored under one of Rekindle's keys. The key's name and a colon follow.
const SecretboxPrefix = "k8s:enc:secretbox:v1:"

// SecretKeys counts the Secrets in etcd by the name of their key. Those that are stored in any other way have the empty name.
type SecretKeys map[string]int

// SecretKeys asks an etcd node that has quorum.
func (c *Client) SecretKeys(ctx context.Context) (SecretKeys, error) {
	counts, _, err := call(ctx, c, RouteSecretKeys, Nothing{})
	return counts, err
}

// Purge has an etcd node drop every earlier revision from its database file, so that no snapshot holds one.
func (c *Client) Purge(ctx context.Context) error {
	_, _, err := call(ctx, c, RoutePurge, Nothing{})
	return err
}

// Rekey returns once the node has recorded the plan on its disk. Its firstboot then starts anew.
func (c *Client) Rekey(ctx context.Context, move Move) error {
	_, _, err := call(ctx, c, RouteRekey, move)
	return err
}
