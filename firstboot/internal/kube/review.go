package kube

import (
	"context"
	"encoding/json"
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
)

// The two ways in which the API server turns a token down.
var (
	ErrUnknownToken = errors.New("the API server does not know this token")
	ErrNoRight      = errors.New("this token's user lacks the right")
)

// MayGet asks the API server whether a token's user may get a path that is no resource, such as /metrics.
func (c *Client) MayGet(ctx context.Context, token, path string) error {
	who := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := review(ctx, c, "/apis/authentication.k8s.io/v1/tokenreviews", &who); err != nil {
		return err
	} else if !who.Status.Authenticated {
		return ErrUnknownToken
	}
	user := who.Status.User
	may := authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: path},
	}}
	for key, values := range user.Extra {
		may.Spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	if err := review(ctx, c, "/apis/authorization.k8s.io/v1/subjectaccessreviews", &may); err != nil {
		return err
	} else if !may.Status.Allowed {
		return ErrNoRight
	}
	return nil
}

func review[T authenticationv1.TokenReview | authorizationv1.SubjectAccessReview](ctx context.Context, c *Client, path string, question *T) error {
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	if body, err = c.REST.Post().AbsPath(path).SetHeader("Content-Type", "application/json").Body(body).MaxRetries(0).DoRaw(ctx); err != nil {
		return err
	}
	return json.Unmarshal(body, question)
}
