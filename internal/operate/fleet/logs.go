package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/rekindle-k8s/rekindle/internal/nodeapi"
)

// Logs copies lines of a node's journal. Following ends well only with the context.
func (f *Fleet) Logs(ctx context.Context, node Node, query nodeapi.LogsQuery, to io.Writer) error {
	err := f.Client(node).Logs(ctx, query, to)
	switch {
	case query.Follow && ctx.Err() != nil:
		return nil
	case query.Follow && err == nil && f.Root == nil:
		return fmt.Errorf("the log of %s broke off: its firstboot has stopped or restarted, or the credential has expired or was revoked", node)
	case query.Follow && err == nil, errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the log of %s broke off: its firstboot has stopped or restarted", node)
	default:
		return Explain(node, err)
	}
}
